"""Has shogiarena, an outside client and referee, play this engine against another USI engine.

    python benchmarks/outside_match.py --opponent fairy-stockfish --games 10 --byoyomi 1000

Exits 1 if this engine was at fault in a game, or if fewer games were played than asked.

shogiarena credits an increment after the move and sends its clock less one increment, so a move
may take btime + binc. Its grace on time, 500 ms by default, is 0 for this engine.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rsshogi.core import Board, Move

from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.tools.launcher import write_launcher

OURS, THEIRS = "dlshogi-py", "opponent"
COLOURS = ("black", "white")
HANDSHAKE_SECONDS = 60
RANDOM_PLIES = 12
# By the start of `id name`. GPS Shogi would otherwise use its book and every core.
OPPONENT_DEFAULTS = {
    "gpsshogi": {"Thread": "1", "BookDepth": "0"},
    "Fairy-Stockfish": {"UCI_Variant": "shogi"},
}
ANSWERS = {"usi": "usiok", "isready": "readyok", "go": "bestmove", "stop": "bestmove"}

# shogiarena makes an engine ponder unless it declares USI_Ponder and has it off, so this declares
# the option for it. The engine keeps the process id, so that its death is seen and it can be ended.
DECLARE_PONDER = """
import os, sys
source, sink = os.pipe()
if os.fork():
    os.dup2(sink, 1)
    os.execv(sys.argv[1], sys.argv[1:])
os.close(sink)
os.close(0)
for line in os.fdopen(source, "rb"):
    if line.strip() == b"usiok":
        line = b"option name USI_Ponder type check default false\\n" + line
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
"""


class SetupError(Exception):
    pass


@dataclass(frozen=True)
class Clock:
    """In milliseconds, under shogiarena's names."""

    time_ms: int = 0
    increment_ms: int = 0
    byoyomi_ms: int = 0

    def spare(self, spent: list[int]) -> list[int]:
        """How long before its flag each of one side's moves came."""
        left, spare = self.time_ms, []
        for duration in spent:
            spare.append(left + self.byoyomi_ms - duration)
            left = max(left - duration, 0) + self.increment_ms
        return spare


@dataclass
class Game:
    name: str
    colour: str  # ours
    result: str = "void"  # for us: win, draw, loss, or void if the referee gave no verdict
    ending: str = "broken off"
    fault: str | None = None  # OURS or THEIRS
    detail: str = ""
    least_spare_ms: int | None = None
    start: str = ""
    moves: tuple[str, ...] = ()


@dataclass(frozen=True)
class Transcript:
    """What the referee and one engine said in one game."""

    engine: str
    lines: list[tuple[str, list[str]]]  # "out" to the engine or "in" from it, and the words

    @classmethod
    def read(cls, path: Path) -> "Transcript":
        text = path.read_text(encoding="utf-8", errors="replace")
        lines = re.findall(r"^\d+ms (in|out) \S+ (\S.*)$", text, re.MULTILINE)
        engine = OURS if f"# engine: {OURS}\n" in text else THEIRS
        return cls(engine, [(way, line.split()) for way, line in lines])

    def unanswered(self) -> str | None:
        waiting = None
        for way, words in self.lines:
            if way == "out" and words[0] in ANSWERS and words[:2] != ["go", "ponder"]:
                waiting = words[0]
            elif way == "out" and words[0] == "ponderhit":
                waiting = "go"
            elif waiting and way == "in" and words[0] == ANSWERS[waiting]:
                waiting = None
        return waiting

    def answer(self, moves: tuple[str, ...]) -> tuple[str | None, bool]:
        """The bestmove for the position after `moves`, and whether the referee had to stop it."""
        asked, stopped, move = False, False, None
        for way, words in self.lines:
            if way == "out" and words[0] == "position":
                sent = words[words.index("moves") + 1 :] if "moves" in words else []
                asked, stopped, move = tuple(sent) == moves, False, None
            elif asked and move is None and way == "out" and words[0] == "stop":
                stopped = True
            elif asked and move is None and way == "in" and words[0] == "bestmove":
                move = " ".join(words[1:2])
        return move, stopped


def find_engine(name: str) -> Path:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/games"])
    found = shutil.which(name, path=path)
    if found is None:
        raise SetupError(f"{name} is not a program here, on PATH or in /usr/games")
    return Path(found).absolute()


