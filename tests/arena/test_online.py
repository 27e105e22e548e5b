"""`csa` against a mock server on loopback, mostly with a fake engine."""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from dlshogi_py.arena.online import link, session
from dlshogi_py.arena.online.clocks import Clocks, TimeControl
from dlshogi_py.cli.main import run
from dlshogi_py.engine.tools.review import read_game

SCRIPT = Path(__file__).parents[1] / "support/scripted_engine.py"
PASSWORD = "game-600-10,s3cret"
TIME = "BEGIN Time\nTime_Unit:1sec\nTotal_Time:600\nByoyomi:10\nEND Time"
OPENING = "7g7f 3c3d 8h2b+ 3a2b"


class Peer:
    """The server's end of one connection."""

    def __init__(self, connection):
        self.connection, self.heard = connection, []
        self._stream = connection.makefile("rb")

    def say(self, *lines):
        self.connection.sendall("".join(f"{line}\n" for line in lines).encode())

    def hear(self):
        self.heard.append(self._stream.readline().decode().rstrip("\n"))
        return self.heard[-1]

    def rest(self):
        return self._stream.read().decode().split()

    def log_in(self):
        assert self.hear() == f"LOGIN me {PASSWORD}"
        self.say("LOGIN:me OK")

    def offer(self, turn="+", time=TIME, position="PI\n+", more="Declaration:Jishogi 1.1"):
        self.say(
            *("BEGIN Game_Summary", "Game_ID:../g 1", "Name+:me", "Name-:../you", more),
            *(f"Your_Turn:{turn}", "To_Move:+", time, "BEGIN Position", position, "END Position"),
            "END Game_Summary",
        )

    def start(self, **summary):
        self.log_in()
        self.offer(**summary)
        assert self.hear() == "AGREE ../g 1"
        self.say("START:g")

    def echo(self, seconds=1):
        self.say(f"{self.hear().partition(',')[0]},T{seconds}")

    def end(self, *lines):
        self.say(*lines)
        assert self.hear() == "LOGOUT"
        self.say("LOGOUT:completed")


@pytest.fixture
def play(tmp_path, monkeypatch, capsys):
    """Each of `visits` serves one connection. Returns the JSON, or the error."""
    monkeypatch.setenv("CSA_PASSWORD", PASSWORD)
    monkeypatch.setattr(session, "FIRST_PAUSE_SECONDS", 0.01)

    def against(*visits, flags="", ours=False, **options):
        options = {"Script": OPENING, "Log": tmp_path / "usi.txt"} | options
        spec = f"cmd={sys.executable} arg={SCRIPT} "
        spec += " ".join(f"option.{name}={value}" for name, value in options.items())
        failures = []

        def serve():
            try:
                for visit in visits:
                    with server.accept()[0] as connection, suppress(ConnectionError):
                        connection.settimeout(30)
                        visit(Peer(connection))
            except Exception as error:
                failures.append(error)

        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(60)
            (thread := threading.Thread(target=serve)).start()
            words = ["csa", "--host", "127.0.0.1", "--port", str(server.getsockname()[1])]
            words += ["--user", "me", "--engine", "option.USI_Hash=32" if ours else spec]
            code = run([*words, "--log", *flags.split(), "-o", str(tmp_path / "out"), "--json"])
            thread.join()
        out, against.notes = capsys.readouterr()
        for error in failures:
            raise error
        written = "".join(path.read_text("utf-8") for path in tmp_path.glob("out/*"))
        assert "s3cret" not in out + against.notes + written
        return json.loads(out) if code == 0 else against.notes.splitlines()[-1]

    return against


def told(tmp_path, prefix):
    lines = [x.partition(" ")[2] for x in (tmp_path / "usi.txt").read_text().splitlines()]
    return [line for line in lines if line.startswith(prefix)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "result", "ending", "stored"),
    [
        ("%TORYO,T3 #RESIGN #WIN", "win", "resignation", 1),
        ("%TORYO #RESIGN #WIN", "win", "resignation", 1),
        ("%KACHI,T1 #JISHOGI #LOSE", "loss", "declaration", 2),
        ("#TIME_UP #WIN", "win", "time", 1),
        ("#ILLEGAL_MOVE #WIN", "win", "foul", 1),
        ("-5155OU,T1 #ILLEGAL_MOVE #WIN", "win", "foul", 1),
        ("#ILLEGAL_ACTION #LOSE", "loss", "foul", 2),
        ("-3334FU,T1 #SENNICHITE #DRAW", "draw", "repetition", 0),
        ("-3334FU,T1 #OUTE_SENNICHITE #WIN", "win", "perpetual_check", 1),
        ("-3334FU,T1 #MAX_MOVES #CENSORED", "draw", "move_limit", 0),
        ("-3334FU,T1 #MAX_MOVES #DRAW", "draw", "move_limit", 0),
        ("#CHUDAN", None, "unfinished", 0),
    ],
)
def test_each_ending(play, tmp_path, lines, result, ending, stored):
    def visit(peer):
        peer.start()
        peer.echo()
        peer.end(*lines.split())  # which hears no move, even after the opponent's

    (game,) = play(visit)["records"]
    assert (game["result"], game["ending"]) == (result, ending)
    record = read_game(path := Path(game["file"]), None)
    assert (record.result, record.ending, record.names) == (stored, ending, ("me", "../you"))
    assert path.parent == tmp_path / "out"


