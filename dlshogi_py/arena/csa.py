"""A refereed game as a CSA record, with times and scores as floodgate writes them."""

from collections.abc import Sequence

from dlshogi_py.arena.referee import Referee
from dlshogi_py.data.record import DRAW, Record, pack_ply, win_for
from dlshogi_py.data.text.csa import FIELDS
from dlshogi_py.data.text.csa_writer import csa_text, encode_csa
from dlshogi_py.rules.board import game_of

# The referee's reasons that records know by another name. The writer makes any that it does not
# know, such as a crash, the loser's %ILLEGAL_ACTION.
_ENDINGS = {
    "no_legal_move": "checkmate",
    "false_declaration": "foul",
    "illegal_move": "foul",
    "hang": "time",
    "try": "other",
    "adjudication": "other",
}


def csa_record(
    referee: Referee, names: Sequence[str], event: str, comments: Sequence[str]
) -> bytes:
    result, game = referee.result, game_of(referee.board)
    assert result is not None
    ending, moves = _ENDINGS.get(result.reason, result.reason), game.history()
    if result.winner is None and ending == "declaration":  # under the 24-point rule
        ending = "impasse"
    opening = len(moves) - len(referee.plies)
    record = Record(
        game.start(),
        b"".join(pack_ply(move, 0, [(move, 1)] * (i >= opening)) for i, move in enumerate(moves)),
        len(moves),
        DRAW if result.winner is None else win_for(result.winner),
        ending,
        names=(names[0], names[1]),
        fields=((FIELDS["$EVENT"], event),),
        seconds=(0,) * opening + tuple(ply.seconds for ply in referee.plies),
    )
    scores = [None] * opening + [ply.score for ply in referee.plies]
    return encode_csa(csa_text(record, comments, scores))
