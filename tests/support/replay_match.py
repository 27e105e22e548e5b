"""Replays a match's games in python-shogi and cshogi, and checks each verdict against theirs."""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

import cshogi
import cshogi.CSA
import shogi


def rules_verdict(sfen: str, moves: list[str], max_moves: int) -> tuple[str, int | None] | None:
    """The ending and winner that the final position forces, if it forces one."""
    first, second = shogi.Board(sfen), cshogi.Board(sfen)
    seen, checks = [second.sfen().rpartition(" ")[0]], [False]
    for usi in moves:
        if seen.count(seen[-1]) >= 4:
            raise ValueError("it went on after a fourth repetition")
        move = shogi.Move.from_usi(usi)
        if not first.is_legal(move) or usi not in map(cshogi.move_to_usi, second.legal_moves):
            raise ValueError(f"{usi} is illegal")
        first.push(move)
        second.push_usi(usi)
        seen.append(second.sfen().rpartition(" ")[0])
        checks.append(second.is_check())
    stuck, repeated = second.is_game_over(), seen.count(seen[-1]) >= 4
    if (stuck, repeated) != (not list(first.legal_moves), first.is_fourfold_repetition()):
        raise ValueError("the two libraries disagree")
    if second.move_number > max_moves:
        return "move_limit", None
    if stuck:
        return "checkmate" if second.is_check() else "no_legal_move", 1 - second.turn
    if repeated:
        cycle = checks[seen.index(seen[-1]) + 1 :][::-1]
        for winner, own in ((second.turn, cycle[::2]), (1 - second.turn, cycle[1::2])):
            if all(own):
                return "perpetual_check", winner
        return "repetition", None
    return ("declaration", second.turn) if second.is_nyugyoku() else None


def check_game(path: Path, max_moves: int) -> str:
    text = path.read_text("cp932")
    ours = json.loads(re.findall(r"(?m)^'dlshogi-py (.*)", text)[0].replace(";", ","))
    first_side = 1 - ours["number"] % 2
    winner = {0: 1 - first_side, 1: None, 2: first_side}[ours["half_points"]]
    (record,) = cshogi.CSA.Parser.parse_str(text)
    moves = [cshogi.move_to_usi(move) for move in record.moves]
    forced = rules_verdict(record.sfen, moves, max_moves)
    if ours["reason"] == "resignation" and forced is None:
        forced = ("resignation", 1 - (cshogi.Board(record.sfen).turn + len(moves)) % 2)
    if forced != (ours["reason"], winner):
        raise ValueError(f"we say {ours['reason']}, winner {winner}, and they {forced}")
    return str(ours["reason"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of a match under CSARule27, with no forfeit")
    folder = parser.parse_args().folder
    stored = json.loads((folder / "match.json").read_text())
    openings, max_moves = stored["openings"], stored["settings"]["rules"]["max_moves"]
    endings: Counter[str] = Counter()
    for path in sorted(folder.glob("games/*.csa")):
        # A CSA record does not say at which move number its position stands.
        start = openings[(int(path.stem) - 1) // 2 % len(openings)].partition(" moves")[0]
        earlier = int(start.split()[-1]) - 1 if "sfen" in start else 0
        try:
            endings[check_game(path, max_moves - earlier)] += 1
        except ValueError as error:
            sys.exit(f"{path}: {error}")
    print(f"{endings.total()} games agree: {dict(endings)}")


if __name__ == "__main__":
    main()
