"""A fake USI engine. It plays at random, or follows the options that tell it how to misbehave."""

import os
import random
import subprocess
import sys
import time

from dlshogi_py import Board

options = {
    "Script": "",
    "Vice": "",
    "ViceAt": "0",
    "Delay": "0",
    "Score": "0",
    "Log": "",
    "Seed": "",
}
options |= {"Threads": "", "USI_Ponder": "", "MaxMovesToDraw": "", "Child": "", "MultiPV": ""}
options |= {"EvalDir": "", "BookFile": "", "USI_Hash": ""}


def log(text):
    if options["Log"]:
        with open(options["Log"], "a") as stream:  # noqa: PTH123
            stream.write(f"{os.getpid()} {text}\n")


def choose(board):
    script, ply = options["Script"].split(), len(board.moves)
    if ply < len(script):
        return script[ply]
    return random.Random(board.usi() + options["Seed"]).choice(board.legal_moves() or ["resign"])


def answer(board):
    vice = options["Vice"] if len(board.moves) >= int(options["ViceAt"]) else ""
    if vice == "crash":
        os._exit(3)
    if vice == "stall":
        time.sleep(3600)
    while vice in ("flood", "long_line"):
        print("info depth 1 " * 300, end="\n" * (vice == "flood"))
    if vice == "only_on_stop":
        sys.stdin.readline()
    time.sleep(float(options["Delay"]))
    print(f"info nodes 7 score cp {options['Score']}\ninfo multipv 2 score cp -9999")
    if vice == "error":
        return print("info string error: the GPU has gone\nbestmove resign")
    if vice.startswith("say"):
        return print("bestmove", vice[4:])
    move, after = choose(board), board.copy()
    if options["MultiPV"] == "2":
        other = next((x for x in board.legal_moves() if x != move), move)
        print(f"info multipv 1 score cp {options['Score']} pv {move}")
        print(f"info multipv 2 score cp {int(options['Score']) - 100} pv {other}")
    if move in board.legal_moves():
        after.push(move)
    print(f"bestmove {move} ponder {choose(after)}")
    return None


board, pondering = Board(), False
for line in sys.stdin:
    command, _, rest = line.strip().partition(" ")
    log(line.strip())
    if command == "usi":
        name = sys.argv[1] if sys.argv[1:] else "scripted"
        print(f"id name {name}", *(f"option name {n} type string" for n in options), sep="\n")
        print("usiok")
    elif command == "setoption":
        name, _, value = rest.removeprefix("name ").partition(" value")
        options[name] = value.strip()
    elif command == "isready":
        if options["Vice"] == "unready":
            sys.exit(3)
        if options["Child"]:
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            log(f"child {subprocess.Popen(['sleep', '3600'], **quiet).pid}")
        if hasattr(os, "sched_getaffinity"):
            log(f"cores {sorted(os.sched_getaffinity(0))} threads {options['Threads']}")
        print("readyok")
    elif command == "position":
        board = Board.from_usi(rest)
    elif command == "go" and "ponder" in rest:
        pondering = True
    elif command == "go" or (pondering and command in ("stop", "ponderhit")):
        pondering = False
        answer(board)
    elif command == "quit":
        break
    sys.stdout.flush()
