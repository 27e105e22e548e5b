"""What `relabel` can be told; docs/distilling.md explains each setting."""

from dataclasses import dataclass
from pathlib import Path

from dlshogi_py.data.samples import SCORE_SCALE
from dlshogi_py.errors import UserError
from dlshogi_py.recipes import check_range
from dlshogi_py.selfplay.settings import SEARCH_OPTIONS, SelfplaySettings


@dataclass(frozen=True)
class RelabelSettings:
    model: tuple[Path, ...] = ()  # at most one
    precision: str = "auto"
    nodes: int = 0  # with a model, 0 takes its raw answers
    options: str = ""  # NAME=VALUE words
    engine: str = ""  # a SPEC
    multipv: int = 1
    score_temperature: float = 100.0
    candidates: int = 32
    policy_weight: float = 1.0  # this and the next are the new labels' shares
    value_weight: float = 1.0
    score_scale: float = SCORE_SCALE  # of the old scores
    marks_scale: bool = True  # whether a network's scores are marked as being on dlshogi's scale
    # These say where and how fast, so they may change when a run goes on.
    backend: str = "auto"
    threads: int = 0
    workers: int = 0
    ray: str = ""

    def check(self) -> None:
        for name, low, high in (
            ("nodes", 0, 10**9 if self.engine else 10**6),
            ("candidates", 1, 593),
            ("policy_weight", 0, 1),
            ("value_weight", 0, 1),
            ("score_scale", 1, 100_000),
        ):
            check_range(name, getattr(self, name), low, high)
        if self.engine and (self.model or self.options):
            raise UserError(
                "give a model or an engine, not both; an engine's options go in its SPEC"
            )
        self.as_selfplay().check()
        for name in self.as_selfplay().named_options():
            if name in SEARCH_OPTIONS and not self.nodes:
                raise UserError(f"{name} is an option of the search, so it needs --nodes")

    def as_selfplay(self) -> SelfplaySettings:
        """A teacher is loaded, and spread over cores and clusters, as in self-play."""
        shared = ("model", "precision", "options", "engine", "multipv", "score_temperature")
        names = (*shared, "backend", "threads", "workers", "ray")
        nodes = self.nodes or int(not self.engine)
        return SelfplaySettings(1, nodes, **{name: getattr(self, name) for name in names})
