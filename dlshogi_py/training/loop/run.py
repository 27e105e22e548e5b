"""`loop`: self-play, train, export, calibrate and gate, again and again.

Each stage either goes on from what it has saved, or leaves one whole file. So resuming is no more
than starting the unfinished generation again.
"""

import dataclasses
import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import Match
from dlshogi_py.arena.match_settings import Cluster, MatchSettings
from dlshogi_py.arena.openings import read_openings
from dlshogi_py.arena.referee import GameRules
from dlshogi_py.calibration.pipeline import quantize
from dlshogi_py.engine.identity import Identity
from dlshogi_py.generate.selfplay.game_state import GameState
from dlshogi_py.generate.selfplay.run import run_selfplay
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.inference.choices import GPU_BACKENDS
from dlshogi_py.jobs import migrations
from dlshogi_py.jobs.gpu_sharing import games_that_fit
from dlshogi_py.jobs.run_folder import RunFolder, changes, stored_settings
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.training.api import run_training
from dlshogi_py.training.cpu.process import let_idle_threads_sleep
from dlshogi_py.training.export import export
from dlshogi_py.training.loop.elo_history import (
    FIRST,
    Row,
    best_of,
    next_row,
    rating,
    write_elo_history,
)
from dlshogi_py.training.loop.recipe import Recipe, load_recipe
from dlshogi_py.usi_client.managed_engine import own_cores
from dlshogi_py.usi_client.spec import EngineSpec, Limit
from dlshogi_py.util.errors import UserError, require
from dlshogi_py.util.files import StrPath, read_bytes, write_whole
from dlshogi_py.util.notes import Notify, each_note_once, notify, reporting, titled, watchers
from dlshogi_py.util.published import publish

_RATING_SEEDS = 10_000  # past the last generation, so that no gate has the same
_OUTPUTS = ("best.onnx", "best.int8.onnx", "elo.csv", "elo.png", "gen-[0-9][0-9][0-9][0-9]")


def loop(recipe: StrPath, output: StrPath, **settings: object) -> dict[str, Any]:
    """Run the generations that `output` lacks. `settings` override the recipe's own."""
    chosen, folder = load_recipe(Path(recipe), settings), Path(output).absolute()
    let_idle_threads_sleep()
    require("torch", "train")
    require("onnxscript", "train")
    with RunFolder(folder / "loop.json", migrations.loop) as run:
        return _Loop(chosen, folder).run(run)


def _not_the_gated_model(path: Path) -> UserError:
    return UserError(
        f"{path} has been replaced or deleted since the loop made it; "
        "put it back, or choose another folder"
    )


