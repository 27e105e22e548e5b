"""Reads KIF and KI2: the main line of each game in a file."""

import re
from collections.abc import Iterator, Sequence

import rsshogi.core
import rsshogi.record

from dlshogi_py.data.text.draft import (
    LAST_MOVER,
    NOBODY,
    SIDE_TO_MOVE,
    Draft,
    WrittenMove,
    parse_with,
)
from dlshogi_py.errors import quoted

_KIF = parse_with(rsshogi.record.Record.from_kif_str)
_KI2 = parse_with(rsshogi.record.Record.from_ki2_str)
_SPELLINGS = "歩 香 桂 銀 角 飛 金 玉|王 と 成香|杏 成桂|圭 成銀|全 馬 龍|竜"
_PIECES = {
    name: piece for piece, names in enumerate(_SPELLINGS.split(), 1) for name in names.split("|")
}
_TARGET = rf"(?:[1-9１-９][一二三四五六七八九1-9１-９]同?|同)\s*({'|'.join(_PIECES)})"
_MANNER = "[左右直]?[上引寄行入]?(?:打|不成|生|成)?"
_NUMBERED = re.compile(r"([0-9]{1,6})\s+[▲△▽☗☖]?(.*)")
_KIF_MOVE = re.compile(rf"{_TARGET}{_MANNER}(?:\([1-9]{{2}}\))?(?=$|[\s+]|\(\s*[0-9]+:)")
_KI2_MOVE = re.compile(rf"[▲△▽☗☖]\s*{_TARGET}{_MANNER}")
_FIELD = re.compile(r"([^：:\s]+)\s*[：:]\s*(.*)")
_SCORE = re.compile(r"\*(?:[*#]評価値=|\*対局 .*?評価値 )(-?[0-9]{1,9})\b")
_SIDES = {"先手": 0, "下手": 0, "後手": 1, "上手": 1}
_SIDE = f"({'|'.join(_SIDES)})"
_ENDINGS = {
    "投了": ("resignation", LAST_MOVER),
    "不詰": ("unfinished", NOBODY),
    "詰": ("checkmate", LAST_MOVER),
    "千日手": ("repetition", NOBODY),
    "持将棋": ("impasse", NOBODY),
    "最大手数": ("move_limit", NOBODY),
    "入玉": ("declaration", SIDE_TO_MOVE),
    "宣言": ("declaration", SIDE_TO_MOVE),
    "反則勝ち": ("foul", SIDE_TO_MOVE),
    "反則": ("foul", LAST_MOVER),
    **dict.fromkeys(("切れ負け", "時間切れ", "Time-up"), ("time", LAST_MOVER)),
    "不戦勝": ("other", SIDE_TO_MOVE),
    "不戦敗": ("other", LAST_MOVER),
    **dict.fromkeys(("引き分け", "引分"), ("other", NOBODY)),
    **dict.fromkeys(("中断", "封じ手", "待った", "エラー"), ("unfinished", NOBODY)),
}
# Handicaps that rsshogi does not know, by White's back rank.
_HANDICAPS = {"七枚落ち": "2sgkg3", "左七枚落ち": "2sgkg3", "右七枚落ち": "3gkgs2"}
_DIGITS = str.maketrans("123456789１２３４５６７８９", 2 * "一二三四五六七八九")


def looks_like_kif(lines: Sequence[str]) -> bool:
    return any(
        line.startswith(("手数--", "手合割", "+-----")) or _KI2_MOVE.match(line) for line in lines
    )


def read_kif(lines: Sequence[str]) -> Iterator[Draft]:
    reader = _Reader(1)
    for number, raw in enumerate(lines, 1):
        line = raw.strip().lstrip("\ufeff")
        if reader.started and _begins_a_game(line):
            yield reader.finish()
            reader = _Reader(number)
        if line and line[0] not in "#&":  # remarks and bookmarks
            reader.take(number, line, raw.rstrip().lstrip("\ufeff"))
    if reader.started or reader.has_diagram:
        yield reader.finish()


def _begins_a_game(line: str) -> bool:
    field = _FIELD.fullmatch(line)
    if field and not line.startswith(("*", "&", "#")) and not _NUMBERED.fullmatch(line):
        return field[1] in (*_SIDES, "開始日時", "棋戦", "手合割") or field[1].endswith("の持駒")
    return line.startswith("手数--")


def _plain(move: str) -> str:
    """rsshogi wants a square's rank as a kanji."""
    digits = r"(?<=^[1-9１-９])[1-9１-９]|(?<=^[▲△▽☗☖][1-9１-９])[1-9１-９]"
    return re.sub(digits, lambda rank: rank[0].translate(_DIGITS), move)


