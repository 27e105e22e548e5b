"""The commands that look into a position or a game."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlshogi_py.cli import flags
from dlshogi_py.cli.output import Shown, say, wants_json
from dlshogi_py.util.display import text_table
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.notes import progress

if TYPE_CHECKING:
    from dlshogi_py.engine.analysis import Analysis
    from dlshogi_py.engine.tools.wording import Wording
    from dlshogi_py.rules.board import Board

_DEFAULT_NODES, _RECORD_NODES = 5000, 1000
_SHOWN_PLIES = 12


@flags.command("analyze", "'startpos moves 7g7f 3c3d' --nodes 10000")
@click.argument("position", nargs=-1, metavar="[POSITION, RECORD or FOLDER]")
@click.option(
    "--nodes",
    type=flags.NODES,
    metavar="N",
    help=f"Playouts. Default: {_DEFAULT_NODES}, or {_RECORD_NODES} for each move of a record.",
)
@click.option("--seconds", type=float, help="A limit on time.")
@click.option(
    "--lines",
    "--multipv",
    type=click.IntRange(1),
    metavar="N",
    help="Moves to show. Default: 5; in JSON, all.",
)
@click.option("--game", type=click.IntRange(1), metavar="N", help="Which game of a record.")
@click.option(
    "-o",
    "--output",
    "kif",
    type=flags.PATH,
    help="The KIF with comments, or their folder. Default: NAME.analysis.kif, in this folder.",
)
@flags.language
@flags.engine
def analyze(
    position: tuple[str, ...],
    nodes: int | None,
    seconds: float | None,
    lines: int | None,
    game: int | None,
    kif: Path | None,
    words: "Wording",
    **engine: Any,
) -> Shown:
    """Show the best lines of a position: an SFEN or `startpos`, then perhaps `moves ...`.

    Or go through a game's record, or a folder of them, and write each with its mistakes marked.
    A record with no moves, such as a diagram, counts as a position. If the side to move has no
    king, it is a mate problem, and is solved as by `mate`.
    """
    from dlshogi_py import Board, Engine
    from dlshogi_py.cli import review
    from dlshogi_py.engine.mate_problems import is_composed
    from dlshogi_py.engine.options.values import Options
    from dlshogi_py.engine.tools.problems import sentence, solve
    from dlshogi_py.engine.tools.review import read_game
    from dlshogi_py.rules.board import game_of

    options = flags.engine_options(engine)
    limits = (nodes or (None if seconds is not None else _RECORD_NODES), seconds)
    recorded = 0
    if (path := flags.named_path(position)) is not None:
        if path.suffix.lower() in (".onnx", ".pt"):
            raise UserError(f"{path} is not a position or a record; a model goes after --model")
        if flags.is_folder(path):
            if game:
                raise UserError("--game goes with a record, not a folder")
            return review.review_folder(path, kif or Path(), limits, options, words)
        record = read_game(path, game)
        if record.length and not is_composed(record.start):
            return review.review_file(path, record, game, kif, limits, options, words)
        if kif:
            what = "is a mate problem" if record.length else "has no moves to mark"
            raise UserError(f"{path} {what}; without --output its position is shown")
        position, recorded = (record.sfen,), record.length
    elif game or kif:
        raise UserError("--game and --output go with a record, not a position")
    board = Board.from_usi(" ".join(position) or "startpos")
    solved = {}
    if is_composed(game_of(board).setup()):
        progress("solving", 0, 1)
        solved = solve(board, seconds)
        # Programs that read the JSON expect the search's keys, so a problem's come on top of them.
        if not wants_json():
            return Shown(
                solved, f"{words.board(board)}\n\n{sentence(board, solved, recorded, words)}"
            )
    if nodes is None and seconds is None:
        nodes = _DEFAULT_NODES
    with Engine(options=options) as searcher:
        analysis, info = searcher.analyze(board, nodes=nodes, seconds=seconds), searcher.info
    if solved.get("line"):
        analysis = _led_by(analysis, tuple(solved["line"]))
    if lines is None and not wants_json():
        lines = Options(options).number("MultiPV") if "MultiPV" in options else 5
    analysis = dataclasses.replace(analysis, candidates=analysis.candidates[:lines])
    text = f"{words.board(board)}\n\n{_table(board, analysis, words)}\n{info}"
    return Shown(dataclasses.asdict(analysis) | dataclasses.asdict(info) | solved, text)


def _led_by(analysis: "Analysis", line: tuple[str, ...]) -> "Analysis":
    from dlshogi_py import Candidate

    same = [move for move in analysis.candidates if move.move == line[0]]
    visits, prior = (same[0].visits, same[0].prior) if same else (0, 0.0)
    first = Candidate(line[0], visits, prior, 1.0, len(line), line)
    candidates = (first, *(move for move in analysis.candidates if move not in same))
    return dataclasses.replace(
        analysis, best_move=line[0], win_rate=1.0, mate=len(line), candidates=candidates
    )


def _table(board: "Board", analysis: "Analysis", words: "Wording") -> str:
    rows = [[words.say(title) for title in ("move", "visits", "prior", "win rate", "line")]]
    for move in analysis.candidates:
        value = "-" if move.win_rate is None else f"{move.win_rate:.1%}"
        if move.mate is not None:
            value = words.say("mate {}" if move.mate > 0 else "mate -{}", abs(move.mate))
        line = words.line(board, move.line[:_SHOWN_PLIES])
        line += " ..." * (len(move.line) > _SHOWN_PLIES)
        name = words.line(board, [move.move])
        rows.append([name, str(move.visits), f"{move.prior:.1%}", value, line])
    lost = words.say("There is no legal move: the game is lost.")
    totals = words.say(
        "best move {}; {:,} nodes in {:.2f} s ({:,} nps)",
        *(words.line(board, [analysis.best_move]), analysis.nodes),
        *(analysis.seconds, analysis.nps),
    )
    return f"{text_table(rows, '<>>><') if analysis.candidates else lost}\n\n{totals}"


@flags.command("mate", "'7l1/7pk/9/9/8+P/9/9/9/8L b 2r2b4g4s4n2l16p 1'")
@click.argument("position", nargs=-1, required=True, metavar="POSITION, RECORD or FOLDER")
@click.option("--seconds", type=float, help="For each problem. Default: 60.")
@click.option("--nodes", type=flags.NODES, metavar="N", help="A limit that is repeatable.")
@click.option("--last", is_flag=True, help="Solve a record's last position, and not its first.")
@click.option(
    "--rules",
    type=click.Choice(["composed", "game"]),
    help="Composers' rules leave out futile interpositions. Default: composed if the attacker has "
    "no king.",
)
@flags.language
def mate(position: tuple[str, ...], last: bool, words: "Wording", **limits: Any) -> Shown:
    """Find a mate by checks alone.

    Give an SFEN, perhaps with `moves ...`, a file of problems, or a folder of such files.
    """
    from dlshogi_py.engine.tools.problems import read_problems, sentence, solve, typed_problem

    if (path := flags.named_path(position)) is None:
        problems, skipped = [typed_problem(" ".join(position))], list[str]()
    else:
        problems, skipped = read_problems(path, last)
    results, alone = (
        [],
        path is None or (len(problems) == 1 and not skipped and not flags.is_folder(path)),
    )
    for done, (name, board, recorded) in enumerate(problems):
        progress("solving", done, len(problems))
        answer = sentence(board, solved := solve(board, **limits), recorded, words)
        if alone:
            return Shown(solved, f"{words.board(board)}\n\n{answer}")
        results.append({"name": name, **solved})
        say(f"{name}: {answer}")
    counts = (sum(x["result"] == kind for x in results) for kind in ("mate", "nomate", "timeout"))
    text = words.say("{} problems: {} mate, {} no mate, {} not solved", len(results), *counts)
    return Shown({"problems": results, "skipped": skipped}, text)
