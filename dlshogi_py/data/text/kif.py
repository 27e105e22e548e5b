"""Reads KIF, KI2 and BOD: the main line of each game in a file, and KIF's variations as text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dlshogi_py.data.record import Variations
from dlshogi_py.data.text.diagram import EVEN, Diagram
from dlshogi_py.data.text.draft import NO_TARGET, Draft, WrittenMove
from dlshogi_py.data.text.endings import SIDE, SIDES, UNFINISHED, Ending, kif_ending
from dlshogi_py.data.text.lines import Line
from dlshogi_py.data.text.moves import JAPANESE_MOVE, MARK, MARKS, japanese_notation
from dlshogi_py.data.text.unknown import looks_like_play, normalized, shown
from dlshogi_py.util.errors import UserError

# But for _FIELD, _LAST_LINE, _JOINED and _NUMBER, these are for normalized text.
_MOVE = re.compile(JAPANESE_MOVE)
_KIF_MOVE = re.compile(rf"([0-9]{{1,6}}?)[. ]*({JAPANESE_MOVE})(?=$|[ +]|\( ?[0-9]+:)")
_NUMBERED = re.compile(rf"([0-9]{{1,6}})\.? {MARK}? ?(?![0-9 ]+$)(.*)")
_NUMBER = re.compile(r"\d+[.\s]*")
_KI2_MOVE = re.compile(f"{MARK}[^{''.join(MARKS)}]*")
_SPENT = re.compile(r"\( ?(?:([0-9]{1,3}):)?([0-9]{1,5}):([0-9]{1,2}) ?[/)]")
_COLUMNS = re.compile(r"手数 ?(?:--|[-―─ー]* ?指し?手)")
_VARIATION = re.compile(r"変化 ?:? ?([0-9]{0,6}) ?手?目?")
_FIELD = re.compile(r"([^\uff1a:\s]+)\s*[\uff1a:]\s*(.*)")
_FIRST_KEYS = (*SIDES, "開始日時", "棋戦", "手合割")  # after the moves, they begin another game
_LAST_LINE = re.compile(rf"\d|{MARK}|まで|手数[\uff1d=]|{SIDE}(?:番|の持駒)")
_JOINED = re.compile(rf"\ufeff|#KI[F2] |# ?--|手数--|(?:{'|'.join(_FIRST_KEYS)})[\uff1a:]")
_ASSESSMENT = re.compile("良し|よし|有利|優勢|勝勢|互角")  # how a line in a book of openings ends
_CLOSING_COMMENT = re.compile(r"(.*)にて終局")  # 81Dojo's, in place of an ending
_SUMMARY = re.compile(r"^まで[、,]? ?(?:([0-9]{1,6}) ?手)?(?:で|にて)?")
_WINNER = re.compile(rf"{SIDE}(?:(?!{'|'.join(SIDES)})[^勝負]){{0,40}}(勝(?!勢)|負)")
# Here the winner named in the last line outranks the turn: either player may be disconnected, and
# MyShogi writes a try as a declaration.
_NAMED_OUTRANKS = ("declaration", "other")


def looks_like_kif(lines: Sequence[str]) -> bool:
    return any(
        text.startswith(("手数--", "手合割", "+-----"))
        or _KIF_MOVE.match(text)
        or (text[:1] in MARKS and _MOVE.match(text))
        for text in map(normalized, lines)
    )


def is_plain_field(key: str) -> bool:
    """Whether a header line with this key would be read back as just a field."""
    text = f"{key}:"
    special = key in (*SIDES, "手合割", "変化", "手番") or Diagram.owns(text) or _is_play(text)
    return re.fullmatch(r"[^\W\d]\w*", key) is not None and not (special or looks_like_play(text))


def _is_play(text: str) -> bool:
    return text[0] in MARKS or text.startswith("まで") or _KIF_MOVE.match(text) is not None


def _holds_more_play(rest: str) -> bool:
    """After a move may come its time and a remark, but not a line that lost its line end."""
    numbered = re.finditer("[0-9] ([^0-9]+)", rest)
    return "まで" in rest or bool(_KIF_MOVE.search(rest)) or any(kif_ending(x[1]) for x in numbered)


def _unjoined(lines: Iterable[Line]) -> Iterator[Line]:
    """A file with no final line end, joined to another, shares a line with it."""
    for number, line in lines:
        if _LAST_LINE.match(line) and (joined := _JOINED.search(line)):
            yield number, line[: joined.start()].rstrip()
            line = line[joined.start() :].lstrip("\ufeff \t")
        if line:
            yield number, line


def read_kif(lines: Iterable[Line]) -> Iterator[Draft]:
    reader = _Reader(1)
    for number, raw in _unjoined(lines):
        if raw[0] in "*\uff0a#&":
            reader.take_comment(raw)
        elif text := normalized(raw):
            if reader.is_over_at(text):
                following = _Reader(number)
                following.fields = reader.give_up_fields(text)
                yield from reader.finish()
                reader = following
            reader.take(number, text, raw)
    yield from reader.finish()


class _Reader:
    """Of one game."""

    def __init__(self, line: int) -> None:
        self._diagram = Diagram()
        self._draft = Draft(line, "kif", self._diagram.setup)
        self.fields: list[tuple[str, str]] = []
        self.late_fields: list[tuple[str, str]] = []  # the next game's, if one follows
        self._first_keys: dict[str, str] = {}  # that this header has had, with their values
        self._fields_above = 0  # how many came before the diagram's last line
        self._has_columns = self._started = self._ended = self._summed_up = False
        self._number: int | None = None  # of the last numbered line of the main line
        self._offset = 0  # the first move's number, less one
        self._variations: list[list[tuple[int, str]]] = []
        self._can_keep_variations = True
        self._ki2_sides: list[int] = []  # of each move of the last variation
        self._hidden: Draft | None = None  # the skip for a game that was taken for a variation
        self._unknown: Line | None = None  # a footer, unless the game goes on after it

    def is_over_at(self, text: str) -> bool:
        if text[0].isdigit() and (numbered := _KIF_MOVE.match(text)):
            return int(numbered[1]) == 1 and (self._ended or self._is_later_in_variation())
        if text[0] in MARKS:
            twice = self._ki2_sides[-1:] == [MARKS[text[0]]]
            return (self._ended or twice) and _MOVE.match(text) is not None
        key = field[1] if (field := _FIELD.fullmatch(text)) else None
        if not self._started:
            if self._has_columns and (_COLUMNS.match(text) or key in self._first_keys):
                return True
            return self._diagram.is_followed_by_another(text) or self._is_another_header(text)
        if key in _FIRST_KEYS or _COLUMNS.match(text) or Diagram.owns(text):
            return True
        numbered_here = self._variations and _NUMBERED.fullmatch(text)
        past = self._ended or bool(self._variations)
        return past and not numbered_here and not _is_play(text) and self._is_lost_play(text)

    def _is_another_header(self, text: str) -> bool:
        """Below a diagram. Above one, programs write 手合割:平手 whatever the position is."""
        if not (self._diagram.is_drawn and (field := _FIELD.fullmatch(text))):
            return False
        key, value = field.groups()
        if key == "手合割" and self._diagram.is_contradicted_by(value):
            return True
        return self._first_keys.get(key, value) != value

    def give_up_fields(self, text: str) -> list[tuple[str, str]]:
        """Those that belong to the game that `text` has shown to follow."""
        if not (self._started or self._has_columns) and self._is_another_header(text):
            end = self._fields_above
            while end < len(self.fields) and self.fields[end][0] in SIDES:
                end += 1  # a BOD has Black's name below the board
            self.fields, self.late_fields = self.fields[:end], self.fields[end:]
        given, self.late_fields = self.late_fields, []
        return given

    def _is_later_in_variation(self) -> bool:
        return bool(self._variations) and self._variations[-1] != [(1 - self._offset, "")]

    @staticmethod
    def _is_lost_play(text: str) -> bool:
        """A field's value may well quote moves, so only its key counts."""
        field = _FIELD.fullmatch(text)
        return looks_like_play(f"{field[1]}:" if field else text)

    def take_comment(self, raw: str) -> None:
        """Or a bookmark, or a program's remark."""
        if self._variations:
            self._variations[-1] += [(0, raw)] * (raw[0] != "#")
        elif raw[0] == "&":
            self._draft.bookmarks.append((len(self._draft.moves), raw[1:]))
        elif raw == f"# {NO_TARGET}":
            self._draft.mark_no_target()
        elif raw[0] != "#":
            self._draft.kif_remark(raw[1:], ended=self._ended)

    def take(self, number: int, text: str, raw: str) -> None:
        if self._started and (variation := _VARIATION.fullmatch(text)):
            self._variations.append([(int(variation[1] or 0) - self._offset, "")])
            self._can_keep_variations &= bool(variation[1])
            self._ended, self._ki2_sides = False, []
        elif self._variations:
            self._variation_line(number, text, raw)
        elif move := _KIF_MOVE.match(text):
            self._kif_move(number, move)
        elif text[0] in MARKS and (self._started or _MOVE.match(text) or kif_ending(text[1:])):
            self._ki2_moves(number, text)
        else:
            self._other_line(number, text, raw)

    def _other_line(self, number: int, text: str, raw: str) -> None:
        self._draft.count_other_line()
        if (numbered := _NUMBERED.fullmatch(text)) and self._is_in_moves(numbered[2]):
            self._kif_ending(number, int(numbered[1]), numbered[2])
        elif text.startswith("まで"):
            self._summary(number, text)
        elif not self._started:
            self._header(number, text, raw)
        else:
            self._footer(number, text, raw)

    def _is_in_moves(self, rest: str) -> bool:
        """Above the moves, a line that begins with a number may be a title."""
        return self._started or self._has_columns or kif_ending(rest) is not None

    def _header(self, number: int, text: str, raw: str) -> None:
        field = _FIELD.fullmatch(raw)
        if field and field[1] in _FIRST_KEYS:
            self._first_keys[field[1]] = normalized(field[2])
        if Diagram.owns(text):
            self._diagram.take((number, text))
            self._fields_above = len(self.fields)
        elif _COLUMNS.match(text):
            self._has_columns = True
        elif self._is_lost_play(text) or "\ufffd" in (field[1] if field else text):
            self._draft.spoil(number, f"{shown(raw)} is not KIF")
        elif field and field[1] == "手合割":
            self._diagram.handicap = normalized(field[2])
        elif field:
            self.fields.append((field[1], field[2]))

    def _footer(self, number: int, text: str, raw: str) -> None:
        if not self._ended and (ending := kif_ending(text)) and not _FIELD.fullmatch(raw):
            self._end(ending)
        elif (field := _FIELD.fullmatch(raw)) and not self._is_lost_play(text):
            self.late_fields.append((field[1], field[2]))
        elif not self._ended:
            # What is left of a damaged move or result must not pass for a footer.
            if _MOVE.search(text) or re.search("^[0-9]{1,3}\\b|勝ち|負け|投了|\ufffd", text):
                self._draft.spoil(number, f"{shown(raw)} is not a move")
            elif looks_like_play(text):
                self._draft.spoil(number, f"{shown(raw)} is not KIF")
            self._unknown = self._unknown or (number, raw)

    def _go_on(self) -> None:
        self._started = True
        self.fields += self.late_fields
        self.late_fields = []
        if self._unknown:
            self._draft.spoil(self._unknown[0], f"{shown(self._unknown[1])} is not a move")

    def _end(self, ending: Ending) -> None:
        self._go_on()
        self._draft.ending, self._ended = ending, True

    def _count(self, number: int, count: int) -> None:
        if self._number is None:
            self._offset = count - 1 - len(self._draft.moves)
            if self._offset and not self._may_start_after(self._offset):
                self._draft.spoil(number, f"the moves begin at number {count}")
        elif count != self._number + 1:
            self._draft.spoil(number, f"move {count} follows move {self._number}")
        self._number = count

    def _may_start_after(self, played: int) -> bool:
        if self._diagram.moves_played is not None:
            return self._diagram.is_drawn and played == self._diagram.moves_played
        try:
            return self._diagram.is_drawn and self._diagram.setup()[0] != EVEN[0]
        except UserError:
            return True  # the replay will report the diagram

    def _kif_move(self, number: int, move: re.Match[str]) -> None:
        draft, rest = self._draft, move.string[move.end() :]
        self._go_on()
        if self._ended:
            draft.spoil(number, "a move follows the end of the game")
        self._count(number, int(move[1]))
        notation, spent = japanese_notation(move[2]), _SPENT.search(rest)
        # With nothing after it, a move without its origin may be a line that was cut short.
        if not notation or (notation.origin is None and notation.side is None and not spent):
            draft.spoil(number, f"{shown(move[2])} is not a move")
        elif not rest.isascii() and _holds_more_play(rest):
            draft.spoil(number, f"{shown(move.string)} is more than one move")
        else:
            hours, minutes, seconds = map(int, spent.groups("0")) if spent else (0, 0, 0)
            draft.add(WrittenMove(number, move[2], notation, 3600 * hours + 60 * minutes + seconds))

    def _kif_ending(self, number: int, count: int, text: str) -> None:
        if self._ended:
            return
        self._count(number, count)
        if (ending := kif_ending(text)) and not _MOVE.search(text):
            self._end(ending)
        else:
            self._go_on()
            self._draft.spoil(number, f"{shown(text)} is not a move")

    def _ki2_moves(self, number: int, line: str) -> None:
        draft = self._draft
        line, closing, summary = line.partition("まで")
        for text in (text.rstrip(" ,、") for text in _KI2_MOVE.findall(line)):
            self._go_on()
            if not self._ended and (notation := japanese_notation(text)):
                draft.add(WrittenMove(number, text, notation))
                continue
            draft.count_other_line()
            if self._ended:
                draft.spoil(number, "a move follows the end of the game")
            elif ending := kif_ending(text[1:].lstrip()):
                self._end(ending)
            else:
                draft.spoil(number, f"{shown(text)} is not a move")
        if closing:
            self._summary(number, closing + summary)

    def _summary(self, number: int, text: str) -> None:
        """Such as まで77手で先手の勝ち. It is all that a KI2 says of the end."""
        draft, had_ending = self._draft, self._ended
        said, rest = _SUMMARY.split(text)[1:]
        ending, winner = kif_ending(rest, anywhere=True), self._named_winner(rest)
        if self._summed_up:
            return
        self._summed_up = True
        if draft.ending == UNFINISHED:
            if rest and ending is None and winner is None and not _ASSESSMENT.search(rest):
                draft.spoil(number, f"the result in {shown(text)} is unknown")
            if winner is not None and ending in (None, UNFINISHED):
                ending = Ending("other" if had_ending or ending else "resignation", winner)
            self._end(ending or UNFINISHED)
        if winner is not None and (not had_ending or draft.ending.name in _NAMED_OUTRANKS):
            draft.ending = draft.ending._replace(winner=winner)
        elif winner is not None:
            draft.named_winner = number, winner
        if said and self._lacks_moves(int(said), had_ending):
            draft.spoil(number, f"the game should have {said} moves")

    def _lacks_moves(self, said: int, had_ending: bool) -> bool:
        missing = said - self._offset - len(self._draft.moves)
        if missing == 1:
            # Some programs count the ending as a move, or leave out a move that was a foul.
            return not had_ending and self._winner_is_to_move()
        if self._number is None and self._diagram.is_drawn:
            # KI2 has no numbers, and its count may include the moves before the diagram.
            played = self._diagram.moves_played
            return played is not None and missing > played + 1
        return missing > 1

    def _winner_is_to_move(self) -> bool:
        """After a resignation, a sign that the last move is lost."""
        try:
            side = (self._diagram.setup()[2] + len(self._draft.moves)) % 2
        except UserError:
            return False
        return self._draft.ending == Ending("resignation", side)

    def _named_winner(self, text: str) -> int | None:
        if named := _WINNER.search(text):
            return SIDES[named[1]] ^ (named[2] == "負")
        names = {SIDES[key]: normalized(name) for key, name in self.fields if key in SIDES}
        player, won, _ = text.partition("の勝")
        if not (won and player):
            return None
        # The line may have a family name alone, or add a rank to the name.
        sides = [side for side, name in names.items() if name == player] or [
            side for side, name in names.items() if name and (name in player or player in name)
        ]
        return sides[0] if len(sides) == 1 else None

    def _variation_line(self, number: int, text: str, raw: str) -> None:
        lines = self._variations[-1]
        if numbered := _KIF_MOVE.match(text) or _NUMBERED.fullmatch(text):
            self._ended |= kif_ending(numbered[2]) is not None
            spaced = _NUMBER.match(raw) if " " in text[: numbered.start(2)] else None
            ply = int(numbered[1]) - self._offset
            lines.append((ply, raw[spaced.end() if spaced else numbered.end(1) :]))
        elif text[0] in MARKS or text.startswith("まで"):
            self._ki2_variation_line(number, text)
        else:
            self._draft.count_other_line()
            if field := _FIELD.fullmatch(raw):
                self.late_fields.append((field[1], field[2]))

    def _ki2_variation_line(self, number: int, line: str) -> None:
        """KI2 has no numbers, so only a closing line's count may show where a variation ended."""
        line, closing, summary = line.partition("まで")
        for text in _KI2_MOVE.findall(line):
            self._can_keep_variations = False
            if _MOVE.match(text):
                self._ki2_sides.append(MARKS[text[0]])
            else:
                self._ended |= kif_ending(text[1:].lstrip()) is not None
        if closing:
            self._ended, said = True, _SUMMARY.split(closing + summary)[1]
            played = self._variations[-1][0][0] - 1 + len(self._ki2_sides)
            # One may be missing from the count, as a foul.
            if said and self._ki2_sides and int(said) < played - 1 and not self._hidden:
                self._hidden = Draft(number, "kif", lambda: EVEN)
                cause = f"a game of {said} moves ends here, with no header to part it from"
                self._hidden.spoil(number, f"{cause} the variation above")

    def finish(self) -> Iterator[Draft]:
        draft = self._draft
        for key, value in (*self.fields, *self.late_fields):
            draft.kif_field(key, value)
        if draft.ending == UNFINISHED:
            for comment in draft.comments.get(len(draft.moves), ()):
                if closing := _CLOSING_COMMENT.fullmatch(normalized(comment)):
                    draft.ending = kif_ending(closing[1]) or draft.ending
        draft.apply_result_fields()
        draft.last_target = self._diagram.last_target
        draft.number_offset = max(0, self._offset)
        kept = tuple(map(tuple, self._variations)) if self._can_keep_variations else ()
        draft.variations = Variations(len(self._variations), kept)
        if not self._started and not self._diagram.is_drawn:
            if not (self._has_columns or self._diagram.handicap or all(draft.names) or draft.fault):
                return  # a title or a footer
            draft.spoil(draft.line, "the game has a header and no move", "empty")
        yield draft
        if self._hidden:
            yield self._hidden