class _Reader:
    def __init__(self, line: int) -> None:
        self._draft = Draft(line, "kif", _KIF)
        self._handicap = ""
        self._number: int | None = None
        self._ended = self._in_variation = False
        self.started = self.has_diagram = False

    def take(self, number: int, line: str, raw: str) -> None:
        draft = self._draft
        if line.startswith("変化"):
            self._in_variation = True
        elif self._in_variation:
            return
        elif line[0] == "*":
            if draft.moves and not self._ended and (score := _SCORE.match(line)):
                draft.moves[-1].score = int(score[1])
            if not re.fullmatch(r"\*[*#]評価値=-?[0-9]+", line):
                draft.remark(line[1:])
        elif line.startswith("まで"):
            self._summary(number, line)
        elif re.match("[▲△▽☗☖]", line):
            self._ki2_moves(number, line)
        elif (numbered := _NUMBERED.fullmatch(line)) and not re.fullmatch(r"[0-9\s]+", line):
            self._kif_move(number, int(numbered[1]), numbered[2])
        elif not self.started:
            self._header(line, raw)
        elif not self._ended and not _FIELD.fullmatch(line):
            draft.spoil(number, f"{quoted(line)} is not a move")

    def finish(self) -> Draft:
        header = self._draft.header
        if self.has_diagram and sum(line.lstrip()[0] == "|" for line in header) != 9:
            self._draft.spoil(self._draft.line, "the diagram does not have nine ranks")
        if not self.has_diagram and self._handicap in _HANDICAPS:
            sfen = f"{_HANDICAPS[self._handicap]}/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
            header[:] = rsshogi.core.Board(sfen).to_bod().splitlines()
        elif not self.has_diagram and self._handicap:
            header.insert(0, f"手合割：{self._handicap}")
        return self._draft

    def _header(self, line: str, raw: str) -> None:
        field = _FIELD.fullmatch(line)
        if field and field[1] == "手合割":
            self._handicap = field[2]
        elif field and field[1] in _SIDES:
            self._draft.names[_SIDES[field[1]]] = field[2]
        elif rated := re.fullmatch(rf"{_SIDE}レート\s*[：:]\s*([0-9]{{1,5}})", line):
            self._draft.ratings[_SIDES[rated[1]]] = int(rated[2])
        elif re.match(rf"[|+]|９ ８|{_SIDE}(番$|の持駒)|手数＝", line):
            self.has_diagram |= line[0] == "|"
            self._draft.header.append(raw)
        elif field:
            self._draft.fields.append((field[1], field[2]))

    def _kif_move(self, number: int, count: int, text: str) -> None:
        draft, self.started = self._draft, True
        if self._ended:
            if _KIF_MOVE.match(text):
                draft.spoil(number, "a move follows the end of the game")
            return
        if count != (self._number or count - 1) + 1:
            draft.spoil(number, f"move {count} follows move {self._number}")
        self._number = count
        if (move := _KIF_MOVE.match(text)) and re.search(r"[打)]$", move[0]):
            spent = re.search(r"\(\s*([0-9]{1,5}):([0-9]{1,2})\s*[/)]", text)
            seconds = 60 * int(spent[1]) + int(spent[2]) if spent else 0
            text = f"{len(draft.moves) + 1} {_plain(move[0])}"
            draft.moves.append(WrittenMove(number, text, seconds=seconds, piece=_PIECES[move[1]]))
        elif word := next((word for word in _ENDINGS if text.startswith(word)), None):
            (draft.ending, draft.winner), self._ended = _ENDINGS[word], True
        else:
            draft.spoil(number, f"{quoted(text)} is not a move")

    def _ki2_moves(self, number: int, line: str) -> None:
        draft, self.started = self._draft, True
        draft.parse = _KI2
        for text in re.findall("[▲△▽☗☖][^▲△▽☗☖]*", line):
            if self._ended:
                draft.spoil(number, "a move follows the end of the game")
            elif _KI2_MOVE.fullmatch(text.strip()):
                draft.moves.append(WrittenMove(number, _plain(text.strip())))
            elif word := next((word for word in _ENDINGS if text[1:].startswith(word)), None):
                (draft.ending, draft.winner), self._ended = _ENDINGS[word], True
            else:
                draft.spoil(number, f"{quoted(text.strip())} is not a move")

    def _summary(self, number: int, line: str) -> None:
        """Such as まで77手で先手の勝ち. It is all that a KI2 says of the end."""
        draft, self.started, self._ended = self._draft, True, True
        said = re.match(r"まで([0-9]+)手", line)
        if (
            said
            and draft.parse is _KI2
            and not draft.header
            and int(said[1]) > len(draft.moves) + 1
        ):
            draft.spoil(number, f"the game should have {said[1]} moves")
        if draft.ending != "unfinished":
            return
        word = next((word for word in _ENDINGS if word in line), None)
        was_stopped = self._number is not None and self._number > len(draft.moves)
        draft.ending, draft.winner = _ENDINGS[word] if word else ("unfinished", NOBODY)
        if named := re.search(rf"{_SIDE}の.*?(勝|負)", line):
            draft.winner = _SIDES[named[1]] ^ (named[2] == "負")
            if draft.ending == "unfinished":
                draft.ending = "other" if was_stopped else "resignation"
