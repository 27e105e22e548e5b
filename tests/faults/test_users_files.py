"""Nothing of the user's is lost."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import command, refusal, result
from support.games import hcpe3_game, random_game
from support.models import make_network, save

from dlshogi_py import Board, Samples, bundled, read_games

TINY = "--network resnet1x16_fcl4 --batch-size 8 --samples 16 --device cpu"
BOOK = "book --nodes 20 --option USI_Hash=8 -o book.db"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def save_game(name, seed=0, plies=4):
    Path("game.hcpe3").write_bytes(hcpe3_game(random_game(seed, plies)))
    result(f"convert game.hcpe3 -o {name}")


def test_train_replaces_no_input_and_no_strangers_file():
    save_game("data.hcpe3", 0, 30)
    save_game("test.hcpe3", 1, 30)
    train = f"train --data data.hcpe3 --test-data test.hcpe3 {TINY} -o d"
    result(train)
    Path("d/last.pt").unlink()
    best = Path("d/best.pt").read_bytes()
    for flags in ("--init d/best.pt", "--teacher d/best.pt"):
        assert "is the input" in refusal(f"{train} {flags}")
    assert "is there already" in refusal(train) and Path("d/best.pt").read_bytes() == best


@pytest.mark.slow
def test_a_book_keeps_its_users_edits():
    result(f"{BOOK} --positions 5")
    lines = Path("book.db").read_text().splitlines()
    at = lines.index(f"sfen {Board().sfen()}") + 1
    move, reply, *_ = lines[at].split()
    edited = [f"{move} {reply} 777 40 12345", "# 自分の研究"]
    lines[at : at + 1] = [" ".join(edited)]
    Path("book.db").write_text("\r\n".join([lines[0], "// mine", *lines[1:]]), "cp932", newline="")
    for positions in (10, 15):
        assert result(f"{BOOK} --positions {positions}")["added"] == 5
        assert {*edited, "// mine"} <= set(Path("book.db").read_text("utf-8").splitlines())


@pytest.mark.slow
def test_a_book_goes_on_only_with_its_own_search():
    result(f"{BOOK} --positions 2")
    save(make_network(), Path("m.onnx"))
    for flags in ("--nodes 30", "--model m.onnx --precision fp32", "--option C_init=10"):
        assert "other settings" in refusal(f"{BOOK} --positions 4 {flags}")
    assert result(f"{BOOK} --positions 4 --nodes 30 --mix")["added"] == 2


def test_a_books_perpetual_check_is_a_loss():
    board, lines = Board("8k/9/9/9/9/9/9/9/K6R1 b - 1"), ["#YANEURAOU-DB2016 1.00"]
    for ply, move in enumerate(["2i1i", "1a2a", "1i2i", "2a1a"]):
        lines += [f"sfen {board.sfen()}", f"{move} none {900 * (-1) ** ply} 32 1"]
        lines += ["9i8i none 100 32 1"] * (ply == 0)
        board.push(move)
    Path("book.db").write_text("\n".join(lines))
    result(f"{BOOK} --positions 5")
    assert "2i1i none -30000 32 1" in Path("book.db").read_text()


@pytest.mark.slow
def test_an_int8_files_ini_follows_its_sources():
    save(make_network(), Path("m.onnx"))
    source, copy = Path("m.onnx.ini"), Path("x.onnx.ini")

    def calibrated(ini):
        source.write_text(ini) if ini else source.unlink()
        result("calibrate m.onnx --positions 8 -o x.onnx")
        return copy.read_text() if copy.exists() else None

    for ini in ("C_init=1", "C_init=2", None, "C_init=3"):
        assert calibrated(ini) == ini
    copy.write_text("C_init=99")
    assert (calibrated("C_init=3"), calibrated("C_init=4")) == ("C_init=99", "C_init=4")
    assert [path.read_text() for path in Path().glob("*.bak")] == ["C_init=99"]


@pytest.mark.slow
def test_an_edited_result_of_tuning_stays(scripted):
    tune = f"tune --engine {scripted('plain')} --parameter Depth=1:10"
    tune += " --nodes 1 --games 2 --openings start.txt -o t"
    result(tune)
    Path("t/tuned.ini").write_text("Depth=9")
    result(tune)
    assert Path("t/tuned.ini").read_text() == "Depth=9"


@pytest.mark.slow
def test_a_review_replaces_only_itself():
    def review(source):
        found = result(f"analyze {source} --nodes 2 -o out")
        return Path(found.get("games", [found])[0]["output"])

    Path("out").mkdir()
    Path("out/1.analysis.png").write_text("a photograph")
    for seed, name in enumerate("ab"):
        save_game(f"{name}/1.kifu", seed)
    first = review("a")
    assert review("a/1.kifu") == first != (second := review("b"))
    first.write_bytes(edited := first.read_bytes() + b"*my note\n")
    assert review("a/1.kifu") == review("a") not in (first, second)
    assert (first.read_bytes(), Path("out/1.analysis.png").read_text()) == (edited, "a photograph")
    assert next(read_games(second)).moves == tuple(random_game(1, 4))


@pytest.mark.slow
def test_a_review_keeps_another_engines_analysis_and_the_bookmark():
    result("analyze analysed-before.kifu --nodes 2 -o once.kifu")
    result("analyze once.kifu --nodes 2 -o twice.kifu")
    result("convert twice.kifu -o copy.kifu")
    theirs = "".join(Path("analysed-before.kifu").read_text("utf-8").splitlines(True)[5:9])
    for name in ("once", "twice", "copy"):
        text = Path(f"{name}.kifu").read_text("utf-8")
        assert theirs in text and "\n&しおり\n   3 " in text
        assert (text.count("*#エンジン=dlshogi-py\n"), text.count("評価値")) == (5, 6)


@pytest.mark.slow
@posix
def test_a_folders_review_goes_on_and_skips_a_name_that_is_too_long():
    for seed, name in enumerate(["a", "b" * 246, "c"]):
        save_game("x.kifu", seed)
        Path("games").mkdir(exist_ok=True)
        Path("x.kifu").rename(f"games/{name}.kifu")
    ran = command("analyze games --nodes 2 -o out --json")
    assert len(json.loads(ran.out)["games"]) == 2 and "longer than 255 bytes" in ran.notes
    written = Path("out/a.analysis.kif").stat().st_mtime_ns
    Path("out/c.analysis.kif").unlink()  # as if the disk had been full
    assert result("analyze games --nodes 2 -o out")["players"] == json.loads(ran.out)["players"]
    assert Path("out/a.analysis.kif").stat().st_mtime_ns == written
    result("analyze games --nodes 3 -o out")
    assert Path("out/a.analysis.kif").stat().st_mtime_ns > written


@pytest.mark.slow
@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_csa_saves_its_whole_game_when_it_is_ended(scripted, name):
    summary = "BEGIN Game_Summary\nGame_ID:g+tanuki\nName+:tanuki\nName-:you\nYour_Turn:+\n"
    summary += "BEGIN Position\nPI\n+\nEND Position\nEND Game_Summary"
    with socket.create_server(("127.0.0.1", 0)) as server:
        flags = (
            f"--host 127.0.0.1 --port {server.getsockname()[1]} --user tanuki --games 0 -o games"
        )
        words = f"-P -m dlshogi_py csa {flags} --json --engine {scripted('plain')}".split()
        process = subprocess.Popen(
            [sys.executable, *words],
            env=os.environ | {"CSA_PASSWORD": "game-600-10,tanuki"},
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(getattr(signal, name), signal.SIG_DFL),
        )
        with process, server.accept()[0] as peer, peer.makefile("rw") as link:
            for answer in (f"LOGIN:tanuki OK\n{summary}", "START:g", "+9796FU,T1\n-9394FU,T1"):
                link.readline()
                print(answer, file=link, flush=True)
            assert link.readline() == "+8786FU\n"
            process.send_signal(getattr(signal, name))
            assert json.loads(process.stdout.read())["unfinished"] == 1
    (game,) = read_games("games")
    assert (game.moves, game.names) == (("9g9f", "9c9d"), ("tanuki", "you"))


def test_a_home_folder_in_an_option_file(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    Path("home").mkdir()
    shutil.copy(bundled.NETWORK, "home/m.onnx")
    Path("home/book.db").write_text(f"sfen {Board().sfen()}\n1g1f none 0 32 1\n")
    Path("o.ini").write_text("OwnBook=true\nBook_File=~/book.db\nDNN_Model=~/m.onnx\n")
    ran = command("analyze --options o.ini --nodes 1")
    assert ran.status == 0 and "error" not in ran.notes
    assert str(tmp_path / "home/m.onnx") in ran.out


def test_the_cache_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("DLSHOGI_PY_CACHE_GB", "0.000025")
    names = ["notes.txt", f"{'a' * 32}.int8", f"sent/{'b' * 32}/m.onnx", f"{'c' * 32}.engine"]
    for age, name in enumerate(names):
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(15_000))
        os.utime(cache / name, (age, age))
    save_game("g.hcpe3")
    assert len(Samples("g.hcpe3")) == 4 and len(list(cache.glob("samples/*.samples"))) == 1
    assert [name for name in names if (cache / name).exists()] == [names[0], names[3]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tournament", "tune"])
def test_a_runs_folder_is_data(scripted, name):
    more = "--parameter Depth=1:10" if name == "tune" else f"--engine {scripted('plain')}"
    flags = "--games 2 --nodes 1 --openings start.txt --log -o run"
    result(f"{name} --engine {scripted('plain')} {more} {flags}")
    assert result("evaluate --data run")["positions"] == 10
