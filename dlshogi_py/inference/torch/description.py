"""`torch`, as loading and `doctor` see it."""

from dlshogi_py.inference.cuda.driver import nvidia_state
from dlshogi_py.inference.description import Description, Way
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.request import Request
from dlshogi_py.util.errors import UserError, install_command


class Torch(Description):
    name = "torch"
    modules = libraries = ("torch",)

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        raise UserError(
            f"the torch back end plays checkpoints, and {forms.source.path} is an ONNX model; "
            "give a checkpoint of `dlshogi-py train`, or another back end"
        )

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        if not self.versions()[self.name]:
            return install_command("train")
        cuda, gpus, _ = nvidia_state()
        if gpus and (device or "").startswith("CPU"):
            return (
                f"this torch does not use the GPU; install its build for CUDA {cuda}, as "
                "https://pytorch.org/get-started/locally shows"
            )
        return super().remedy(problem, device)


DESCRIPTIONS = [Torch()]
