"""Lines that a reader does not know: a title or a footer does no harm, but lost play would."""

import re
import unicodedata

from dlshogi_py.data.text.moves import CSA_NAMES, JAPANESE_MOVE, MARK
from dlshogi_py.util.errors import quoted

_EXAMINED = 300  # characters; a longer line would make the patterns slow
_SQUARES = "歩香桂銀金角飛玉王と杏圭全馬龍竜"
_PLAY = re.compile(
    "|".join(
        [
            rf"^(?:[0-9]+[.:, ]*)?{JAPANESE_MOVE}(?:$| ?[(,1-9同]| ?{MARK})",
            rf"^[0-9]+ .*\([1-9]{{2}}\) *(?:$|\()|{MARK} ?[1-9同].*{MARK} ?[1-9同]",
            rf"[0-9]{{4}}(?:{'|'.join(CSA_NAMES)})\b|^P(?:I$|I[0-9]|[1-9][ *+-]|[+-][0-9])",
            r"\bstartpos\b|(?:[1-9+PLNSBRGKplnsbrgk]+/){8}|\b[1-9][a-i][1-9][a-i]\b",
            r"^[0-9]+\.\s*\+?[PLNSBRGK][-x*']?[1-9]",  # Western notation
            r'"moves"\s*:',
            rf"^(?=.*[{_SQUARES}]).*?(?:[vV^]?[・{_SQUARES}][ │|]*){{8}}",  # a rank of a diagram
            r"持ち?駒 *:|in hand *:",
        ]
    )
)


def normalized(text: str) -> str:
    """With full-width digits, brackets and spaces as ASCII, and single spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def looks_like_play(text: str) -> bool:
    """Whether it holds a move or part of a position, in any notation, or is not text at all."""
    text = text[:_EXAMINED]
    return "\0" in text or ("://" not in text and _PLAY.search(normalized(text)) is not None)


def is_binary(text: str) -> bool:
    return re.search("[\0-\x08\x0e-\x1f\ufffd]", text) is not None


def shown(text: str) -> str:
    """For a message."""
    return "text with unreadable bytes" if is_binary(text) else quoted(text)
