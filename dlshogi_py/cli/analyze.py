import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlshogi_py.cli import flags, output
from dlshogi_py.errors import UserError

if TYPE_CHECKING:
    from dlshogi_py.data.record import Record
    from dlshogi_py.engine.analysis import Analysis

_DEFAULT_NODES, _RECORD_NODES = 5000, 1500
_SHOWN_PLIES = 12


@flags.command("analyze", "'startpos moves 7g7f 3c3d' --nodes 10000")
@click.argument("position", nargs=-1, metavar="[POSITION or RECORD]")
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
    help="The KIF with comments. Default: the record's name with .analysis.kif, in this folder.",
)
@flags.engine
@flags.as_json
def command(
    position: tuple[str, ...],
    nodes: int | None,
    seconds: float | None,
    lines: int | None,
    game: int | None,
    kif: Path | None,
    as_json: bool,
    **engine: Any,
) -> None:
    """Show the best lines of a position: an SFEN or `startpos`, then perhaps `moves ...`.

    Or go through a game's record, and write it with its mistakes marked. A record with no
    moves, such as a diagram, counts as a position.
    """
    from dlshogi_py import Board, Engine
    from dlshogi_py.engine.options import Options

    options = flags.engine_options(engine, output.note)
    # An SFEN has no dot, and any text may be given, which pathlib would raise on.
    if len(position) == 1 and (os.path.isfile(position[0]) or "." in position[0][-8:]):  # noqa: PTH113
        record = _read_record(path := Path(position[0]), game)
        if record.length:
            limits = (nodes or (None if seconds is not None else _RECORD_NODES), seconds)
            _review(path, record, game, kif, limits, options, as_json)
            return
        if kif:
            raise UserError(f"{path} has no moves to mark; without --output its position is shown")
        position = (record.sfen,)
    elif len(position) == 1 and position[0] != "startpos" and os.path.isdir(position[0]):  # noqa: PTH112
        raise UserError(f"{position[0]} is a folder; give one record in it")
    elif game or kif:
        raise UserError("--game and --output go with a record, not a position")
    board = Board.from_usi(" ".join(position) or "startpos")
    if nodes is None and seconds is None:
        nodes = _DEFAULT_NODES
    with (
        output.progress_bar() as progress,
        Engine(options=options, progress=progress, notify=output.note) as searcher,
    ):
        analysis, info = searcher.analyze(board, nodes=nodes, seconds=seconds), searcher.info
    if lines is None and not as_json:
        lines = Options(options).number("MultiPV") if "MultiPV" in options else 5
    shown = analysis.candidates[:lines]
    analysis = dataclasses.replace(analysis, candidates=shown)
    if as_json:
        output.show(dataclasses.asdict(analysis) | dataclasses.asdict(info), as_json)
    else:
        click.echo(f"{board}\n\n{_table(analysis)}\n{info}")


def _read_record(path: Path, game: int | None) -> "Record":
    from dlshogi_py.engine.tools.review import read_game

    if path.suffix.lower() in (".onnx", ".pt"):
        raise UserError(f"{path} is not a position or a record; a model goes after --model")
    return read_game(path, game)


def _review(
    path: Path,
    record: "Record",
    game: int | None,
    kif: Path | None,
    limits: tuple[int | None, float | None],
    options: dict[str, object],
    as_json: bool,
) -> None:
    from dlshogi_py import Engine
    from dlshogi_py.data.sources import ANALYSIS_SUFFIX
    from dlshogi_py.data.writers import KIF_ENCODINGS
    from dlshogi_py.engine.tools.review import review
    from dlshogi_py.engine.tools.review_files import write_review
    from dlshogi_py.files import refuse_overwriting

    kif = kif or Path(f"{path.stem}{f'-{game}' if game else ''}{ANALYSIS_SUFFIX}")
    if kif.suffix.lower() not in KIF_ENCODINGS:
        raise UserError(f"{kif}: the output is a .kif, or a .kifu for UTF-8")
    refuse_overwriting(path, kif)
    png = kif.with_suffix(".png")
    with output.progress_bar() as progress, Engine(options=options, notify=output.note) as engine:
        verdicts, info = review(engine, record, *limits, progress), engine.info
    write_review(record, verdicts, kif, png, output.note)
    if as_json:
        moves = [dataclasses.asdict(verdict) for verdict in verdicts]
        files = {"output": str(kif), "picture": str(png)}
        output.show({"moves": moves, **files, **dataclasses.asdict(info)}, as_json)
        return
    for x in (verdict for verdict in verdicts if verdict.mark):
        click.echo(
            f"{x.number:>4} {x.side} {x.move:<6}{x.mark:<11}loses {x.points:>2} points; "
            f"better {' '.join(x.best_line[:6])}"
        )
    marked = sum(verdict.mark is not None for verdict in verdicts)
    click.echo(f"{marked} of {len(verdicts)} moves are marked; see {kif} and {png}\n{info}")


def _table(analysis: "Analysis") -> str:
    rows = [f"{'move':<6}{'visits':>9}{'prior':>8}{'win rate':>10}  line"]
    for move in analysis.candidates:
        value = "-" if move.win_rate is None else f"{move.win_rate:.1%}"
        if move.mate is not None:
            value = f"mate {move.mate}"
        line = " ".join(move.line[:_SHOWN_PLIES]) + " ..." * (len(move.line) > _SHOWN_PLIES)
        rows.append(f"{move.move:<6}{move.visits:>9}{move.prior:>8.1%}{value:>10}  {line}")
    totals = f"{analysis.nodes:,} nodes in {analysis.seconds:.2f} s ({analysis.nps:,} nps)"
    rows = rows if analysis.candidates else ["There is no legal move: the game is lost."]
    return "\n".join([*rows, "", f"best move {analysis.best_move}; {totals}"])
