"""A match counts its evidence once, and plays what was asked."""

import dataclasses
import json
import random
import re
import socket
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from support.commands import command, refusal, result
from support.models import make_network, save

from dlshogi_py.arena.standings import GameSummary, Standings
from dlshogi_py.arena.stats import Sprt
from dlshogi_py.jobs.tasks import LocalPool
from dlshogi_py.study.verdict import verdict

LIMITS = "--nodes 1 --openings start.txt"
STUDY = "positions = 32\nnodes = 2\nnode_games = 2\ntime_games = 2\n"
STUDY += "max_moves = 16\nrounds = 1\nseconds = 0.01"


@pytest.mark.slow
def test_a_match_that_only_repeats_itself_stops(fake):
    engines = f"--engine {fake} option.Vice=crash --engine {fake}"
    ran = command(f"match {engines} {LIMITS} --games 60 --sprt -10 0 -o m --json")
    match = json.loads(ran.out)
    assert (match["pentanomial"], match["sprt"]["accepted"]) == ([1, 0, 0, 0, 0], None)
    assert match["games"] == 12 and "only repeat" in ran.notes


@pytest.mark.slow
def test_a_tournament_counts_no_repeat(fake):
    engines = f"--engine {fake} option.Vice=crash --engine {fake}"
    short, long = (result(f"tournament {engines} {LIMITS} --games {n} -o t") for n in (2, 8))
    assert short["ratings"][0]["elo_interval"] == long["ratings"][0]["elo_interval"]


@pytest.mark.slow
@pytest.mark.parametrize("openings", [1, 3, 20])
@pytest.mark.parametrize("ways", [1, 3, 30])
def test_between_equal_engines_the_sprt_keeps_to_its_alpha(openings, ways):
    """Each opening has so many `ways` to go for each colour, and each way a fixed result."""
    accepted, runs = 0, 200
    for seed in range(runs):
        chance, standings, results = random.Random(seed), Standings(Sprt(0, 50)), {}
        for number in range(1, 401):
            game = f"{(number - 1) // 2 % openings} {number % 2} {chance.randrange(ways)}"
            points = results.setdefault(game, chance.choice((0, 2)))
            standings.add(GameSummary(number, points, "resignation", game, (0, 0), (0, 0)))
            if standings.decision:
                break
        accepted += standings.decision == "H1"
    assert accepted <= 0.05 * runs


@pytest.mark.parametrize("option", ["Depth=50", "Depth=2.5", "USI_Ponder=yes", "Style=wild"])
def test_a_value_that_the_engine_does_not_offer_is_refused(scripted, option):
    script, listed = (
        Path("scripted-engine.py"),
        "option name Style type combo default a var a var b",
    )
    script.write_text(script.read_text().replace('say("usiok")', f'say("{listed}", "usiok")'))
    engines = f"--engine {scripted('plain')} option.Style=B --engine {scripted('plain')}"
    assert " must be " in refusal(f"match {engines} option.{option} {LIMITS} --games 2 -o m")


def test_tuning_past_the_offered_range_is_refused(scripted):
    tune = f"tune --engine {scripted('plain')} {LIMITS} --games 2 -o t"
    assert "from 1 to 10" in refusal(f"{tune} --parameter Depth=1:12")


