"""Whose moves and scores become training data: a network or a USI engine, here or on Ray."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Self, TypeVar

from dlshogi_py import bundled
from dlshogi_py.engine.options.table import options_shaping
from dlshogi_py.engine.options.values import Options, find_option, models_ini
from dlshogi_py.engine.resources import request_for
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.inference.evaluator import Evaluator
from dlshogi_py.inference.loading.load import load_evaluator
from dlshogi_py.jobs.gpu_sharing import backend_of, games_a_gpu, may_use_gpu, needs_gpu
from dlshogi_py.jobs.ray_pool import Needs, RayPool, model_files, reserved_cores
from dlshogi_py.jobs.tasks import LocalPool, Result, Worker, WorkerPool
from dlshogi_py.usi_client.spec import EngineSpec, Limit, parse_spec
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.files import weights_file
from dlshogi_py.util.notes import notify, reporting
from dlshogi_py.util.recipes import Files, between, check_choice, check_range, one_file

# They say where and how fast, so they may change when a run goes on.
FREE = ("backend", "threads", "workers", "ray")
SEARCH_OPTIONS = options_shaping("search")
_OWN_SETTINGS = ("Backend", "Precision", "Threads")
_MACHINE_OPTIONS = tuple(x for x in options_shaping("network", "memory") if x not in _OWN_SETTINGS)
# Where the defaults differ from those of play.
_DEFAULT_OPTIONS = {"Softmax_Temperature": 100, "Leaf_Mate_Depth": 3, "USI_Hash": 256}
_CORES_A_GPU = 4  # one core gathers too few positions to keep a fast card busy


def as_settings(given: Mapping[str, object]) -> dict[str, object]:
    """From a caller's arguments, in which `options` may be a dict, and an empty SPEC is ours."""
    settings = dict(given)
    if isinstance(options := given.get("options"), Mapping):
        settings["options"] = " ".join(f"{name}={value}" for name, value in options.items())
    for name in ("engine", "opponent"):
        if given.get(name) == "":  # as a stored setting, that would mean no engine
            settings[name] = "ponder=false"
    return settings


@dataclass(frozen=True)
class Teacher:
    """The settings that self-play and `relabel` share."""

    nodes: Annotated[int, between(0, 10**9)] = 0
    model: Annotated[Files, one_file(bundled=bundled.NETWORK)] = ()
    precision: str = "auto"
    options: str = ""  # NAME=VALUE words
    engine: str = ""  # a SPEC
    multipv: Annotated[int, between(1, 593)] = 1
    score_temperature: Annotated[float, between(1, 10_000)] = 100.0
    backend: str = "auto"
    threads: int = 0
    workers: Annotated[int, between(0, 100_000)] = 0
    ray: str = ""

    @classmethod
    def unused_by_engines(cls) -> dict[str, object]:
        """The settings that only a network takes, with their defaults."""
        return {name: getattr(cls, name) for name in ("model", "backend", "precision", "options")}

    def check(self) -> None:
        self.engine_options()
        if self.engine:
            self.spec()
            for name, default in self.unused_by_engines().items():
                if getattr(self, name) != default:
                    raise UserError(f"a teacher takes no {name}; put option.NAME=VALUE in its SPEC")
        elif self.multipv > 1:
            raise UserError("multipv is for a teacher, which --engine names")
        else:
            check_range("nodes", self.nodes, 0, 10**6)

    def spec(self) -> EngineSpec:
        if not self.nodes and "nodes=" not in self.engine and "byoyomi=" not in self.engine:
            raise UserError("a teacher needs --nodes, or byoyomi=MS in its SPEC")
        spec = parse_spec(self.engine, Limit(nodes=self.nodes))
        if spec.ponder or not (spec.limit.nodes or spec.limit.byoyomi):
            raise UserError("a teacher plays by nodes or byoyomi, and does not ponder")
        return spec

    def named_options(self) -> dict[str, str]:
        named = {}
        for word in self.options.split():
            name, equals, value = word.partition("=")
            if not equals:
                raise UserError(f"an option is written NAME=VALUE, not {quoted(word)}")
            check_choice("an option", find_option(name).name, SEARCH_OPTIONS + _MACHINE_OPTIONS)
            named[find_option(name).name] = value
        return named

    def engine_options(self) -> Options:
        cores = self.threads or (0 if self.ray else self.workers)
        own = dict(zip(_OWN_SETTINGS, (self.backend, self.precision, cores), strict=True))
        return Options(_DEFAULT_OPTIONS | self.named_options() | own)

    def with_models_ini(self) -> Self:
        """The model's .ini fills in what the settings leave open, as it does in play."""
        ini = models_ini(weights_file(self.model[0])) if self.model else {}
        usable = {*_MACHINE_OPTIONS, *SEARCH_OPTIONS * bool(self.nodes)} - {*self.named_options()}
        usable |= {x for x in ("Backend", "Precision") if getattr(self, x.lower()) == "auto"}
        if not (taken := {name: value for name, value in ini.items() if name in usable}):
            return self
        notify(f"{self.model[0]}.ini sets {', '.join(taken)}")
        backend = str(taken.pop("Backend", self.backend))
        precision = str(taken.pop("Precision", self.precision))
        options = " ".join([*(f"{name}={x}" for name, x in taken.items()), *self.options.split()])
        return dataclasses.replace(self, options=options, backend=backend, precision=precision)

    def load_network(self) -> Evaluator:
        return load_evaluator(next(iter(self.model), None), request_for(self.engine_options()))

    def cluster_needs(self) -> Needs:
        """The network fills a GPU with one worker's games. An engine plays only one."""
        cores, cores_a_gpu = self.threads or 1, 0
        if self.engine:
            backend, share = backend_of(spec := self.spec()), 0.0
            if may_use_gpu(spec):
                share = 1 / max(games_a_gpu([spec]) // cores, 1)
        else:
            backend, share = self.backend, float(self.backend in GPU_BACKENDS)
            cores_a_gpu = self.threads or _CORES_A_GPU
        return Needs(cores, share, self.workers, share > 0 and needs_gpu(backend), cores_a_gpu)


_Teacher = TypeVar("_Teacher", bound=Teacher)


def open_pool(
    teacher: _Teacher, make: Callable[[_Teacher], Worker[Result]], tasks: int
) -> WorkerPool[Result]:
    """`tasks` is the most that there may be."""
    if not teacher.ray:
        return LocalPool(make(teacher))
    # The bundled network is sent too: a node's own copy may differ from ours.
    model = () if teacher.engine else teacher.model or (bundled.NETWORK,)
    on_a_node = partial(_on_a_node, dataclasses.replace(teacher, model=model), make)
    return RayPool(teacher.ray, on_a_node, model_files(model), teacher.cluster_needs(), tasks)


def _on_a_node(
    teacher: _Teacher, make: Callable[[_Teacher], Worker[Result]], copies: Mapping[Path, Path]
) -> Worker[Result]:
    """Nobody sees a node's output. So its notes go back with its identity."""
    notes: list[str] = []
    model, threads = tuple(copies[x] for x in teacher.model), teacher.threads or reserved_cores()
    with reporting(notify=notes.append):
        worker = make(dataclasses.replace(teacher, model=model, threads=threads))
    if notes:
        first, *others = worker.engines
        worker.engines = (dataclasses.replace(first, notes=tuple(notes)), *others)
    return worker
