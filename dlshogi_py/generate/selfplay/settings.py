"""What a self-play run can be told; docs/selfplay.md explains each setting."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dlshogi_py.engine.options.values import Options
from dlshogi_py.generate.teacher import Teacher
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.recipes import OneFile, Seed, Share, between, check_range

_ROOT_SETTINGS = (
    *("root", "dirichlet_alpha", "noise_share", "temperature", "temperature_moves"),
    *("cutoff", "early_stop", "considered", "fast_nodes", "mate_nodes"),
)


@dataclass(frozen=True)
class SelfplaySettings(Teacher):
    games: Annotated[int, between(0, 10**9)] = 0
    root: Literal["puct", "gumbel"] = "puct"
    dirichlet_alpha: Annotated[float, between(0.01, 100)] = 0.15
    noise_share: Share = 0.25
    temperature: Annotated[float, between(0, 100)] = 1.0
    temperature_moves: Annotated[int, between(0, 512)] = 30
    cutoff: Share = 0.03  # of win rate, below the best move's; 1 lets any move be played
    early_stop: Share = 0.1  # a KL divergence; 0 lets every search use all its nodes
    considered: Annotated[int, between(1, 256)] = 16
    fast_nodes: int = 0  # 0 makes every search a full one
    full_share: Annotated[float, between(0.001, 1)] = 0.25
    mate_nodes: Annotated[int, between(0, 100_000)] = 200
    resign: Annotated[float, between(0, 0.5)] = 0.02
    play_out_share: Share = 0.1
    max_moves: Annotated[int, between(2, 512)] = 320  # dlshogi's trainer takes no longer game
    openings: OneFile = ()
    random_moves: int = -1  # 8 without openings, and 0 with them
    shard_games: Annotated[int, between(1, 100_000)] = 100
    seed: Seed = 0
    opponent: str = ""  # a SPEC
    opponent_targets: bool = False
    opponents: Annotated[int, between(0, 1024)] = 0  # its processes; 0 is one for each core

    @classmethod
    def unused_by_engines(cls) -> dict[str, object]:
        return super().unused_by_engines() | {name: getattr(cls, name) for name in _ROOT_SETTINGS}

    def check(self) -> None:
        if not self.games or not (self.nodes or self.engine):
            raise UserError("self-play needs --games and --nodes, or those settings in a recipe")
        check_range("fast_nodes", self.fast_nodes, 0, self.nodes)
        check_range("random_moves", self.random_moves, -1, self.max_moves - 1)
        super().check()
        if self.opponent and self.engine:
            raise UserError("an opponent plays the network, so give --engine or --opponent")
        if self.opponent:
            self.opposing_teacher().spec()
        elif self.opponent_targets or self.opponents:
            raise UserError("opponent_targets and opponents need --opponent")

    def opposing_teacher(self) -> Teacher:
        count = self.opponents or self.threads or (0 if self.ray else self.workers)
        if self.ray:  # where a teacher has an engine for each of its `threads`
            return Teacher(self.nodes, engine=self.opponent, threads=count, ray=self.ray)
        return Teacher(self.nodes, engine=self.opponent, workers=count)

    def engine_options(self) -> Options:
        options = super().engine_options()
        options.set("Draw_Ply", self.max_moves)
        return options
