"""`dlshogi-py-usi`: the engine as a GUI starts it."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from dlshogi_py.engine.identity import DRIVEN_VARIABLE
from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.usi.session import Session
from dlshogi_py.engine.usi.streams import Writer, read_lines, take_streams


def serve(defaults: Options, notes: Sequence[str] = ()) -> NoReturn:
    # NumPy does no arithmetic of any size here, and its idle threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    commands, replies = take_streams()
    driven = bool(os.environ.get(DRIVEN_VARIABLE))
    Session(Writer(replies), defaults, notes, driven=driven).run(read_lines(commands))
    sys.stderr.flush()
    os._exit(0)  # an engine build cannot be interrupted, and a normal exit would wait on it


def main() -> NoReturn:
    if sys.argv[1:]:
        print("dlshogi-py-usi takes no arguments; see dlshogi-py usi --help", file=sys.stderr)
        sys.exit(0 if sys.argv[1] in ("-h", "--help") else 2)
    serve(Options())


if __name__ == "__main__":
    main()
