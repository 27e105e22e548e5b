"""From a stream of bytes to numbered lines, holding little at a time."""

import codecs
from collections.abc import Iterator
from itertools import chain

from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import decode_text, not_text, text_encoding, text_lines

Line = tuple[int, str]  # its number, and its text: stripped and not empty
MAX_LINE = 100_000  # characters; the longest game fits, in USI
MAX_GAME_LINES = 400_000
MAX_GAME_CHARACTERS = 16 << 20
_BLOCK_BYTES = 1 << 16  # enough to tell the encodings apart
_PADDING = " \t\v\f\0\x1a\xa0\u200b\u3000\ufeff"


class TooLarge(UserError):
    """Ends the reading of a file, which could otherwise go on for a long time to no purpose."""


def decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    """The text in pieces. A long file may be ASCII for most of its way, so each block is asked."""
    first = next(chunks, b"")
    head = first[:_BLOCK_BYTES].rstrip(b"\0")
    encoding = text_encoding(head[: len(head) // 2 * 2]) or ""
    if not encoding.startswith("utf_16"):
        yield from (
            decode_text(x, "the text from here on", utf_16=False)
            for x in _blocks(chain([first], chunks))
        )
        return
    try:
        yield from codecs.iterdecode(chain([first], chunks), encoding)
    except UnicodeError:
        raise not_text("the text from here on") from None


def _after_line(raw: bytes, end: int) -> int:
    """The place after the last line end before `end`, or 0."""
    return max(raw.rfind(b"\n", 0, end), raw.rfind(b"\r", 0, end)) + 1


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Whole lines, so that no character is cut in two."""
    held = b""
    try:
        for chunk in chunks:
            held += chunk
            if len(held) >= _BLOCK_BYTES and (end := _after_line(held, len(held))):
                yield held[:end]
                held = held[end:]
            if len(held) > MAX_GAME_CHARACTERS:
                raise TooLarge(f"a line is longer than {MAX_GAME_CHARACTERS >> 20} MB")
    except UserError:
        yield held[: _after_line(held, len(held))]
        raise
    yield held


class Lines:
    """Raises TooLarge if too much goes by between one call of `begin_game` and the next."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.number = 0  # of the last line read
        self.begin_game()

    def begin_game(self) -> None:
        self._last_allowed, self._characters_left = (
            self.number + MAX_GAME_LINES,
            MAX_GAME_CHARACTERS,
        )

    def __iter__(self) -> Iterator[Line]:
        for lines in self._batches():
            for line in lines:
                self.number += 1
                self._characters_left -= len(line)
                if len(line) > MAX_LINE:
                    raise TooLarge(f"a line is longer than {MAX_LINE:,} characters")
                if self.number > self._last_allowed or self._characters_left < 0:
                    limits = f"{MAX_GAME_LINES:,} lines or {MAX_GAME_CHARACTERS >> 20} MB"
                    raise TooLarge(f"a game has more than {limits}")
                if line := line.strip(_PADDING).strip():
                    yield self.number, line

    def _batches(self) -> Iterator[list[str]]:
        rest = ""
        for piece in decoded(self._chunks):
            text = rest + piece
            # The line feed of a CR LF, or of a CR CR LF, may be in the next piece.
            end = max(len(text.rstrip("\r")), len(text) - 2)
            *lines, rest = text_lines(text[:end])
            rest += text[end:]
            yield [*lines, rest] if len(rest) > MAX_LINE + 2 else lines
        yield text_lines(rest)
