"""A whole game in a real GUI: XBoard on a virtual screen, with its adapter for USI engines."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

_NEEDED = ("xboard", "uci2wb", "xvfb-run", "fairy-stockfish")
_STALLED_SECONDS = 60


def traffic_of(command, folder, variables):
    """Runs XBoard until it ends, or until nothing happens any more."""
    log, quiet = folder / "xboard.debug", dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    log.write_text("")
    with subprocess.Popen(
        command, cwd=folder, env=variables, start_new_session=True, **quiet
    ) as gui:
        while gui.poll() is None:
            if time.time() > log.stat().st_mtime + _STALLED_SECONDS:
                os.killpg(gui.pid, signal.SIGTERM)
            time.sleep(0.1)
    return log.read_text(errors="replace")


def test_xboard_plays_a_game_with_no_error(tmp_path):
    path = os.environ["PATH"] + os.pathsep + "/usr/games"
    if not all(shutil.which(name, path=path) for name in _NEEDED):
        pytest.skip(f"needs {', '.join(_NEEDED)}")
    engine = tmp_path / "engine"
    engine.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -m dlshogi_py usi --threads 1 --option Level=5\n'
    )
    engine.chmod(0o755)
    command = ["xvfb-run", "--auto-servernum", "xboard", "-variant", "shogi", "-mg", "1"]
    # As the second player, the adapter is sent a move and `go` at once, and may lose the `go`.
    command += ["-fcp", "uci2wb debug -s ./engine", "-scp", "fairy-stockfish"]
    command += [
        "-tc",
        "5",
        "-inc",
        "1",
        "-depth",
        "3",
        "-sgf",
        "game.pgn",
        "-debug",
        "-animateMoving",
        "false",
    ]
    command += ["-popupExitMessage", "false", "-saveSettingsOnExit", "false"]
    command += ["-adjudicateDrawMoves", "150"]
    # Or XBoard sends `black` and `white`, which the adapter itself answers with an error.
    command += ["-firstFeatures", "colors=0", "-secondFeatures", "colors=0"]
    variables = os.environ | {"PATH": path, "HOME": str(tmp_path)}
    traffic = traffic_of(command, tmp_path, variables)
    # Fairy-Stockfish answers some of XBoard's own commands with an error.
    assert re.findall(r"(?im)^(?!\d+ <second).*(?:error|illegal|forfeit).*", traffic) == []
    assert traffic.count("bestmove") > 10
    assert re.search(r'\[Result "(1-0|0-1|1/2-1/2)"\]', (tmp_path / "game.pgn").read_text())
