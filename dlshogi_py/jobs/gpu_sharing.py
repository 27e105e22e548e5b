"""How many games share a GPU, and which GPU each gets."""

from collections.abc import Sequence

from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.inference.loading.load import adapter_count, usable_gpus
from dlshogi_py.usi_client.spec import EngineSpec

# Each engine is a process with a CUDA context, which takes hundreds of megabytes. Contexts take
# turns on the GPU, so a few keep it busy, and more only use up its memory.
ENGINES_A_GPU = 8


def may_use_gpu(spec: EngineSpec) -> bool:
    """What an outside engine uses is not known."""
    return not spec.program and backend_of(spec) in GPU_BACKENDS


def backend_of(spec: EngineSpec) -> str:
    return (spec.option("Backend") or "auto").lower()


def needs_gpu(backend: str) -> bool:
    """`auto` and `torch` also run on a CPU."""
    return backend in GPU_BACKENDS and backend not in ("auto", "torch")


def games_a_gpu(engines: Sequence[EngineSpec]) -> int:
    """On a clock, one game's search would use up another's time, so only node limits share."""
    return ENGINES_A_GPU // len(engines) if all(x.limit.nodes for x in engines) else 1


def local_gpus(engines: Sequence[EngineSpec]) -> int:
    """The GPUs of this machine that games between `engines` can be spread over."""
    ours = [backend_of(spec) for spec in engines if may_use_gpu(spec)]
    count = min((adapter_count(x) or usable_gpus() for x in ours), default=0)
    return min(count, 1) if any(x.option("Devices") for x in engines) else count


def games_that_fit(engines: Sequence[EngineSpec], on_cores: int) -> int:
    """Games at a time on this machine, whose cores alone would allow `on_cores`."""
    return min(on_cores, local_gpus(engines) * games_a_gpu(engines) or on_cores)


def device_options(engines: Sequence[EngineSpec], games: int) -> list[dict[str, str]]:
    """For each of `games` games at a time, the options that give it a GPU of this machine."""
    gpus = local_gpus(engines) if games > 1 else 0
    return [{"Devices": str(game % gpus)} if gpus > 1 else {} for game in range(games)]