def introduce(engine: Path) -> tuple[str, set[str]]:
    """The engine's name and those of its options."""
    try:
        said = subprocess.run(
            [engine],
            input=b"usi\nquit\n",
            capture_output=True,
            cwd=engine.parent,
            timeout=HANDSHAKE_SECONDS,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{engine} does not answer usi: {error}") from error
    if "usiok" not in said.split():
        raise SetupError(f"{engine} does not answer usi with usiok")
    name = re.search(r"^id name (.+)", said, re.MULTILINE)
    options = re.findall(r"^option name (.+?) type ", said, re.MULTILINE)
    return name[1].strip() if name else engine.name, set(options)


def check_options(engine: str, given: dict[str, str], declared: set[str]) -> None:
    # shogiarena would wait in silence for the option to be declared.
    if unknown := sorted(given.keys() - declared):
        raise SetupError(f"{engine} has no option {', '.join(unknown)}")


def with_ponder_option(engine: Path, script: Path) -> Path:
    if os.name == "nt":
        print(f"{engine} has no USI_Ponder, so shogiarena will let it ponder", file=sys.stderr)
        return engine
    command = shlex.join([sys.executable, "-I", "-c", DECLARE_PONDER, str(engine)])
    script.write_bytes(os.fsencode(f"#!/bin/sh\nexec {command}\n"))
    script.chmod(0o755)
    return script


def write_yaml(path: Path, content: dict[str, Any]) -> Path:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")
    return path


def configure(args: argparse.Namespace, folder: Path) -> tuple[Path, str]:
    """Writes shogiarena's files; returns the tournament's, and the opponent's name."""
    ponder = {"USI_Ponder": "true" if args.ponder else "false"}
    ours = {**ponder, "Draw_Ply": str(args.max_moves)}
    positions: dict[str, str] = {"flip_policy": "pair_both"}
    if args.openings:
        if not args.openings.is_file():
            raise SetupError(f"there is no file {args.openings}")
        count = sum(bool(line.strip()) for line in args.openings.read_bytes().splitlines())
        positions |= {"type": "file", "source": str(args.openings.absolute())}
        if 2 * count >= args.games:
            positions["selection_policy"] = "without_replacement"
    else:
        ours["Random_Ply"] = str(RANDOM_PLIES)
    ours |= dict(args.option)
    check_options(OURS, ours, {option.name for option in OPTIONS})
    if args.engine:
        engine = find_engine(args.engine)
    else:
        engine = write_launcher(folder / "engine", None, None)

    opponent = find_engine(args.opponent)
    home = opponent.parent
    name, declared = introduce(opponent)
    theirs = dict(ponder)
    for prefix, defaults in OPPONENT_DEFAULTS.items():
        if name.startswith(prefix):
            theirs |= {key: value for key, value in defaults.items() if key in declared}
    theirs |= dict(args.opponent_option)
    check_options(name, theirs, declared | {"USI_Ponder"})
    if "USI_Ponder" not in declared:
        opponent = with_ponder_option(opponent, folder / "opponent")
        if os.name == "nt":
            del theirs["USI_Ponder"]

    their_clock = args.clock
    if name.startswith("gpsshogi") and args.clock.increment_ms:  # it aborts on `go ... binc`
        their_clock = Clock(args.clock.time_ms, byoyomi_ms=args.clock.increment_ms)
        print("GPS Shogi knows no increment, so it gets that time as byoyomi", file=sys.stderr)
    engines = []
    for label, program, directory, options, clock, grace in (
        (OURS, engine, Path.cwd(), ours, args.clock, 0),
        (THEIRS, opponent, home, theirs, their_clock, args.opponent_grace),
    ):
        description = {
            "name": label,
            "engine_path": str(program),
            "working_directory": str(directory),
            "options": options,
        }
        engines.append(
            {
                "name": label,
                "engine_path": str(write_yaml(folder / f"{label}.yaml", description)),
                "time_control": {**asdict(clock), "expiry_margin_ms": grace},
            }
        )
    tournament = {
        "experiment_name": "outside-match",
        "engines": engines,
        "tournament": {"games_per_pair": args.games, "num_parallel": 1, "seed": args.seed},
        "rules": {
            "time_control": {**asdict(args.clock), "expiry_margin_ms": 0},
            "initial_positions": positions,
            # Syncing waits for an option that most opponents lack.
            "adjudication": {"max_plies": args.max_moves, "sync_max_plies_with_engine": False},
            "repetition_occurrences_to_draw": 4,  # shogiarena's default is 2
        },
        "system": {"engine_handshake_timeout": HANDSHAKE_SECONDS},
        "dashboard": {"enabled": False},
        "logging": {"usi_transcript": True},
    }
    return write_yaml(folder / "tournament.yaml", tournament), name


def referee(tournament: Path) -> int:
    folder = tournament.parent
    start = "import sys; from shogiarena.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", start, "run", "tournament", str(tournament)]
    with (folder / "referee.log").open("wb") as log:
        return subprocess.run(
            [*command, "--run-dir", str(folder / "run")],
            cwd=folder,  # it leaves files in its working directory
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ).returncode


