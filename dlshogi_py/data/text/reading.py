"""From the bytes of a text file to its games."""

from collections.abc import Iterator
from itertools import chain, pairwise

from dlshogi_py.data.record import Record
from dlshogi_py.data.skips import Reject
from dlshogi_py.data.sources import Source
from dlshogi_py.data.text.csa import looks_like_csa, read_csa
from dlshogi_py.data.text.draft import BadGame
from dlshogi_py.data.text.kif import looks_like_kif, read_kif
from dlshogi_py.data.text.usi import looks_like_usi, read_usi
from dlshogi_py.errors import UserError
from dlshogi_py.files import decode_text, text_lines

_MAX_TEXT_BYTES = 256 << 20
_MAX_LINE = 100_000  # the longest game, in USI
_FORMATS = {
    "kif": (looks_like_kif, read_kif),
    "csa": (looks_like_csa, read_csa),
    "usi": (looks_like_usi, read_usi),
}


def text_kind(head: bytes) -> str | None:
    lines = [line.strip() for line in text_lines(decode_text(head))]
    return next((kind for kind, (looks, _) in _FORMATS.items() if looks(lines)), None)


def text_records(
    source: Source, reject: Reject, max_moves: int | None = None
) -> Iterator[tuple[int, Record]]:
    """Each sound game, after the line that it starts on."""
    raw, broken = bytearray(), None
    try:
        for chunk in source.chunks:
            raw += chunk
            if len(raw) > _MAX_TEXT_BYTES:
                break
    except UserError as error:
        broken = str(error)
    lines = text_lines(decode_text(bytes(raw))) if len(raw) <= _MAX_TEXT_BYTES else []
    if not lines or max(map(len, lines)) > _MAX_LINE:
        limits = f"{_MAX_TEXT_BYTES >> 20} MB of text, or {_MAX_LINE:,} characters a line"
        return reject(source.name, "too_large", f"exceeds the limit of {limits}; split it")
    found = False
    for draft, following in pairwise(chain(_FORMATS[str(source.kind)][1](lines), [None])):
        found = True
        if draft is not None and (following is not None or broken is None):
            try:
                yield draft.line, draft.replay(max_moves)
            except BadGame as fault:
                reject(source.name, fault.reason, str(fault))
    if broken is not None:
        reject(source.name, "unreadable", f"line {len(lines)}: {broken}")
    elif not found:
        reject(source.name, "empty", "holds no game")