@pytest.mark.parametrize(
    ("vice", "word"), [("resign", "%TORYO"), ("win", "%KACHI"), ("1a1a", "%TORYO")]
)
def test_resigning_and_declaring(play, vice, word):
    def visit(peer):
        peer.start()
        assert peer.hear() == word
        peer.end(word, "#RESIGN", "#LOSE")

    assert play(visit, Vice=f"say_{vice}")["losses"] == 1


def test_an_ending_that_arrives_during_a_search(play, tmp_path):
    def visit(peer):
        peer.start()
        while not told(tmp_path, "go"):
            time.sleep(0.01)
        peer.end("#ILLEGAL_ACTION", "#WIN")

    assert play(visit, Vice="only_on_stop")["wins"] == 1
    assert told(tmp_path, "gameover") == ["gameover win"]


@pytest.mark.slow
def test_an_engine_that_overruns_is_stopped_and_one_that_crashes_is_restarted(play):
    def visit(peer):
        peer.start(time="BEGIN Time\nTime_Unit:1msec\nByoyomi:400\nEND Time")
        peer.end("#TIME_UP", "#LOSE") if peer.hear() == expected else pytest.fail(peer.heard[-1])

    expected = "+7776FU"
    play(visit, Vice="only_on_stop")
    expected = "%TORYO"
    play(visit, Vice="crash")
    assert play.notes.count("is started again") == 3


def test_a_set_position_with_its_times_and_limits_and_pondering(play, tmp_path):
    def visit(peer):
        time = "BEGIN Time\nTime_Unit:1sec\nTotal_Time:600\nIncrement:2\nEND Time"
        position = "PI\n+\n+7776FU,T422\n-3334FU,T0"
        peer.start(time=time, position=position, more="Max_Moves:512")
        peer.echo(10)
        assert peer.heard[-1] == "+8822UM,'* 31"
        peer.say("", "'a comment", "-3122GI,T5")
        peer.echo(0)
        peer.say("-1314FU,T0")
        peer.echo(0)
        peer.end("%TORYO", "#RESIGN", "#WIN")

    (game,) = play(visit, flags="--comments --margin 1000", Score=31)["records"]
    first, pondering = (
        line.replace("ponder ", "").split()[2::2] for line in told(tmp_path, "go")[:2]
    )
    assert 178_000 < int(first[0]) <= 179_000 and first[1:] == ["602000", "2000", "2000"]
    assert 170_000 < int(pondering[0]) <= 171_000
    assert told(tmp_path, ("ponderhit", "stop"))[:2] == ["ponderhit", "stop"]
    assert told(tmp_path, "setoption name MaxMoves") == ["setoption name MaxMovesToDraw value 512"]
    record = read_game(Path(game["file"]), None)
    assert (record.seconds[:4], record.scores[2]) == ((422, 0, 10, 5), 31)


@pytest.mark.slow
def test_our_engine_as_the_handicap_giver_sends_blacks_score_and_a_line(play):
    def visit(peer):
        time = "BEGIN Time+\nByoyomi:9\nEND Time+\n"
        time += "BEGIN Time-\nTime_Unit:100msec\nByoyomi:6\nEND Time-"
        peer.start(turn="-", time=time, position="PI82HI22KA\n-")
        peer.echo()
        move, score, *line = peer.heard[-1].replace(",'*", "").split()
        assert move[0] == "-" and int(score) > 200 and line[0][0] == "+"
        peer.end("%TORYO", "#RESIGN", "#WIN")

    assert (
        read_game(
            Path(play(visit, ours=True, flags="--comments")["records"][0]["file"]), None
        ).result
        == 2
    )


