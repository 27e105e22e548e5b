"""The GPUs that a provider can run on, numbered as `Devices` counts them: discrete cards first."""

import ctypes
import platform
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

NVIDIA, _APPLE = 0x10DE, 0x106B  # PCI's numbers for these makers
_INTEGRATED, _DISCRETE, _SOFTWARE = 1, 2, 4  # of VkPhysicalDeviceType
_MAX_ADAPTERS = 64
_PROPERTIES_BYTES = 1024  # room for a VkPhysicalDeviceProperties


@dataclass(frozen=True)
class Adapter:
    name: str
    vendor: int
    software: bool = False  # a driver that computes on the CPU
    number: int = 0  # the system's own, in DXGI or CUDA

    def __str__(self) -> str:
        return self.name + ", a software adapter" * self.software


def vulkan_adapters() -> list[Adapter]:
    """In the order of WebGPU's `adapterIndex`.

    On Linux ONNX Runtime knows only the cards, and not which of them have a driver. So by its list,
    a driver that computes on the CPU would pass for the card.
    """
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    settings = (ctypes.c_uint32 * 16)(1)  # a VkInstanceCreateInfo that asks for nothing
    instance, count = ctypes.c_void_p(), ctypes.c_uint32(_MAX_ADAPTERS)
    if vulkan.vkCreateInstance(settings, None, ctypes.byref(instance)):
        return []
    handles, found = (ctypes.c_void_p * _MAX_ADAPTERS)(), []
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0
    for handle in [] if failed else handles[: count.value]:
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        _, _, vendor, _, kind, padded = struct.unpack_from("5I256s", properties.raw)
        name = padded.partition(b"\0")[0].decode(errors="replace")
        found.append((kind, Adapter(name, vendor, kind == _SOFTWARE)))
    vulkan.vkDestroyInstance(instance, None)
    places = {_DISCRETE: 0, _INTEGRATED: 1, _SOFTWARE: 2}
    return [adapter for _, adapter in sorted(found, key=lambda x: places.get(x[0], len(places)))]


def windows_adapters(devices: Iterable[Any]) -> list[Adapter]:
    """From ONNX Runtime's list, in no order, which already leaves out software adapters."""
    found = {}
    for device in devices:
        if "DxgiAdapterNumber" in (about := device.metadata):
            number = int(about["DxgiAdapterNumber"])
            adapter = Adapter(about.get("Description", "a GPU"), device.vendor_id, False, number)
            found[about.get("Discrete") == "0", number] = adapter
    return [found[place] for place in sorted(found)]


def apple_adapters() -> list[Adapter]:
    is_apples = sys.platform == "darwin" and platform.machine() == "arm64"
    return [Adapter("Apple silicon", _APPLE)] if is_apples else []
