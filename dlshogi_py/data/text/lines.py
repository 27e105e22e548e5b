"""From a stream of bytes to numbered lines, holding little at a time."""

import codecs
from collections.abc import Iterator
from itertools import chain

from dlshogi_py.errors import UserError
from dlshogi_py.files import text_encoding, text_lines

Line = tuple[int, str]  # its number, and its text: stripped and not empty
MAX_LINE = 100_000  # characters; the longest game fits, in USI
MAX_GAME_LINES = 400_000
MAX_GAME_CHARACTERS = 16 << 20
_BLOCK_BYTES = 1 << 16  # enough to tell the encodings apart
_MAX_DAMAGED_LINES = 1000
_PADDING = " \t\v\f\0\x1a\xa0\u200b\u3000\ufeff"


class TooLarge(UserError):
    """Ends the reading of a file, which could otherwise go on for a long time to no purpose."""


def decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    """The text in pieces. Joined files may change their encoding at any line, but for UTF-16."""
    first = next(chunks, b"")
    head = first[:_BLOCK_BYTES].rstrip(b"\0")
    encoding = text_encoding(head[: len(head) // 2 * 2]) or "cp932"
    if encoding.startswith("utf_16"):
        yield from codecs.iterdecode(chain([first], chunks), encoding, "replace")
        return
    damaged = 0
    for block in _blocks(chain([first], chunks)):
        parts = [block]
        while parts:
            part = parts.pop()
            # Zero bytes here are padding, and must not be taken for a sign of UTF-16.
            if found := text_encoding(part.replace(b"\0", b"")):
                encoding = encoding if part.isascii() else found
            elif middle := _after_line(part, len(part) // 2) or _after_line(part, len(part) - 1):
                parts += [part[middle:], part[:middle]]
                continue
            elif (damaged := damaged + 1) > _MAX_DAMAGED_LINES:
                raise UserError("is not text in UTF-8, UTF-16, CP932 or EUC-JP")
            yield part.decode(encoding, "replace")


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
