"""Sound records are re-spelt, joined and damaged: the same games come out, or a counted skip.

cshogi and rsshogi write the records, so our readers are not checked against our own writers.
"""

# ruff: noqa: RUF001

import random
import re
from functools import cache

import cshogi
import cshogi.KI2
import cshogi.KIF
import pytest
import rsshogi.record
from support.games import TWO_PIECE_HANDICAP, random_game
from support.searches import MATSURI

from dlshogi_py.data.record import win_for
from dlshogi_py.data.skips import Skips
from dlshogi_py.rules.notation import START_SFEN, format_move, parse_sfen

CASES = 150
KINDS = ("kif", "ki2", "csa", "jkf", "usi")
WIDE = str.maketrans("0123456789()", "０１２３４５６７８９（）")
NARROW = str.maketrans("１２３４５６７８９：　", "123456789: ")
EVERYWHERE = [
    lambda text: text.replace("\n", " \t\n"),
    lambda text: text.replace("\n", "\n\n"),
    lambda text: text.replace("\n", "\n  "),
    lambda text: "\ufeff" + text,
]
FRAMED = [
    lambda text: f"2024 年の名局 (第3局)\n{text}",
    lambda text: f"{text}------\nsaved from https://example.org/?sfen=startpos\n",
]
JAPANESE = [
    lambda text: text.translate(WIDE),
    lambda text: text.translate(NARROW),
    lambda text: text.replace("龍", "竜").replace("玉", "王").replace("同　", "同"),
    lambda text: text.replace("成銀", "全").replace("成桂", "圭").replace("成香", "杏"),
    lambda text: text.replace("先手", "下手").replace("後手", "上手"),
    lambda text: text.replace("△", "▽"),
    lambda text: re.sub("打(?!\\()", "打(00)", text),
]
SPELLINGS = {
    "kif": EVERYWHERE + FRAMED + JAPANESE,
    "ki2": EVERYWHERE + FRAMED + JAPANESE,
    "csa": [*EVERYWHERE, *FRAMED, lambda text: text.replace("\n-", ",-").replace(" *  *", " * *")],
    "jkf": [*EVERYWHERE, lambda text: text.replace(",", ",\n")],
    "usi": [*EVERYWHERE, lambda text: text.replace("position ", "").replace(" ", "\t")],
}


@cache
def sound(kind, seed):
    """A resigned game's text, and what it must be read as."""
    sfen = (START_SFEN, TWO_PIECE_HANDICAP, MATSURI)[seed % 3]
    moves, board = random_game(seed, 20 + 7 * seed, sfen), cshogi.Board(sfen)
    header = cshogi.KIF.board_to_bod(board) if seed % 3 == 2 else ""
    header = header or "手合割：" + ("平手", "二枚落ち")[seed % 3]
    lines = {"kif": [header, "手数----指手--"], "ki2": [header], "csa": [board.csa_pos().rstrip()]}
    for number, usi in enumerate(moves, 1):
        move = board.move_from_usi(usi)
        previous = board.peek() if number > 1 else None
        lines["kif"].append(f"{number:4} {cshogi.KIF.move_to_kif(move, previous)} ( 0:01/00:00:01)")
        lines["ki2"].append(cshogi.KI2.move_to_ki2(move, board))
        lines["csa"].append("+-"[board.turn] + cshogi.move_to_csa(move))
        board.push(move)
    summary = f"まで{len(moves)}手で{('後手', '先手')[board.turn]}の勝ち"
    lines["kif"] += [f"{len(moves) + 1} 投了", summary]
    lines["ki2"].append(summary)
    lines["csa"].append("%TORYO")
    lines["usi"] = [f"position sfen {sfen} moves {' '.join(moves)} resign"]
    lines["jkf"] = [rsshogi.record.Record.from_csa_str("\n".join(lines["csa"])).to_jkf()]
    return "\n".join([*lines[kind], ""]), (parse_sfen(sfen)[:3], moves, win_for(1 - board.turn))


def joined(kind, chance):
    texts, games = zip(
        *(sound(kind, chance.randrange(18)) for _ in range(chance.randint(1, 3))), strict=True
    )
    spelt = []
    for text in texts:
        for spell in chance.sample(SPELLINGS[kind], 2):
            text = spell(text)
        spelt.append(text)
    return "".join(spelt), list(games)


def saved(text, chance):
    encoding = chance.choice(["utf-8", "utf-8-sig", "cp932", "euc_jp", "utf-16", "utf-16-le"])
    text = text.replace("\n", chance.choice(["\n", "\r\n", "\r"]))
    return (text if "utf" in encoding else text.replace("\ufeff", "")).encode(encoding)


def damaged(text, chance):
    """At one place, and not so that it is simply the sound record of another game."""
    lines = text.splitlines()
    filled = [index for index, line in enumerate(lines) if line.strip()]
    at = chance.choice(filled)
    line, cut = lines[at], chance.randrange(len(lines[at]))
    is_move = re.search(r"^\s*(\d+\s+\S+\s*[(（]|[▲△▽]|[+-]\d{4}|\||P\d)", line)
    edits = [
        line[:cut] + chance.choice("@〓\x01") + line[cut:],
        line[:cut] + chance.choice("@〓\x01") + line[cut + 1 :],
        f"{line}\n{line}",
    ]
    # Without its last move, or without a pair of moves, a CSA record may still be sound.
    if (
        is_move
        and "," not in line
        and not re.search("%|投了|まで", "".join(lines[at + 1 : at + 3]))
    ):
        edits += ["", f"{line}\n{sound(chance.choice(KINDS), 0)[0]}"]
    lines[at] = chance.choice(edits[:2] if not is_move else edits)
    return "\n".join([*lines, ""])


def games_in(records):
    return [(x.start[:3], list(map(format_move, x.moves)), x.result) for x in records]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_respelt_and_joined_records_give_the_same_games(read, kind):
    for seed in range(40):
        chance = random.Random(seed)
        text, games = joined(kind, chance)
        assert games_in(read(f"a.{kind}", saved(text, chance))) == games, seed


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_the_same_games_or_a_counted_skip(read, kind):
    skipped = 0
    for seed in range(CASES):
        chance, skips = random.Random(seed), Skips()
        text, games = joined(kind, chance)
        found = games_in(read(f"a.{kind}", saved(damaged(text, chance), chance), skips))
        assert found == games or skips.examples, seed
        assert all(re.search(r": line \d+: ", example) for example in skips.examples), seed
        skipped += bool(skips.examples)
    assert skipped > CASES // 3