def judge(game: Game, verdict: str, spent: list[int], clock: Clock, run: Path) -> None:
    """Works out the ending: shogiarena records an illegal move or a crash as a plain loss."""
    board = Board()
    board.set_sfen(game.start)
    first = "black" if board.turn.is_black() else "white"
    for move in game.moves:
        board.apply_move(Move.from_usi(move))
    to_move = "black" if board.turn.is_black() else "white"
    spare = clock.spare(spent[first != game.colour :: 2])
    game.least_spare_ms = min(spare, default=None)

    if verdict.startswith("DRAW"):
        game.result = "draw"
        game.ending = "repetition" if verdict == "DRAW_BY_REPETITION" else "move limit"
        return
    winner = verdict.partition("_")[0].lower()
    if winner not in COLOURS:
        game.detail = f"the referee recorded {verdict}"
        return
    game.result = "win" if winner == game.colour else "loss"
    mover = OURS if to_move == game.colour else THEIRS
    loser = THEIRS if game.result == "win" else OURS
    talk = Transcript.read(run / "transcripts" / f"game-{game.name}-{to_move}.log")
    answer, stopped = talk.answer(game.moves)

    if verdict.endswith("TIMEOUT"):
        # A late move is put on the board, so the loser is still to move only if none came.
        game.ending, game.fault = "hang" if loser == mover else "time", loser
        if loser == mover and answer is not None and not stopped:  # the referee could not read it
            game.ending, game.detail = "illegal move", answer
    elif board.is_mated():
        game.ending = "checkmate"
        if game.result == "win" and spare and spare[-1] < 0:  # the referee does not time this one
            game.result, game.ending, game.fault = "loss", "time", OURS
            game.detail = "the mating move was late"
    elif board.is_repetition(3):
        game.ending, game.fault = "perpetual check", loser
    elif loser != mover and answer != "win":
        game.ending = "entering king"
    elif answer == "win":
        # The referee declares for an engine as soon as it may, yet believes any claim.
        game.result = "loss" if mover == OURS else "win"
        game.ending, game.fault = "false declaration", mover
    elif answer is None:
        game.ending, game.fault = "crash", loser
    elif answer != "resign":
        game.ending, game.fault, game.detail = "illegal move", loser, answer
    elif stopped:
        game.ending, game.fault, game.detail = "time", loser, "resigned only when stopped"
    else:
        game.ending = "resignation"


def read_games(run: Path, clock: Clock) -> list[Game]:
    games = {}
    for path in sorted(run.glob("transcripts/game-*.log")):
        name, _, colour = path.stem.removeprefix("game-").rpartition("-")
        if Transcript.read(path).engine == OURS:
            games[name] = Game(name, colour)
    if games and (run / "game.db").exists():
        with closing(sqlite3.connect(run / "game.db")) as database:
            records = "SELECT id, game_name, game_result, initial_position_sfen FROM game"
            for key, name, verdict, start in database.execute(records).fetchall():
                rows = database.execute(
                    "SELECT next_move, wall_time_ms FROM game_move WHERE game_id = ? ORDER BY ply",
                    [key],
                ).fetchall()
                played = [(Move(move), ms or 0) for move, ms in rows if move]
                played = [(move, ms) for move, ms in played if move.is_normal()]
                if game := games.get(name):
                    game.start, game.moves = start, tuple(move.to_usi() for move, _ in played)
                    judge(game, verdict, [ms for _, ms in played], clock, run)
    for game in games.values():
        if game.result == "void":
            talks = map(Transcript.read, run.glob(f"transcripts/game-{game.name}-*.log"))
            silent = [(talk.engine, asked) for talk in talks if (asked := talk.unanswered())]
            if len(silent) == 1:  # with two, either may have been cut short by the other's failure
                game.ending, game.fault = "crash or hang", silent[0][0]
                game.detail = f"no answer to {silent[0][1]}"
    return list(games.values())