def test_a_dropped_link_saves_the_game_and_the_pauses_grow(play):
    def dropped(peer):
        peer.start()
        peer.echo()
        peer.connection.sendall(b"-3334FU,T1")

    def refused(peer):
        peer.hear()
        peer.say("LOGIN:incorrect")

    def rejected(peer):
        peer.log_in()
        peer.offer()
        peer.hear()
        peer.say("REJECT:g by you")

    def whole(peer):
        peer.start(turn="-")
        peer.end("%TORYO", "#RESIGN", "#WIN")

    result = play(dropped, refused, rejected, whole, flags="--games 2")
    assert [(x["result"], x["moves"]) for x in result["records"]] == [(None, 1), ("win", 0)]
    pauses = [x.split()[-2] for x in play.notes.splitlines() if "again in" in x]
    assert pauses == ["0.01", "0.02", "0.04"]


@pytest.mark.slow
def test_it_keeps_the_link_alive(play, monkeypatch):
    monkeypatch.setattr(link, "KEEP_ALIVE_SECONDS", 0.05)

    def visit(peer):
        peer.log_in()
        assert [peer.hear(), peer.hear()] == ["", ""]
        peer.rest()

    assert "offered no game in 0.5 s" in play(visit, flags="--wait 0.5")


def forever(peer, text):
    while True:
        peer.connection.sendall(text.encode() * 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (lambda p: (p.hear(), p.say("LOGIN:incorrect")), "refused the login"),
        (lambda p: p.say(p.hear()), "sent 'LOGIN me ***' in place of an answer to LOGIN"),
        (lambda p: None, "silent for 0.5 s, and owes an answer to LOGIN"),
        (lambda p: forever(p, "x"), "a line of over 16 KB"),
        (lambda p: (p.log_in(), forever(p, "\n")), "without end"),
        (lambda p: (p.log_in(), p.say("BEGIN Game_Summary"), forever(p, "a:b\n")), "has no end"),
        (lambda p: (p.log_in(), p.offer(turn="?")), "malformed: Your_Turn"),
        (lambda p: (p.log_in(), p.offer(position="PI\n+\n+5155OU")), "+5155OU is illegal"),
        (lambda p: (p.log_in(), p.offer(position="P1-KY")), "malformed"),
        (lambda p: (p.log_in(), p.offer(more=f"Max_Moves:{PASSWORD}")), "Max_Moves is '***'"),
        (lambda p: (p.log_in(), p.offer(time="BEGIN Time\nTime_Unit:0sec\nEND Time")), "Time_Unit"),
        (lambda p: (p.start(), p.hear()), "owes the echo of our move"),
        (lambda p: (p.start(), p.hear(), p.say("+2726FU,T1")), "the echo of +7776FU"),
        (lambda p: (p.start(turn="-"), p.say("\x1b[2Jhi")), "sent ' [2Jhi' in place of a legal"),
        (lambda p: (p.start(), forever(p, "#RESIGN\n")), "in place of the game's result"),
    ],
    ids=range(15),
)
def test_a_bad_server_gets_a_clear_error(play, monkeypatch, steps, cause):
    monkeypatch.setattr(link, "ANSWER_SECONDS", 0.5)
    assert cause in play(lambda peer: (steps(peer), peer.rest()))


def test_it_has_no_default_host_or_password(tmp_path, monkeypatch, capsys):
    words = ["csa", "--user", "me", "-o", str(tmp_path)]
    monkeypatch.delenv("CSA_PASSWORD", raising=False)
    assert run(words) == run([*words, "--host", "127.0.0.1"]) == 2
    monkeypatch.setenv("CSA_PASSWORD", "a b")
    assert run([*words, "--host", "127.0.0.1"]) == 2
    first, second, third = capsys.readouterr().err.splitlines()
    assert "--host" in first and "CSA_PASSWORD" in second and "no space" in third


@pytest.mark.parametrize(
    ("control", "expected"),
    [
        (TimeControl(total=60, byoyomi=10), "btime 60000 wtime 60000 byoyomi 9500"),
        (TimeControl(total=60, increment=2), "btime 59500 wtime 60000 binc 2000 winc 2000"),
        (TimeControl(total=0.25, increment=2), "btime 0 wtime 250 binc 1750 winc 2000"),
        (TimeControl(total=600, least=1), "btime 549500 wtime 600000 byoyomi 0"),
        (TimeControl(total=60, delay=3), "btime 60000 wtime 60000 byoyomi 2500"),
        (TimeControl(byoyomi=0.3125), "btime 0 wtime 0 byoyomi 62"),
    ],
)
def test_the_margin_includes_the_slowest_round_trip(control, expected):
    clocks = Clocks((control, control), 0.25)
    clocks.round_trips += [0.25, 0.125]
    assert clocks.go_arguments(0) == expected
