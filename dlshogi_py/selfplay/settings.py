"""What a self-play run can be told; docs/selfplay.md explains each setting."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dlshogi_py.engine.options import Options, find_option, models_ini
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.files import weights_file
from dlshogi_py.recipes import check_choice, check_range
from dlshogi_py.usi_client.spec import EngineSpec, Limit, parse_spec

_ROOT_RULES = ("puct", "gumbel")
_MAX_GAMES = 10**9
# Where self-play's defaults differ from those of play.
_DEFAULT_OPTIONS = {"Softmax_Temperature": 100, "Leaf_Mate_Depth": 3, "USI_Hash": 256}
SEARCH_OPTIONS = (
    *(f"C_{name}{root}" for name in ("init", "base", "fpu_reduction") for root in ("", "_root")),
    *("Softmax_Temperature", "Leaf_Mate_Depth", "Draw_Value_Black", "Draw_Value_White"),
)
_MACHINE_OPTIONS = (
    "DNN_Batch_Size",
    "UCT_Threads",
    "Devices",
    "USI_Hash",
    "Eval_Cache",
    "Torch_Compile",
)
NETWORK_ONLY = (
    *("model", "backend", "precision", "options", "root", "dirichlet_alpha", "noise_share"),
    *("temperature", "temperature_moves", "cutoff", "considered", "fast_nodes", "mate_nodes"),
)


def as_settings(given: Mapping[str, object]) -> dict[str, object]:
    """From a caller's arguments, in which `options` may be a dict, and an empty SPEC is ours."""
    settings = dict(given)
    if isinstance(options := given.get("options"), Mapping):
        settings["options"] = " ".join(f"{name}={value}" for name, value in options.items())
    if given.get("engine") == "":  # as a stored setting, that would mean no engine
        settings["engine"] = "ponder=false"
    return settings


@dataclass(frozen=True)
class SelfplaySettings:
    games: int = 0
    nodes: int = 0
    model: tuple[Path, ...] = ()  # at most one
    precision: str = "auto"
    options: str = ""  # NAME=VALUE words
    root: str = "puct"
    dirichlet_alpha: float = 0.15
    noise_share: float = 0.25
    temperature: float = 1.0
    temperature_moves: int = 30
    cutoff: float = 0.03  # of win rate, below the best move's; 1 lets any move be played
    considered: int = 16
    fast_nodes: int = 0  # 0 makes every search a full one
    full_share: float = 0.25
    mate_nodes: int = 200
    resign: float = 0.02
    play_out_share: float = 0.1
    max_moves: int = 320
    openings: tuple[Path, ...] = ()  # at most one
    random_moves: int = -1  # 8 without openings, and 0 with them
    engine: str = ""  # a teacher's SPEC
    multipv: int = 1
    score_temperature: float = 100.0
    shard_games: int = 100
    seed: int = 0
    # These say where and how fast, so they may change when a run goes on.
    backend: str = "auto"
    threads: int = 0
    workers: int = 0
    ray: str = ""

    def check(self) -> None:
        if not self.games or not (self.nodes or self.engine):
            raise UserError("self-play needs --games and --nodes, or those settings in a recipe")
        if len(self.model) > 1 or len(self.openings) > 1:
            raise UserError("model and openings each name one file")
        check_choice("root", self.root, _ROOT_RULES)
        for name, low, high in (
            ("games", 1, _MAX_GAMES),
            ("nodes", 0, 10**9 if self.engine else 10**6),
            ("dirichlet_alpha", 0.01, 100),
            ("noise_share", 0, 1),
            ("temperature", 0, 100),
            ("temperature_moves", 0, 512),
            ("cutoff", 0, 1),
            ("considered", 1, 256),
            ("fast_nodes", 0, self.nodes),
            ("full_share", 0.001, 1),
            ("mate_nodes", 0, 100_000),
            ("resign", 0, 0.5),
            ("play_out_share", 0, 1),
            ("max_moves", 2, 512),  # dlshogi's trainer takes no longer game
            ("random_moves", -1, self.max_moves - 1),
            ("multipv", 1, 593),
            ("score_temperature", 1, 10_000),
            ("shard_games", 1, 100_000),
            ("seed", 0, 2**32 - 1),
            ("workers", 0, 100_000),
        ):
            check_range(name, getattr(self, name), low, high)
        self.engine_options()
        if self.engine:
            self.teacher()
            for name in NETWORK_ONLY:
                if getattr(self, name) != getattr(SelfplaySettings, name):
                    raise UserError(f"a teacher takes no {name}; put option.NAME=VALUE in its SPEC")
        elif self.multipv > 1:
            raise UserError("multipv is for a teacher, which --engine names")

    def teacher(self) -> EngineSpec:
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
        options = Options(_DEFAULT_OPTIONS | self.named_options())
        cores = self.threads or (0 if self.ray else self.workers)
        named = {"Backend": self.backend, "Precision": self.precision, "Threads": cores}
        for name, chosen in (named | {"Draw_Ply": self.max_moves}).items():
            options.set(name, chosen)
        return options


def with_models_ini(
    settings: SelfplaySettings, notify: Callable[[str], None], *, searches: bool = True
) -> SelfplaySettings:
    """The model's .ini fills in what the settings leave open, as it does in play."""
    ini = models_ini(weights_file(settings.model[0]), notify) if settings.model else {}
    usable = {*_MACHINE_OPTIONS, *SEARCH_OPTIONS * searches} - settings.named_options().keys()
    usable |= {x for x in ("Backend", "Precision") if getattr(settings, x.lower()) == "auto"}
    taken = {name: value for name, value in ini.items() if name in usable}
    if taken:
        notify(f"{settings.model[0]}.ini sets {', '.join(taken)}")
    backend = str(taken.pop("Backend", settings.backend))
    precision = str(taken.pop("Precision", settings.precision))
    options = " ".join([*(f"{name}={x}" for name, x in taken.items()), settings.options])
    options = options if taken else settings.options
    return dataclasses.replace(settings, options=options, backend=backend, precision=precision)
