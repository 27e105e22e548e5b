"""Lets the FAKE GPU run our Triton kernels: nothing is compiled, and a launch is interpreted."""

from support.interpreter import use_interpreter, watch_memory

from dlshogi_py.inference.cuda.driver import Cubin
from dlshogi_py.inference.triton import description


def add_triton(machine, monkeypatch):
    use_interpreter(monkeypatch)
    from dlshogi_py.inference.triton import backend, interpreter, kernels

    machine.compiled, machine.launched = [], []

    def compile_kernel(variant, tile, capability):
        machine.compiled.append((variant, tile))
        code = str(machine.compiled.index((variant, tile))).encode()
        parameters = 1 + sum(item is not None for _, item in variant.items) + 2
        shared_bytes = (tile.m + tile.n) * tile.k * tile.stages
        return Cubin(code, variant.kernel, 32 * tile.warps, shared_bytes, parameters)

    def run_kernel(code, blocks, count, addresses):
        variant, tile = machine.compiled[int(code)]
        machine.launched.append((variant, tile, count))
        # By the order of the kernel's own arguments, as compiled code would take them.
        given = {name for name, item in variant.items if item}
        names = [name for name in getattr(kernels, variant.kernel).arg_names if name in given]
        assert addresses[len(names) :] == [0, 0] and not any(at % 16 for at in addresses)
        interpreter.interpret(
            variant, tile, blocks, count, dict(zip(names, addresses, strict=False))
        )

    machine.run_kernel = run_kernel
    watch_memory(
        monkeypatch, lambda: [x.memory for x in machine.live.values() if x.kind == "device"]
    )
    monkeypatch.setattr(backend, "compile_kernel", compile_kernel)
    monkeypatch.setattr(backend, "_REPEATS", 1)
    monkeypatch.setattr(backend, "_ROUNDS", 1)
    monkeypatch.setattr("dlshogi_py.inference.cuda.batches._TIMED_ROUNDS", 1)
    monkeypatch.setattr(description, "_interprets", lambda: False)
    monkeypatch.setattr(description.Triton, "is_installed", lambda _: True)
    return machine
