"""What the benchmarks share: their flags, their peer, their ratios and their way of failing."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from usi_process import UsiProcess

from dlshogi_py import UserError


def positive(word: str) -> float:
    if not float(word) > 0:
        raise argparse.ArgumentTypeError(f"{word} is not above 0")
    return float(word)


def _pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{word} is not NAME=VALUE")
    return name, value


def existing(word: str) -> Path:
    if not Path(word).exists():
        raise argparse.ArgumentTypeError(f"{word} does not exist")
    return Path(word).absolute()


def engine_parser(description: str | None, *, peer: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", type=existing, required=True, help="an ONNX file")
    owners = {"--option": "our"}
    if peer:
        parser.add_argument("--peer", type=existing, required=True, help="a USI engine")
        owners["--peer-option"] = "the peer's"
    for flag, owner in owners.items():
        parser.add_argument(
            flag,
            type=_pair,
            nargs="+",
            action="extend",
            default=[],
            metavar="NAME=VALUE",
            help=f"{owner} USI options",
        )
    return parser


@contextmanager
def ready_engine(
    command: list[str], model: Path, options: list[tuple[str, str]]
) -> Iterator[UsiProcess]:
    """An engine ignores an option that it lacks, which would make the comparison unfair."""
    wanted = {"DNN_Model": str(model), **dict(options)}
    with UsiProcess(command) as engine:
        engine.send("usi")
        offered = re.findall(r"option name (\S+)", "\n".join(engine.until("usiok")))
        if unknown := wanted.keys() - offered:
            raise UserError(f"{command[-1]} has no option {', '.join(sorted(unknown))}")
        engine.ready(**wanted)
        yield engine


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """That of the two medians, so that a reader can check it, and its range over the rounds."""
    ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
    middle = statistics.median(ours) / statistics.median(theirs)
    return f"{middle:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def last_number(lines: list[str], word: str) -> int:
    return int([0, *re.findall(rf"\b{word} (\d+)", "\n".join(lines))][-1])


def memory_bytes(field: str, process: int | str = "self") -> int:
    """As Linux reports it."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (UserError, OSError, EOFError) as error:
        sys.exit(f"error: {error}")
