import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlshogi_py.cli import flags, language, output
from dlshogi_py.errors import UserError

if TYPE_CHECKING:
    from dlshogi_py.engine.tools.wording import Wording
    from dlshogi_py.rules.board import Board
    from dlshogi_py.rules.dfpn import Solver

_DEFAULT_SECONDS = 60
_TABLE_BYTES = 512 << 20  # it grows to this only as it fills
_FIRST = "solving each game's first position; --last takes its last"
_LAST = "solving the position after a USI line's moves, where they are not its solution"
_CLOCK_NODES = 1000  # the clock counts only after these, so that an easy problem is always solved


@flags.command("mate", "'7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1'")
@click.argument("position", nargs=-1, required=True, metavar="POSITION, RECORD or FOLDER")
@click.option("--seconds", type=float, help=f"For each problem. Default: {_DEFAULT_SECONDS}.")
@click.option("--nodes", type=flags.NODES, metavar="N", help="A limit that is repeatable.")
@click.option("--last", is_flag=True, help="Solve a record's last position, and not its first.")
@click.option(
    "--rules",
    type=click.Choice(["composed", "game"]),
    help="Composers' rules leave out futile interpositions. Default: composed if the attacker has "
    "no king.",
)
@language.flag
@flags.as_json
def command(
    position: tuple[str, ...],
    seconds: float | None,
    nodes: int | None,
    last: bool,
    rules: str | None,
    language_name: str | None,
    as_json: bool,
) -> None:
    """Find a mate by checks alone.

    Give an SFEN, perhaps with `moves ...`, a file of problems, or a folder of such files.
    """
    words = language.wording(language_name)
    if (path := flags.named_path(position)) is None:
        problems, skipped = [_typed_problem(" ".join(position))], list[str]()
    else:
        problems, skipped = _read_problems(path, last)
    if path is None or (len(problems) == 1 and not skipped and not flags.is_folder(path)):
        _, board, recorded = problems[0]
        solved = solve(board, seconds, nodes, rules)
        output.show(solved, as_json) if as_json else show_one(board, solved, recorded, words)
        return
    results = []
    with output.progress_bar() as progress:
        for done, (name, board, recorded) in enumerate(problems):
            progress("solving", done, len(problems))
            results.append({"name": name, **_solve(board, seconds, nodes, rules)})
            if not as_json:
                click.echo(f"{name}: {_sentence(board, results[-1], recorded, words)}")
    if as_json:
        output.show({"problems": results, "skipped": skipped}, as_json)
    else:
        counts = (
            sum(x["result"] == kind for x in results) for kind in ("mate", "nomate", "timeout")
        )
        text = "{} problems: {} mate, {} no mate, {} not solved"
        click.echo(words.say(text, len(results), *counts))


def _typed_problem(text: str) -> tuple[str, "Board", int]:
    from dlshogi_py import Board
    from dlshogi_py.rules.board import game_of

    board = Board.from_usi(text)
    start, moves = board.copy(), game_of(board).history()
    for _ in moves:
        start.pop()
    return ("", start, len(moves)) if _is_a_solution(start, moves) else ("", board, 0)


def _read_problems(path: Path, last: bool) -> tuple[list[tuple[str, "Board", int]], list[str]]:
    """Each with its name and the length of its recorded solution; and what could not be read."""
    from dlshogi_py import Board
    from dlshogi_py.data.readers import iter_records
    from dlshogi_py.data.sources import find_files
    from dlshogi_py.engine.mate_problems import is_composed
    from dlshogi_py.rules.notation import format_move

    problems, skipped, notes = [], list[str](), set[str]()

    def reject(name: str, _: str, detail: str) -> None:
        skipped.append(f"{name}: {detail}")

    for file in find_files([path], reject):
        records = list(iter_records(file, reject))
        for name, place, record in records:
            try:
                board = Board(record.sfen)  # the readers let through some that no game could reach
            except UserError as error:
                reject(name, "illegal", f"{place}: {error}")
                continue
            is_problem = is_composed(record.start) or _is_a_solution(board, record.moves)
            # In a list of USI positions, any other moves lead to the problem.
            played = last or (record.kind == "usi" and not is_problem)
            for move in record.moves if played else ():
                board.push(format_move(move))
            if record.length and not (last or is_problem):
                notes.add(_LAST if played else _FIRST)
            recorded = record.length if is_problem and not played else 0
            problems.append((f"{name}, {place}" if len(records) > 1 else name, board, recorded))
    if not problems:
        raise UserError(skipped[0] if skipped else f"{path} holds no problem")
    for line in skipped:
        output.note(f"skipped {line}")
    for note in sorted(notes):
        output.note(note)
    return problems, skipped


def _is_a_solution(board: "Board", moves: Sequence[int]) -> bool:
    """Whether the side to move gives check with each of its moves, and makes the last.

    The side that is then to move is in check, so its own mate is hardly the question.
    """
    from dlshogi_py.rules.board import game_of

    game = game_of(board).copy()
    for ply, move in enumerate(moves):
        game.push(move)
        if ply % 2 == 0 and not game.in_check():
            return False
    return len(moves) % 2 == 1


@cache
def _solver() -> "Solver":
    from dlshogi_py.rules.dfpn import Solver

    return Solver(_TABLE_BYTES)


def _solve(
    board: "Board", seconds: float | None, nodes: int | None, rules: str | None
) -> dict[str, Any]:
    from dlshogi_py.engine.mate_problems import is_composed, solve_problem
    from dlshogi_py.recipes import check_range
    from dlshogi_py.rules.board import game_of
    from dlshogi_py.rules.notation import format_move

    if seconds is not None:
        check_range("seconds", seconds, 0.001, 10**7)
    game, most = game_of(board), nodes or float("inf")
    deadline = time.monotonic() + (seconds or (float("inf") if nodes else _DEFAULT_SECONDS))
    rules = rules or ("composed" if is_composed(game.setup()) else "game")

    def go_on(done: int) -> bool:
        return done < most and (done < _CLOCK_NODES or time.monotonic() < deadline)

    found = solve_problem(_solver(), game, go_on, composed=rules == "composed")
    return {
        "sfen": board.sfen(),
        "result": found.result,
        "line": list(map(format_move, found.line)),
        "shortest": found.shortest,
        "rules": rules,
        "futile": found.futile,
    }


def solve(
    board: "Board", seconds: float | None, nodes: int | None = None, rules: str | None = None
) -> dict[str, Any]:
    with output.progress_bar() as progress:
        progress("solving", 0, 1)
        return _solve(board, seconds, nodes, rules)


def _sentence(board: "Board", solved: dict[str, Any], recorded: int, words: "Wording") -> str:
    line = solved["line"]
    if line:
        text = words.say("mate in {}: {}", len(line), words.line(board, line))
        text += (
            words.say(" (by composers' rules, without futile interpositions)") * solved["futile"]
        )
        text += words.say(" (not proved shortest)") * (not solved["shortest"])
    elif solved["result"] == "nomate":
        text = words.say("no mate by checks")
    else:
        text = words.say("not solved within the limit")
    return text + words.say("; the record has {} plies", recorded) * (
        recorded not in (0, len(line))
    )


def show_one(board: "Board", solved: dict[str, Any], recorded: int, words: "Wording") -> None:
    click.echo(f"{words.board(board)}\n\n{_sentence(board, solved, recorded, words)}")