class _Loop:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self._recipe, self._folder = recipe, folder
        # The SHA-256 of each model file that has finished a gate, by its path in the folder.
        self._gated: dict[str, str] = {}
        # For each generation, its Elo over its opponent, and the match that measured that.
        self._gains: dict[str, dict[str, Any]] = {}

    def run(self, run: RunFolder) -> dict[str, Any]:
        from dlshogi_py.training.resume import first_network

        first = first_network(self._recipe.train)
        identity = {"network": first.shape.name, "hand_planes": first.hand_planes}
        new = {"rows": [FIRST], "gated": {}, "gains": {}}
        stored = run.begin_or_resume(identity, lambda: new, _OUTPUTS)
        self._gated, self._gains, rows = stored["gated"], stored["gains"], stored["rows"]
        self._start()
        self._rate(rows)
        run.save()
        for number in range(len(rows), self._recipe.loop.generations + 1):
            with self._in_generation(number) as stage:
                rows.append(row := self._generation(number, best_of(rows), stage))
            self._rate(rows)
            run.save()
            notify(
                f"generation {number}: +{row['wins']} ={row['draws']} -{row['losses']} against "
                f"{row['against']}, {'accepted' if row['accepted'] else 'turned down'}; "
                f"Elo {row['elo']:+.0f}"
            )
            self._publish(rows)
        self._publish(rows)
        best = best_of(rows)
        return {
            "generations": len(rows) - 1,
            "best_generation": best["generation"],
            "elo": best["elo"],
            "elo_error": best["elo_error"],
            "model": str(self._folder / "best.onnx"),
            "table": str(self._folder / "elo.csv"),
            "plot": str(self._folder / "elo.png"),
        }

    def _home(self, number: int) -> Path:
        return self._folder / f"gen-{number:04}"

    def _model(self, number: int) -> tuple[Path, str]:
        """The file that plays, and its precision."""
        int8 = self._home(number) / "model.int8.onnx"
        if int8.exists():
            return int8, "int8"
        chosen = self._recipe.selfplay
        floats = "fp16" if chosen.backend in GPU_BACKENDS and chosen.precision != "fp32" else "fp32"
        return self._home(number) / "model.onnx", floats

    def _name(self, model: Path) -> str:
        return model.relative_to(self._folder).as_posix()

    def _check_gated(self, number: int) -> None:
        """A generation's Elo belongs to the file that played its gate, so no other may follow."""
        for name, sha256 in self._gated.items():
            path = self._folder / name
            if path.parent == self._home(number) and not (
                path.exists() and load_model(path).sha256 == sha256
            ):
                raise _not_the_gated_model(path)

    def _seed(self, number: int) -> int:
        return int.from_bytes(
            hashlib.sha256(f"{self._recipe.loop.seed} {number}".encode()).digest()[:4]
        )

    def _start(self) -> None:
        from dlshogi_py.network.checkpoint import Checkpoint, save_checkpoint
        from dlshogi_py.training.resume import first_network

        home = self._home(0)
        if not (home / "model.onnx").exists():
            first = first_network(dataclasses.replace(self._recipe.train, seed=self._seed(0)))
            save_checkpoint(home / "train" / "last.pt", Checkpoint(first, {}))
            export(home / "train", home / "model.onnx")

    def _rate(self, rows: list[Row]) -> None:
        """A gate is passed partly by luck, so its games would flatter the generation."""
        for row in rows[1:]:
            number, opponent = row["generation"], row["against"]
            has_models = self._model(number)[0].exists() and self._model(opponent)[0].exists()
            if row["accepted"] and self._gains[str(number)]["match"] == "gate" and has_models:
                with self._in_generation(number) as stage:
                    stage(f"rating match against generation {opponent}")
                    self._match("rating", number, opponent)
            row |= rating(rows[opponent], self._gains[str(number)])

    @contextmanager
    def _in_generation(self, number: int) -> Iterator[Notify]:
        """Gives the function that names each stage. The stages' own notes are indented."""
        tell, name = watchers()[1], f"generation {number}"
        with (
            reporting(notify=lambda line: tell(f"  {line}")),
            each_note_once(),
            titled(f"{name}, "),
        ):
            yield lambda text: tell(f"{name} of {self._recipe.loop.generations}: {text}")

    def _gate_options(self, number: int) -> dict[str, str]:
        """The options in which a gate differs from play, as they were in that generation's."""
        name = "Softmax_Temperature"
        engines = stored_settings(self._home(number) / "gate" / "match.json").get("engines")
        chosen = self._recipe.selfplay.engine_options().text(name)
        return {name: engines[0]["options"][name] if engines else chosen}

    def _publish(self, rows: list[Row]) -> None:
        self._check_gated(number := best_of(rows)["generation"])
        best = self._home(number)
        for name in ("model.onnx", "model.int8.onnx"):
            target = self._folder / name.replace("model", "best")
            content = read_bytes(best / name, 1 << 31) if (best / name).exists() else None
            write_whole(target, content) if content else target.unlink(missing_ok=True)
            ini = "".join(f"{option}={x}\n" for option, x in self._gate_options(number).items())
            publish(Path(f"{target}.ini"), content and ini.encode())
        write_elo_history(rows, self._folder)

    def _generation(self, number: int, best: Row, stage: Notify) -> Row:
        recipe, home, seed = self._recipe, self._home(number), self._seed(number)
        started = time.monotonic()
        stage(f"self-play by generation {best['generation']}")
        self._check_gated(best["generation"])
        model, precision = self._model(best["generation"])
        games = dataclasses.replace(
            recipe.selfplay, model=(model,), precision=precision, seed=seed, ray=recipe.loop.ray
        )
        played = run_selfplay(games, home / "games")

        oldest = max(1, number - recipe.loop.window + 1)
        stage(f"training on the games since generation {oldest}")
        window = tuple(self._home(n) / "games" for n in range(oldest, number + 1))
        # From the latest weights, accepted or not: one bad match should not undo their learning.
        init = (self._home(number - 1) / "train",)
        training = dataclasses.replace(recipe.train, data=window, init=init, network="", seed=seed)
        trained = run_training(training, home / "train")

        if not (home / "model.onnx").exists():
            stage("exporting")
            export(home / "train", home / "model.onnx")
        if recipe.loop.int8 and not (home / "model.int8.onnx").exists():
            stage("calibrating")
            settings = dataclasses.replace(recipe.calibrate, data=(home / "games",), seed=seed)
            quantized = quantize(load_model(home / "model.onnx"), settings)
            write_whole(home / "model.int8.onnx", quantized.SerializeToString())

        stage(f"gating match against generation {best['generation']}")
        gate = self._match("gate", number, best["generation"])
        return next_row(best, number, gate, recipe.gate.least_score) | {
            "positions": played["positions"],
            "policy_loss": round(trained["policy_loss"], 4),
            "value_loss": round(trained["value_loss"], 4),
            "seconds": round(time.monotonic() - started),
        }

    def _openings(self, name: str, number: int) -> Path:
        """Random ones by default, since a loop from nothing may use no other network."""
        gate, home = self._recipe.gate, self._home(number)
        if name == "gate" and gate.openings:
            return gate.openings[0]
        path = home / ("openings.usi" if name == "gate" else "rating-openings.usi")
        start = SelfplaySettings(seed=self._seed(-number - _RATING_SEEDS * (name != "gate")))
        lines = [GameState(pair, start, ()).board.usi() for pair in range(gate.games)]
        if gate.openings:
            # On the gate's own openings the engines would play its games again.
            pairs, rules = (gate.games + 1) // 2, GameRules(self._recipe.selfplay.max_moves)
            drawn = read_openings(gate.openings[0], 2 * pairs, self._seed(number), rules)
            lines = drawn[pairs:] if len(drawn) == 2 * pairs else lines
        write_whole(path, "".join(f"{line}\n" for line in lines).encode())
        return path

    def _match(self, name: str, number: int, best: int) -> dict[str, Any]:
        recipe, gate, folder = self._recipe, self._recipe.gate, self._home(number) / name
        seed = self._seed(number if name == "gate" else number + _RATING_SEEDS)

        def player(generation: int) -> EngineSpec:
            model, precision = self._model(generation)
            options = {"DNN_Model": str(model), "Precision": precision}
            options |= {"Backend": recipe.selfplay.backend, "USI_Hash": "128"}
            options |= self._gate_options(number)
            return EngineSpec(
                Limit(nodes=gate.nodes), name=f"generation {generation}", options=options
            )

        openings = self._openings(name, number)
        cluster = Cluster(recipe.loop.ray, gate.concurrency) if recipe.loop.ray else None
        self._check_gated(best)
        players = (player(number), player(best))
        models = [self._model(generation)[0] for generation in (number, best)]
        digests = {
            self._name(path): self._gated.get(self._name(path)) or load_model(path).sha256
            for path in models
        }

        def check(engines: Sequence[Identity]) -> None:
            for path, engine in zip(models, engines, strict=True):
                if engine.model_change(Identity(model_sha256=digests[self._name(path)])):
                    raise _not_the_gated_model(path)

        settings = MatchSettings(
            players,
            gate.games,
            GameRules(recipe.selfplay.max_moves),
            openings,
            seed,
            1 if cluster else gate.concurrency or games_that_fit(players, len(own_cores())),
            cluster=cluster,
        )
        if (earlier := stored_settings(folder / "match.json")) and changes(
            earlier, settings.identity()
        ):
            # The folder has moved, or the machine has changed. The match would refuse to go on,
            # and that would end the loop, so the gate is played again instead.
            aside = f"{folder}-{int(time.time())}"
            notify(f"the {name}'s settings have changed; its games so far go to {aside}")
            try:
                folder.rename(aside)
            except OSError as error:
                raise UserError(f"cannot rename {folder}: {error.strerror}") from error
        result = Match(settings, folder, check).run()
        self._gated |= digests
        self._gains[str(number)] = {x: result[x] for x in ("elo", "elo_error")} | {"match": name}
        return result
