"""CPU time and peak resident memory (Linux) of `convert` and `stats`, as the data grows.

The games are random, with up to eight candidates a move, and share their first moves. They and the
outputs are deleted at the end; allow 400 bytes a position in --folder.
"""

import argparse
import json
import os
import random
import shlex
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from dlshogi_py.data.record import FIRST_HCP
from dlshogi_py.rules.game import Game, hcp_setup

PLIES, CANDIDATES = 100, 8


def write_games(path: Path, positions: int, chance: random.Random) -> None:
    start = hcp_setup(FIRST_HCP)
    with path.open("wb") as stream:
        while positions:
            game, plies = Game(*start), list[bytes]()
            while len(plies) < min(PLIES, positions) and (legal := game.legal_moves()):
                bits = chance.getrandbits(32)
                first = bits % min(len(legal), 2 if len(plies) < 12 else 600)
                moves = legal[first : first + CANDIDATES]
                numbers = [
                    moves[0],
                    1 + (bits >> 22),
                    len(moves),
                    *[1 + (bits >> 16 & 63)] * (2 * len(moves)),
                ]
                numbers[3::2] = moves
                plies.append(struct.pack(f"<{len(numbers)}H", *numbers))
                game.push(moves[0])
            stream.write(FIRST_HCP + struct.pack("<HBB", len(plies), chance.choice((1, 2)), 0))
            stream.write(b"".join(plies))
            positions -= len(plies)


def measured(words: list[str], folder: str) -> tuple[int, float, float]:
    """The positions of the result, CPU seconds, and MB."""
    command = [sys.executable, "-m", "dlshogi_py", *words, "--json"]
    variables = os.environ | {"TMPDIR": folder}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{shlex.join(words)} failed")
    return json.loads(printed)["positions"], usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=int, default=20_000_000, help="of the largest run")
    parser.add_argument("--folder", type=Path, help="Default: the system's temporary folder.")
    arguments = parser.parse_args()
    quarter, chance = arguments.positions // 4, random.Random(0)
    runs = [("--unique --shuffle", n) for n in (1, 2, 4)]
    runs += [(job, 4) for job in ("--unique", "--shuffle", "stats")]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        files = [Path(folder, f"{number}.hcpe3") for number in range(4)]
        for file in files:
            write_games(file, quarter, chance)
        print(f"{sum(file.stat().st_size for file in files) / 1e6:,.0f} MB of hcpe3")
        output = Path(folder, "out.hcpe3")
        for job, count in runs:
            words = [job] if job == "stats" else ["convert", *job.split(), "-o", str(output)]
            positions, seconds, peak = measured([*words, *map(str, files[:count])], folder)
            output.unlink(missing_ok=True)
            print(
                f"{job:<18} {count * quarter:>11,} positions in, {positions:>11,} out: "
                f"{seconds:6.1f} CPU s, {1e6 * seconds / (count * quarter):.2f} µs each, "
                f"{peak:.0f} MB at most",
                flush=True,
            )


if __name__ == "__main__":
    main()
