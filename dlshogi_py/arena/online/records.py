"""Saves a game from a server as a CSA record."""

import re
from collections.abc import Callable
from datetime import datetime
from itertools import count
from pathlib import Path

from dlshogi_py.arena.online.game import RESULTS, OnlineGame
from dlshogi_py.data.record import DRAW, Record, pack_ply, win_for
from dlshogi_py.data.text.csa import FIELDS
from dlshogi_py.data.text.csa_writer import csa_text, encode_csa
from dlshogi_py.rules.board import game_of
from dlshogi_py.util.files import write_whole

_ENDINGS = {
    "#RESIGN": "resignation",
    "#JISHOGI": "declaration",
    "#TIME_UP": "time",
    "#ILLEGAL_MOVE": "foul",
    "#ILLEGAL_ACTION": "foul",
    "#SENNICHITE": "repetition",
    "#OUTE_SENNICHITE": "perpetual_check",
    "#MAX_MOVES": "move_limit",
}


def _outcome(game: OnlineGame) -> tuple[str | None, str]:
    """Our result, which is None if the game has none, and its ending."""
    result, ending = RESULTS.get(game.verdict), _ENDINGS.get(game.reason, "other")
    if ending == "move_limit":
        return result or "draw", ending
    if (result, ending) == ("draw", "declaration"):
        return result, "impasse"
    return result, ending if result else "unfinished"


def save_game(
    game: OnlineGame, started: datetime, folder: Path, hide: Callable[[str], str]
) -> dict[str, object]:
    """Returns what there is to tell of it. `hide` is for whatever text came from the server."""
    summary, history, (result, ending) = game.summary, game_of(game.board), _outcome(game)
    names, game_id = (hide(summary.names[0]), hide(summary.names[1])), hide(summary.game_id)
    winner = summary.side if result == "win" else 1 - summary.side
    moves = game.moves[: len(history.history())]
    record = Record(
        history.start(),
        b"".join(pack_ply(move, 0, [(move, 1)]) for move in history.history()),
        len(moves),
        win_for(winner) if result in ("win", "loss") else DRAW,
        ending,
        names=names,
        fields=(
            (FIELDS["$EVENT"], game_id),
            (FIELDS["$START_TIME"], f"{started:%Y/%m/%d %H:%M:%S}"),
        ),
        seconds=tuple(move.seconds for move in moves),
        expected_lines=tuple(move.expected for move in moves),
    )
    stem = f"{started:%Y%m%d-%H%M%S}-" + "-".join(re.sub(r"[^\w-]", "_", x)[:32] for x in names)
    paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.csa" for n in count(1))
    path = next(path for path in paths if not path.exists())
    write_whole(path, encode_csa(csa_text(record, scores=[move.score for move in moves])))
    return {
        "id": game_id,
        "side": ("black", "white")[summary.side],
        "opponent": names[1 - summary.side],
        "result": result,
        "ending": ending,
        "moves": len(moves),
        "file": str(path),
    }
