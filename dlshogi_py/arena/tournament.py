"""`tournament`: a match for each pairing, all from the same openings, and ratings from them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from dlshogi_py import run_folder as files
from dlshogi_py.arena.match import MAX_GAMES, Cluster, Match, MatchSettings, more_openings
from dlshogi_py.arena.match_engines import changed_engine
from dlshogi_py.arena.match_play import model_of
from dlshogi_py.arena.ratings import ratings
from dlshogi_py.arena.tournament_report import html_page, text_report
from dlshogi_py.engine.identity import Identity
from dlshogi_py.errors import UserError, quoted
from dlshogi_py.progress import Progress
from dlshogi_py.published import publish
from dlshogi_py.recipes import check_range
from dlshogi_py.usi_client.managed_engine import ManagedEngine, own_cores
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec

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
    has_unverified_engine: bool

    def must_verify(self) -> bool:
        return self.has_unverified_engine

    def openings(self) -> list[str]:
        return self.shared_openings


def run_tournament(
    engines: Sequence[EngineSpec],
    settings: MatchSettings,
    gauntlet: bool,
    folder: Path,
    progress: Progress,
    notify: Callable[[str], None],
    cluster: Cluster | None,
) -> dict[str, Any]:
    """`settings` are those of each match, but for its engines."""
    check_range("the number of engines", len(engines), 2, MAX_ENGINES)
    engines = _named(engines)
    pairings = [x for x in combinations(range(len(engines)), 2) if x[0] == 0 or not gauntlet]
    check_range("the games of a pairing", settings.games, 2, MAX_GAMES)
    identity = settings.identity() | {
        "engines": list(map(dataclasses.asdict, engines)),
        "gauntlet": gauntlet,
    }
    draw = partial(settings.draw_openings, progress, notify)
    seen: dict[int, Identity] = {}
    said: set[str] = set()

    def begin() -> dict[str, Any]:
        if cluster is None:
            _try_each(engines, settings.patience, progress)
        return {"openings": draw()}

    def check(pairing: tuple[int, int], now: Sequence[Identity]) -> None:
        for index, engine in zip(pairing, now, strict=True):
            first = seen.setdefault(index, engine)
            if change := engine.change(first, any_device=cluster is not None):
                raise changed_engine(f"{engines[index].name} {change}", folder)

    def say_once(note: str) -> None:
        if note not in said and not note.startswith("no game was played"):
            said.add(note)
            notify(note)

    def report(done: int, label: str, status: str, games: int, total: int) -> None:
        games = games if total == settings.games else 0
        progress(
            f"{label}: {status}", done * settings.games + games, len(pairings) * settings.games
        )

    matches: list[_Pairing] = []
    for done, pairing in enumerate(pairings):  # all are checked before the folder is made
        first, second = (engines[index] for index in pairing)
        matches.append(
            _Pairing(
                dataclasses.replace(settings, engines=(first, second)),
                folder / "matches" / f"{pairing[0] + 1}-{pairing[1] + 1}",
                partial(report, done, f"{first.name} against {second.name}"),
                say_once,
                cluster,
                partial(check, pairing),
            )
        )
    path, update = folder / "tournament.json", partial(more_openings, draw=draw)
    with (
        files.sole_use(folder),
        files.extended(path, identity, "games", update, lambda: any(x.has_played for x in matches)),
    ):
        openings = files.begin_or_resume(path, identity, begin, _OUTPUTS)["openings"]
        results, verified = {}, set[int]()
        for pairing, match in zip(pairings, matches, strict=True):
            match.shared_openings = openings
            match.has_unverified_engine = not verified.issuperset(pairing)
            results[pairing] = match.run()
            verified.update(pairing)
        result = _result(engines, results)
        files.write_json(folder / "result.json", result)
        publish(folder / "result.txt", f"{text_report(result)}\n".encode(errors="replace"), notify)
        publish(folder / "report.html", html_page(result), notify)
    return result


def _try_each(engines: Sequence[EngineSpec], patience: float, progress: Progress) -> None:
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
