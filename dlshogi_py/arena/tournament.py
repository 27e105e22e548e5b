"""`tournament`: a match for each pairing, all from the same openings, and ratings from them."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from dlshogi_py.arena.match import Match, extend_openings
from dlshogi_py.arena.match_engines import changed_engine
from dlshogi_py.arena.match_play import model_of
from dlshogi_py.arena.match_settings import MAX_GAMES, MatchSettings
from dlshogi_py.arena.ratings import ratings
from dlshogi_py.arena.tournament_report import html_page, text_report
from dlshogi_py.engine.identity import Identity
from dlshogi_py.jobs.run_folder import RunFolder, write_json
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec
from dlshogi_py.util.errors import UserError, quoted
from dlshogi_py.util.notes import progress, reporting, watchers
from dlshogi_py.util.published import publish
from dlshogi_py.util.recipes import check_range

MAX_ENGINES = 64
_OUTPUTS = ("result.json", "result.txt", "report.html", "matches")


def _named(engines: Sequence[EngineSpec]) -> list[EngineSpec]:
    """One with no name takes that of its model or its program."""
    given = Counter(engine.name for engine in engines if engine.name)
    for name in (name for name, count in given.items() if count > 1):
        raise UserError(f"two engines have the name {quoted(name)}")
    names = [x.name or Path(model_of(x) or x.program or "dlshogi-py").stem for x in engines]
    return [
        dataclasses.replace(
            engine, name=name if engine.name or names.count(name) == 1 else f"{name} ({number})"
        )
        for number, (engine, name) in enumerate(zip(engines, names, strict=True), 1)
    ]


class _Pairing(Match):
    shared_openings: list[str]

    def openings(self) -> list[str]:
        return self.shared_openings


def run_tournament(
    engines: Sequence[EngineSpec], settings: MatchSettings, gauntlet: bool, folder: Path
) -> dict[str, Any]:
    """`settings` are those of each match, but for its engines."""
    check_range("the number of engines", len(engines), 2, MAX_ENGINES)
    check_range("the games of a pairing", settings.games, 2, MAX_GAMES)
    engines, seen, (show, tell) = _named(engines), dict[int, Identity](), watchers()
    pairings = [x for x in combinations(range(len(engines)), 2) if x[0] == 0 or not gauntlet]
    identity = settings.identity() | {
        "engines": list(map(dataclasses.asdict, engines)),
        "gauntlet": gauntlet,
    }

    def begin() -> dict[str, Any]:
        if settings.cluster is None:
            _try_each(engines, settings.patience)
        return {"openings": settings.draw_openings()}

    def check(pairing: tuple[int, int], now: Sequence[Identity]) -> None:
        for index, engine in zip(pairing, now, strict=True):
            first = seen.setdefault(index, engine)
            if change := engine.change(first, any_device=settings.cluster is not None):
                raise changed_engine(f"{engines[index].name} {change}", folder)

    @cache
    def say_once(note: str) -> None:
        if not note.startswith("no game is left"):
            tell(note)

    def report(label: str, status: str, games: int, total: int) -> None:
        done = len(results) * settings.games + games * (total == settings.games)
        show(f"{label}: {status}", done, len(pairings) * settings.games)

    matches = {  # all are checked before the folder is made
        (a, b): _Pairing(
            dataclasses.replace(settings, engines=(engines[a], engines[b])),
            folder / "matches" / f"{a + 1}-{b + 1}",
            partial(check, (a, b)),
        )
        for a, b in pairings
    }
    results: dict[tuple[int, int], dict[str, Any]] = {}
    with RunFolder(folder / "tournament.json") as run:
        had = run.settings.get("games", settings.games)
        stored = run.begin_or_resume(identity, begin, _OUTPUTS, ["games"])
        extend_openings(stored, had, settings.draw_openings)
        for (a, b), match in matches.items():
            match.shared_openings, match.verifies = stored["openings"], not seen.keys() >= {a, b}
            with reporting(
                partial(report, f"{engines[a].name} against {engines[b].name}"), say_once
            ):
                results[a, b] = match.run()
            run.save()  # with more games, now that a match has played them
        result = _result(engines, results)
        write_json(folder / "result.json", result)
        publish(folder / "result.txt", f"{text_report(result)}\n".encode(errors="replace"))
        publish(folder / "report.html", html_page(result))
    return result


def _try_each(engines: Sequence[EngineSpec], patience: float) -> None:
    """So that a mistake in the last SPEC shows before hours of other games, and can be mended."""
    with Reaper() as reaper:
        for done, spec in enumerate(engines):
            progress(f"starting {spec.name}", done, len(engines))
            engine = ManagedEngine(spec, {}, own_cores(), reaper, pinned=False)
            try:
                engine.prepare(patience)
            finally:
                engine.stop()


def _result(
    engines: Sequence[EngineSpec], results: dict[tuple[int, int], dict[str, Any]]
) -> dict[str, Any]:
    rated = ratings(len(engines), {pair: x["pentanomial"] for pair, x in results.items()})
    rows: list[dict[str, Any]] = []
    for index, (engine, rating) in enumerate(zip(engines, rated, strict=True)):
        totals, faults, runs = Counter[str](), Counter[str](), ""
        for pairing, result in results.items():
            if index in pairing:
                side = pairing.index(index)
                wins, losses = (result["wins"], result["losses"])[:: -1 if side else 1]
                totals.update(
                    games=result["games"], wins=wins, draws=result["draws"], losses=losses
                )
                faults.update(result["faults"][side])
                runs = result["engines"][side]["runs"]
        rows.append(
            {"name": engine.name, "elo": rating.elo, "elo_interval": [rating.low, rating.high]}
            | dict(totals)
            | {"faults": dict(faults), "runs": runs}
        )
    kept = ["games", "wins", "draws", "losses", "pentanomial", "elo", "elo_interval"]
    kept += ["duplicates", "repeated_pairs", "releases"]
    return {
        "games": sum(result["games"] for result in results.values()),
        "ratings": sorted(rows, key=lambda row: -row["elo"]),
        "pairings": [
            {"engines": [engines[index].name for index in pairing]} | {x: result[x] for x in kept}
            for pairing, result in results.items()
        ],
    }
