"""The flags that the benchmarks of the search share."""

import argparse
from pathlib import Path


def pairs(words: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words)


def engine_parser(description: str | None, *, peer: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--option", nargs="*", default=[], metavar="NAME=VALUE")
    if peer:
        parser.add_argument("--peer", type=Path, required=True)
        parser.add_argument("--peer-option", nargs="*", default=[], metavar="NAME=VALUE")
    return parser
