"""Each provider: where it comes from, its adapters and its options."""

import io
import re
import sys
from abc import abstractmethod
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

import onnx

from dlshogi_py.inference.cuda.driver import nvidia_state
from dlshogi_py.inference.description import ONNX_RUNTIME, Description, Way, version_of
from dlshogi_py.inference.forms import Forms
from dlshogi_py.inference.providers.adapters import (
    NVIDIA,
    Adapter,
    apple_adapters,
    vulkan_adapters,
    windows_adapters,
)
from dlshogi_py.inference.providers.backend import ProviderEvaluator
from dlshogi_py.inference.request import Request
from dlshogi_py.util.errors import UserError, first_line, install_command, pip_command, require

# WebGPU's plugin asks for this. Before 1.24, Core ML is slow and nothing tells where a node runs.
_OLDEST_RUNTIME = (1, 24, 4)


def _runtime_is_new_enough() -> bool:
    version = version_of(*ONNX_RUNTIME.split()) or "0"
    return tuple(map(int, re.findall(r"\d+", version)[:3])) >= _OLDEST_RUNTIME


def _in_place_of_onnxruntime(package: str) -> str:
    pip = pip_command()
    return f'optional; {pip} uninstall onnxruntime, and then: {pip} install "{package}"'


class Provider(Description):
    provider: str
    unpacks = True
    no_adapter: str  # why it may find none

    @abstractmethod
    def adapters(self) -> list[Adapter]: ...

    @abstractmethod
    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> list[Any] | None: ...

    @abstractmethod
    def installation(self) -> str | None:
        """What provides it. None if it is not for this computer."""

    def is_installed(self) -> bool:
        return all(self.versions().values()) and _runtime_is_new_enough()

    def ways(self, forms: Forms, request: Request) -> list[Way]:
        """FP16 first, which is taken if it works."""
        if forms.int8_only:
            raise UserError(
                f"{self.name} has no INT8; give it a model in floating point and the precision "
                "fp16, or use the back end native"
            )
        if not self.is_installed():
            how = self.installation()
            problem = (
                f"installed; install it: {how}" if how else f"for this computer: {self.no_adapter}"
            )
            raise UserError(f"{self.name} is not {problem}")
        adapters = self.select(request)
        open_ = partial(ProviderEvaluator, provider=self, adapters=adapters)
        names = [adapter.name for adapter in adapters.values()]
        return [
            Way(self.name, precision, forms.source, partial(open_, precision=precision), names)
            for precision in (["fp32"] if request.precision == "fp32" else ["fp16", "fp32"])
        ]

    def select(self, request: Request) -> dict[int, Adapter]:
        if not (found := self.adapters()):
            raise UserError(f"{self.name} finds no adapter: {self.no_adapter}")
        if (last := max(request.devices)) >= len(found):
            raise UserError(
                f"there is no adapter {last}: {self.name} has {len(found)}, counted from 0"
            )
        for adapter in (found[index] for index in request.devices):
            if adapter.software and request.backend == "auto":
                raise UserError(f"{adapter.name} is a software adapter, which computes on the CPU")
        return {index: found[index] for index in request.devices}

    def remedy(self, problem: str | None, device: str | None) -> str | None:
        return None if self.is_installed() else self.installation()


@cache
def _webgpu_devices() -> list[Any]:
    import onnxruntime

    plugin = require("onnxruntime_ep_webgpu", "webgpu")
    try:
        onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    except Exception as error:  # its exception types share no base class
        raise UserError(f"cannot load WebGPU's plugin: {first_line(error)}") from error
    return [x for x in onnxruntime.get_ep_devices() if x.ep_name == WebGpu.provider]


class WebGpu(Provider):
    name, provider = "webgpu", "WebGpuExecutionProvider"
    libraries = ("onnxruntime-ep-webgpu", ONNX_RUNTIME)
    no_adapter = "install the GPU's current driver" + (
        " for Vulkan, and libvulkan1" * (sys.platform == "linux")
    )

    def installation(self) -> str:
        return install_command("webgpu")

    def adapters(self) -> list[Adapter]:
        if sys.platform == "linux":
            return vulkan_adapters()
        if sys.platform == "win32" and self.is_installed():
            return windows_adapters(x.device for x in _webgpu_devices())
        return apple_adapters()

    def select(self, request: Request) -> dict[int, Adapter]:
        if len(request.devices) > 1:
            raise UserError("webgpu runs on one adapter in a process; give Devices one number")
        adapters = super().select(request)
        if not _webgpu_devices():
            raise UserError(
                f"ONNX Runtime finds no GPU, and takes {adapters[request.devices[0]].name} "
                "only with ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
            )
        return adapters

    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> None:
        # The index chooses the adapter, whichever of its devices the plugin is given.
        settings = {"adapterIndex": str(index), "powerPreference": "high-performance"}
        options.add_provider_for_devices(_webgpu_devices()[:1], settings)


class CoreMl(Provider):
    name, provider = "coreml", "CoreMLExecutionProvider"
    libraries = (ONNX_RUNTIME,)
    unpacks = False  # it takes no bytes, and has no Expand
    no_adapter = "it needs a Mac with Apple silicon"

    def installation(self) -> str | None:
        return "pip install --upgrade onnxruntime" if self.adapters() else None

    def adapters(self) -> list[Adapter]:
        return apple_adapters()

    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> list[Any]:
        # The Neural Engine is the quickest, but it sums in FP16, which attention does not bear.
        attends = any(node.op_type == "Softmax" for node in graph.graph.node)
        # There is no ModelCacheDirectory, since nothing would keep that folder within the limit.
        settings = {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU" if attends else "ALL"}
        return [(self.provider, settings)]


class DirectMl(Provider):
    name, provider = "directml", "DmlExecutionProvider"
    libraries = ("onnxruntime-windowsml onnxruntime-directml",)
    no_adapter = "it needs Windows, and a GPU with a driver for DirectX 12"

    def installation(self) -> str | None:
        on_windows = sys.platform == "win32"
        return _in_place_of_onnxruntime("onnxruntime-windowsml>=1.24.4") if on_windows else None

    def adapters(self) -> list[Adapter]:
        if not self.is_installed():
            return []
        import onnxruntime

        devices = onnxruntime.get_ep_devices()
        return windows_adapters(x.device for x in devices if x.ep_name == self.provider)

    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> list[Any]:
        options.enable_mem_pattern = False  # its memory has no addresses to plan with
        return [(self.provider, {"device_id": str(self.adapters()[index].number)})]


class OnnxCuda(Provider):
    name, provider = "cuda", "CUDAExecutionProvider"
    libraries = ("onnxruntime-gpu",)
    no_adapter = "it needs an NVIDIA GPU and its driver"

    def installation(self) -> str | None:
        package = "onnxruntime-gpu[cuda,cudnn]>=1.24.4"
        return _in_place_of_onnxruntime(package) if self.adapters() else None

    def adapters(self) -> list[Adapter]:
        return [Adapter(gpu.name, NVIDIA, number=gpu.index) for gpu in nvidia_state()[1]]

    def attach(self, options: Any, index: int, graph: onnx.ModelProto) -> list[Any]:
        import onnxruntime

        with redirect_stdout(io.StringIO()):  # it prints, and stdout belongs to USI or JSON
            onnxruntime.preload_dlls()  # CUDA and cuDNN, where pip or torch has put them
        # With TF32, FP32 would have FP16's digits.
        return [(self.provider, {"device_id": str(index), "use_tf32": "0"})]


DESCRIPTIONS = [WebGpu(), CoreMl(), DirectMl(), OnnxCuda()]
