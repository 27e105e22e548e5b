"""`native`, as loading and `doctor` see it."""

from dlshogi_py.inference.description import Description, Way
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request


class Native(Description):
    name = "native"

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        models = {"int8": forms.int8(own_kernels=True), "fp32": forms.cpu_floats}
        return self._ways(NativeEvaluator, models)


DESCRIPTIONS = [Native()]