def summarise(games: list[Game], asked: int, opponent: str) -> dict[str, Any]:
    fair = Counter(game.result for game in games if game.fault is None)
    faults = Counter(game.fault for game in games)
    played = [game for game in games if game.result != "void"]
    spare = [game.least_spare_ms for game in games if game.least_spare_ms is not None]
    return {
        "opponent": opponent,
        "asked": asked,
        "played": len(played),
        "distinct": len({(game.start, game.moves) for game in played}),
        "wins": fair["win"],
        "draws": fair["draw"],
        "losses": fair["loss"],
        "our_faults": faults[OURS],
        "opponent_faults": faults[THEIRS],
        "least_spare_ms": min(spare, default=None),
        "games": [asdict(game) for game in games],
    }


def show(games: list[Game], summary: dict[str, Any]) -> None:
    print(f"{OURS} against {summary['opponent']}")
    for number, game in enumerate(games, 1):
        detail = f" ({game.detail})" if game.detail else ""
        fault = f", fault of {game.fault}" if game.fault else ""
        print(
            f"{number:3}  {game.colour}  {game.result:4}  {len(game.moves):3} moves  "
            f"{game.ending}{detail}{fault}"
        )
    print("Played {played} of {asked} games, {distinct} distinct".format_map(summary))
    print("Over the board: {wins} wins, {draws} draws, {losses} losses".format_map(summary))
    print("Forfeits: {our_faults} ours, {opponent_faults} the opponent's".format_map(summary))
    if summary["least_spare_ms"] is not None:
        print(f"Our least time to spare on a move: {summary['least_spare_ms']} ms")


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def byoyomi(text: str) -> Clock:
    return Clock(byoyomi_ms=positive(text))


def fischer(text: str) -> Clock:
    parts = re.fullmatch(r"(\d*\.?\d+)(?:\+(\d*\.?\d+))?", text)
    if parts is None or float(parts[1]) < 0.001:
        raise argparse.ArgumentTypeError(f"{text!r} is not SECONDS+INCREMENT with SECONDS above 0")
    return Clock(round(1000 * float(parts[1])), round(1000 * float(parts[2] or 0)))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--opponent", required=True, help="a path, or a name on PATH or in /usr/games")
    for flag, whose in (("--opponent-option", "the opponent"), ("--option", "this engine")):
        add(
            flag,
            type=setting,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help=f"a USI option of {whose}; may be repeated",
        )
    add("--engine", metavar="PATH", help="a program to play in this engine's place")
    add("--games", type=positive, default=2, metavar="N", help="default: 2")
    clock = parser.add_mutually_exclusive_group().add_argument
    clock("--byoyomi", dest="clock", type=byoyomi, metavar="MS", help="default: 1000")
    clock("--tc", dest="clock", type=fischer, metavar="SECONDS+INCREMENT")
    parser.set_defaults(clock=Clock(byoyomi_ms=1000))
    add(
        "--opponent-grace",
        type=natural,
        default=2000,
        metavar="MS",
        help="how late the opponent may move (default: 2000, as gpsusi takes a second at least)",
    )
    add(
        "--ponder",
        action="store_true",
        help="let both engines ponder",
    )
    add("--max-moves", type=positive, default=320, help="a draw at this move number (default: 320)")
    add(
        "--openings",
        type=Path,
        metavar="FILE",
        help=f"USI positions, each played with both colours (default: Random_Ply={RANDOM_PLIES})",
    )
    add("--seed", type=int, default=0, help="picks the openings; Random_Ply is not seeded")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="for shogiarena's files (default: a temporary folder, kept if anything goes wrong)",
    )
    add("--json", action="store_true", help="print the summary as JSON")
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    folder = (args.output or Path(tempfile.mkdtemp(prefix="outside-match-"))).absolute()
    try:
        if (folder / "run").exists():  # shogiarena would resume it and report the old games
            raise SetupError(f"{folder} already holds a match")
        folder.mkdir(parents=True, exist_ok=True)
        tournament, opponent = configure(args, folder)
    except (SetupError, OSError) as error:
        if args.output is None:
            shutil.rmtree(folder)
        parser.error(str(error))

    status = referee(tournament)
    games = read_games(folder / "run", args.clock)
    summary = summarise(games, args.games, opponent)
    if args.json:
        print(json.dumps(summary))
    else:
        show(games, summary)
    broken = status != 0 or summary["played"] < args.games
    if broken:
        log = (folder / "referee.log").read_text(encoding="utf-8", errors="replace")
        print(f"shogiarena exited {status}:", *log.splitlines()[-5:], sep="\n", file=sys.stderr)
    if args.output or broken or any(game.fault for game in games):
        print(f"The log and transcripts are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return int(broken or summary["our_faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
