"""The instructions that each Arm build of the kernels executes for a trunk layer, under qemu.

This is a count, and no timing. It needs g++-aarch64-linux-gnu and qemu-user.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[1] / "dlshogi_py"
_KERNELS = _PACKAGE / "inference" / "native"
_POSITIONS = 4


def executed(program: Path, kernels: str, channels: int, repeats: int) -> int:
    """With one instruction to a block, qemu logs a line for each."""
    emulator = ["qemu-aarch64", "-cpu", "max,sve=off,sme=off", "-singlestep", "-d", "exec,nochain"]
    command = [*emulator, "-D", "/dev/stdout", str(program), kernels, str(channels), str(repeats)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        count = sum(1 for _ in process.stdout or ())
    if process.returncode:
        raise SystemExit(f"{kernels} failed under qemu")
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, choices=range(16, 513, 16), default=192)
    channels = parser.parse_args().channels
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layer")
        flags = ["-O3", "-std=c++17", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"]
        includes = [f"-I{_KERNELS}", f"-I{_PACKAGE / 'rules'}"]
        sources = [Path(__file__).with_suffix(".cpp"), *_KERNELS.glob("*.cpp")]
        compiler = ["aarch64-linux-gnu-g++", "-static", *flags, *includes]
        subprocess.run([*compiler, *map(str, sources), "-o", str(program)], check=True)
        counts = {
            name: executed(program, name, channels, 1) - executed(program, name, channels, 0)
            for name in ("portable", "neon_dotprod", "neon_i8mm")
        }
    for name, count in counts.items():
        share = count / counts["portable"]
        print(f"{name:<13}{count // _POSITIONS:>11,} a position, {share:.3f} of portable's")


if __name__ == "__main__":
    main()
