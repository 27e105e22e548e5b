"""Boards, moves and sentences for a person, in English or Japanese."""

from collections.abc import Sequence
from dataclasses import dataclass

import rsshogi.core

from dlshogi_py.rules.board import Board, game_of
from dlshogi_py.rules.notation import lacks_pieces

_JAPANESE = {
    "Black": "先手",
    "White": "後手",
    "blunder": "悪手",
    "mistake": "疑問手",
    "inaccuracy": "緩手",
    "missed mate": "詰み逃し",
    "blunders": "悪手",
    "mistakes": "疑問手",
    "inaccuracies": "緩手",
    "missed mates": "詰み逃し",
    "move": "指し手",
    "moves": "手数",
    "games": "局数",
    "player": "対局者",
    "agreement": "一致率",
    "mean loss": "平均損失",
    "visits": "探索数",
    "prior": "選択率",
    "win rate": "勝率",
    "line": "読み筋",
    "move number": "手数",
    "{}'s win rate, %": "{}の勝率 (%)",
    "{}'s win rate {:.1%}": "{}の勝率 {:.1%}",
    "{} wins by mate": "{}の勝ち",
    "loses {} points": "勝率を{}ポイント損",
    "misses a mate in {}": "{}手詰みを逃した",
    "allows a mate in {}": "{}手詰みが生じた",
    "better {}": "最善は {}",
    "Better: {}": "最善手順: {}",
    "The engine's line": "エンジンの読み筋",
    "mate {}": "{}手詰み",
    "mate -{}": "{}手で詰まされる",
    "There is no legal move: the game is lost.": "指せる手がありません。負けです。",
    "best move {}; {:,} nodes in {:.2f} s ({:,} nps)": "最善手 {}  {:,}局面 {:.2f}秒 (毎秒{:,})",
    "{} of {} moves are marked; see {} and {}": "{1}手中{0}手に印。結果は {2} と {3}",
    "mate in {}: {}": "{}手詰み: {}",
    " (not proved shortest)": " (最短とは限りません)",
    " (by composers' rules, without futile interpositions)": " (詰将棋のルール: 無駄合いを除く)",
    "no mate by checks": "詰みはありません",
    "not solved within the limit": "制限内には解けませんでした",
    "; the record has {} plies": "。棋譜の手順は{}手です",
    "{} problems: {} mate, {} no mate, {} not solved": "{}問: 詰み {}、不詰 {}、未解決 {}",
}
_JAPANESE_ENDINGS = {"win": "入玉宣言", "resign": "投了"}
_HANDICAP_START = "/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - "


def is_handicap(board: Board) -> bool:
    """Whether its game began with White to move, short of pieces, against Black's whole army."""
    start = board.copy()
    for _ in board.moves:
        start.pop()
    return _HANDICAP_START in start.sfen() and lacks_pieces(game_of(start).setup())


def japanese_moves(start: Board, line: Sequence[str]) -> list[str]:
    """Such as ▲７六歩."""
    before, words = start.copy(), list[str]()
    played = [before.pop()] if before.moves else []  # a reply on the last move's square is 同
    board = rsshogi.core.Board(before.sfen())
    for usi in played:
        board.apply_usi(usi)
    for usi in line:
        if usi in _JAPANESE_ENDINGS:
            return [*words, _JAPANESE_ENDINGS[usi]]
        words.append(str(rsshogi.core.Move.from_usi(usi).to_ki2(board)))
        board.apply_usi(usi)
    return words


@dataclass(frozen=True)
class Wording:
    japanese: bool = False

    def say(self, english: str, *values: object) -> str:
        return (_JAPANESE[english] if self.japanese else english).format(*values)

    def sides(self, *, handicap: bool) -> tuple[str, str]:
        """What Black and White are called. English keeps the colours in a handicap game."""
        if handicap and self.japanese:
            return "下手", "上手"
        return self.say("Black"), self.say("White")

    def line(self, board: Board, moves: Sequence[str]) -> str:
        return " ".join(japanese_moves(board, moves) if self.japanese else moves)

    def board(self, board: Board) -> str:
        if not self.japanese:
            return str(board)
        # Without its number, the diagram has no line about earlier moves.
        diagram = rsshogi.core.Board(f"{board.sfen().rpartition(' ')[0]} 1").to_bod().splitlines()
        rows = [row for row in diagram if row and row not in ("先手番", "後手番")]
        text = "\n".join([*rows, f"{board.move_number}手目 {self.say(board.turn.title())}番"])
        black, white = self.sides(handicap=is_handicap(board))
        return text.replace("先手", black).replace("後手", white)