def test_usi_ponder_is_always_sent(scripted, two_cores):
    engines = f"--engine {scripted('quiet-ponder')} " * 2
    result(f"match {engines} {LIMITS} --games 1 --ponder --log -o m")
    assert "> ponderhit" in Path("m/logs/00001.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["match", "tournament"])
def test_a_finished_run_refuses_a_changed_engine(scripted, name):
    save(make_network(), Path("m.onnx"))
    ours = "option.DNN_Model=m.onnx option.Precision=fp32 option.Backend=native option.USI_Hash=8"
    line = (
        f"{name} --engine {scripted('plain')} --engine {ours} {LIMITS} --games 2 --max-moves 4 -o m"
    )
    assert result(line)["games"] == result(line)["games"] == 2
    save(make_network(seed=1), Path("m.onnx"))
    assert "no longer runs the model" in refusal(line)
    with Path("scripted-engine.py").open("a") as script:
        script.write("# version 2\n")
    assert "no longer the same program" in refusal(line)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The command and result of a finished study."""
    folder = tmp_path_factory.mktemp("study")
    save(make_network(), folder / "net.onnx")
    (folder / "r.toml").write_text(STUDY)
    line = f"compare {folder}/net.onnx --backend native --recipe {folder}/r.toml -o {folder}/s"
    return line, result(line)


@pytest.mark.slow
def test_a_studys_page_can_be_published(study, monkeypatch):
    path = Path(study[1]["report"])
    page = path.read_text("utf-8")
    assert date.today().isoformat() in page and str(path.parents[1]) not in page
    (command,) = re.findall(r"<pre>dlshogi-py (compare net.onnx .*) -o study</pre>", page)
    assert "--backend native --nodes 2" in command and "--set max_moves=16" in command
    monkeypatch.chdir(path.parents[1])
    assert result(f"{command} -o s")["settings"] == study[1]["settings"]
    assert "3x3 convolution, 32 to 32 channels" in page and "only rank the layers" in page
    shares = re.findall(r"<td>int8</td><td>([\d.]+)%", page)
    assert sum(map(float, shares)) == pytest.approx(100, abs=1)


@pytest.mark.slow
def test_a_study_goes_on_with_more_games(study):
    assert result(f"{study[0]} --node-games 4")["equal_nodes"]["games"] == 4
    assert "other settings" in refusal(f"{study[0]} --node-games 6 --nodes 3")
    assert "node_games may only be raised" in refusal(f"{study[0]} --node-games 2")


@pytest.mark.slow
def test_advice_is_for_a_stated_precision_whatever_the_noise(study):
    def advice(elo):
        match = {
            "pentanomial": [12, 0, 26, 0, 12],
            "games": 100,
            "elo": elo,
            "elo_interval": [-99, 99],
        }
        found = study[1] | {"equal_nodes": study[1]["equal_nodes"] | match}
        return re.search(r"--node-games (\d+) for 20 Elo either way", verdict(found))[1]

    assert advice(0) == advice(42) == "1200"


def test_a_study_with_losses_on_time_is_unreliable(study):
    match = {"games": 20, "elo": -150, "elo_interval": [-300, -10], "faults": [{"time": 5}, {}]}
    said = verdict(study[1] | {"equal_time": study[1]["equal_time"] | match})
    assert "unreliable" in said and "-150" not in said


@pytest.mark.slow
def test_a_branch_that_some_batches_never_take():
    layers = result("calibrate routed-experts.onnx --positions 64 -o x.onnx")["layers"]
    assert [x["reason"] for x in layers].count("only some positions reach it") >= 3
    assert result("analyze --model x.onnx --nodes 20")["nodes"] == 20


@pytest.mark.slow
def test_tuning_starts_at_the_engines_default(scripted):
    flags = f"{LIMITS} --games 2 --max-moves 2"
    theirs = result(f"tune --engine {scripted('plain')} --parameter Depth=1:10 {flags} -o a")
    save(make_network(), Path("m.onnx"))
    Path("m.onnx.ini").write_text("C_base=11000")
    ours = "option.DNN_Model=m.onnx option.Precision=fp32 option.Backend=native"
    ranges = "--parameter C_init=100:400 --parameter C_base=10000:90000"
    starts = theirs["start"] | result(f"tune --engine {ours} {ranges} {flags} -o b")["start"]
    assert starts == {"Depth": 4, "C_init": 144, "C_base": 11_000}


@pytest.mark.slow
def test_csa_obeys_the_servers_entering_king_rule(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    monkeypatch.setenv("CSA_PASSWORD", "password")
    server = [sys.executable, "rule-server.py", str(port)]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as process:
        try:  # the engine loads before it connects, which gives the server time to listen
            result(f"csa --host 127.0.0.1 --port {port} --user me -o games")
            assert process.stdout.readline().strip() == "%KACHI"
        finally:
            process.kill()


@pytest.mark.slow
def test_a_worker_in_another_precision_does_not_play(monkeypatch):
    def two_nodes(address, make, *_, **__):
        """A FAKE cluster, whose second node would run the first engine in FP16."""
        pool = LocalPool(make({}))
        first, second = pool.engines[0]
        pool.engines.append((dataclasses.replace(first, precision="fp16"), second))
        return pool

    monkeypatch.setattr("dlshogi_py.arena.match.RayPool", two_nodes)
    line = f"match --engine --engine {LIMITS} --games 2 --max-moves 4 --ray auto -o m"
    assert "runs fp16 on native, and not int8" in refusal(line)


def test_an_option_may_have_a_space_in_its_name(scripted):
    engine = f"--engine {scripted('plain')} 'option.Skill Level=3' name=a b"
    tuned = result(f"tune {engine} --parameter 'Skill Level=0:20' {LIMITS} --games 2 -o t")
    assert (tuned["start"], tuned["engine"]["name"]) == ({"Skill Level": 3}, "a b")
    assert "Book Path is not a number" in refusal(
        f"tune {engine} --parameter 'Book Path=0:20' {LIMITS} --games 2 -o u"
    )
