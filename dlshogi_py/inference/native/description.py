"""`native`, as loading and `doctor` see it."""

import os

from dlshogi_py.inference.description import Description, Way
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.native.kernel_sets import AMX
from dlshogi_py.inference.native.kernels import CAPABILITIES
from dlshogi_py.inference.native.tile_check import check_tiles
from dlshogi_py.inference.request import Request
from dlshogi_py.onnx_model.model import Model
from dlshogi_py.util.errors import UserError


class Native(Description):
    name = "native"

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        int8 = forms.int8(own_kernels=True)
        ways = self._ways(NativeEvaluator, {"int8": int8, "fp32": forms.cpu_floats})
        if "amx" in CAPABILITIES and os.environ.get("DLSHOGI_PY_AMX") != "0":
            ways += self._ways(self._open_on_amx, {"int8 on AMX": int8})
        return ways

    def _open_on_amx(self, model: Model, request: Request) -> NativeEvaluator:
        if not AMX.runs_here:
            raise UserError("the system refuses the tiles, or this build has no kernels for them")
        check_tiles(AMX)
        return NativeEvaluator(model, request, kernels=AMX)


DESCRIPTIONS = [Native()]
