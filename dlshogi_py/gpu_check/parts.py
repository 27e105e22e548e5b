"""The parts of the check. Each runs in a process of its own, and returns what goes in the JSON."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from typing import Any

from dlshogi_py.data.batches import pack_positions
from dlshogi_py.engine.api import Engine
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.gpu_check.checks import (
    CheckFailed,
    check_answers,
    check_streams,
    check_sums,
    some_positions,
)
from dlshogi_py.gpu_check.setting import BUNDLED, Setting
from dlshogi_py.inference.cuda.batches import padded_sizes
from dlshogi_py.inference.loading.choosing import positions_a_second
from dlshogi_py.inference.native.backend import NativeEvaluator
from dlshogi_py.inference.request import Request, available_cores
from dlshogi_py.onnx_model.model import load_model
from dlshogi_py.rules.board import Board
from dlshogi_py.usi_client.client import Client
from dlshogi_py.usi_client.reaper import Reaper
from dlshogi_py.usi_client.spec import EngineSpec, Limit
from dlshogi_py.util.errors import UserError

Result = dict[str, Any]  # with a "summary" of one line
PEERS = ("torch fp16", "torch compiled")  # each ratio is to the faster of them
_CPU_PEER = "native int8"  # where torch has no GPU
_ROUNDS = 3
_PATIENCE = 600  # seconds; the part's own limit comes first


def streams(setting: Setting) -> Result:
    return {"summary": check_streams((setting.device,), setting.batch_size)}


def sums(setting: Setting) -> Result:
    if setting.stand_ins:
        return {"summary": check_sums(None, (32,), 2)}
    return {"summary": check_sums(setting.device, (96, 192, 256), 7)}


def answers(setting: Setting, way: str) -> Result:
    """On the bundled network, against `native` in INT8 or in FP32."""
    hcps = some_positions(8 if setting.stand_ins else 256)
    model = load_model(setting.model(BUNDLED, way.split()[1]))
    with NativeEvaluator(model, Request()) as native:
        reference = native.run(pack_positions(hcps, hand_planes=57))
    with setting.load(way, BUNDLED) as evaluator:
        return {
            "summary": f"{check_answers(evaluator, hcps, reference)}, on {evaluator.info.device}"
        }


def game(setting: Setting) -> Result:
    backend, precision = ("triton", "int8") if setting.stand_ins else setting.player()
    limit, plies = ("nodes 2", 4) if setting.stand_ins else ("btime 0 wtime 0 byoyomi 50", 200)
    options = {"Backend": backend, "Precision": precision, "Devices": setting.device}
    options["DNN_Batch_Size"], board = setting.batch_size, Board()
    with Reaper() as reaper, closing(Client(EngineSpec(Limit()), reaper)) as engine:

        def ask(reply: str, *lines: str) -> tuple[list[str], str]:
            """The reply's words, and what the engine said before it."""
            engine.send(*lines)
            found = engine.wait_for(reply, time.monotonic() + _PATIENCE)
            said = "\n".join(engine.take_remarks())
            if found is None or "error:" in said:
                raise CheckFailed(f"asked for {reply}, the engine says: {said[-300:]}")
            return found.words, said

        settings = (f"setoption name {name} value {value}" for name, value in options.items())
        if (
            f"backend {backend}, precision {precision}"
            not in ask("readyok", *settings, "isready")[1]
        ):
            raise CheckFailed(f"the engine does not run {precision} on {backend}")
        while board.outcome() is None and len(board.moves) < plies:
            if (move := ask("bestmove", board.usi(), f"go {limit}")[0][1]) in ("resign", "win"):
                break
            board.push(move)
    return {"summary": f"{len(board.moves)} legal moves on {backend}", "game": board.usi()}


def speeds(setting: Setting, network: str) -> Result:
    """Each round times every way, so that a GPU that heats up does not favour the first."""
    with ExitStack() as stack:
        evaluators, failures = {}, []
        # Compiling takes a minute for each network, so that peer has only its self-test.
        compiled = PEERS[0] in setting.working and not setting.stand_ins
        on_cpu = [_CPU_PEER] if setting.working and PEERS[0] not in setting.working else []
        for way in [*setting.working, *PEERS[1:] * compiled, *on_cpu]:
            try:
                evaluators[way] = stack.enter_context(setting.load(way, network))
            except (CheckFailed, UserError) as error:
                failures.append(f"{way}: {error}")
        if not evaluators:
            raise CheckFailed("; ".join(failures) or "no back end has passed its check")
        rows = []
        for size in padded_sizes(setting.batch_size):
            runs = [
                {way: positions_a_second(x, setting.seconds, size) for way, x in evaluators.items()}
                for _ in range(_ROUNDS)
            ]
            rates = {way: statistics.median(run[way] for run in runs) for way in evaluators}
            peer = max(
                (x for x in (*PEERS, _CPU_PEER) if x in rates), key=rates.__getitem__, default=None
            )
            ratios = {
                way: statistics.median(run[way] / run[peer] for run in runs)
                for way in evaluators
                if peer is not None
            }
            rows.append({"batch_size": size, "rates": rates, "ratios": ratios})
    best = max(rates, key=rates.__getitem__)
    summary = f"{best} is fastest at batch {size}: {rates[best]:,.0f} positions a second"
    summary += f", {ratios[best]:.2f} times {peer}" if peer else ""
    return {"summary": "; ".join([*failures, summary]), "rows": rows, "failed": bool(failures)}


def threads(setting: Setting, network: str) -> Result:
    """The GPU's share of time is the search's evaluations over what it does with no search."""
    backend, precision = setting.player()
    model = setting.model(network, precision)
    with setting.load(f"{backend} {precision}", network) as evaluator:
        bare, chosen = positions_a_second(evaluator, 4 * setting.seconds), len(evaluator.lanes)
    options = {"Backend": backend, "Precision": precision, "Devices": setting.device}
    options |= {"DNN_Batch_Size": setting.batch_size, "Mate_Root_Search": 0}
    rows = []
    for count in sorted({n for n in (1, 2, 4, 8, 16, chosen) if n <= available_cores()}):
        with Engine(model, options=options | {"UCT_Threads": count}, notify=print) as engine:
            runs = [engine.analyze(x, seconds=4 * setting.seconds) for x in bench_positions()[:3]]
        seconds = sum(run.seconds for run in runs)
        rate = sum(run.evaluations for run in runs) / seconds
        playouts = sum(run.nodes for run in runs) / seconds
        rows.append({"threads": count, "nps": playouts, "evaluations": rate, "busy": rate / bare})
    busy = next(row["busy"] for row in rows if row["threads"] == chosen)
    summary = f"its own choice of {chosen} threads keeps {backend} {busy:.0%} busy"
    return {"summary": summary, "bare_rate": bare, "rows": rows}


def _command(setting: Setting, name: str, *words: object) -> Result:
    shutil.rmtree(setting.folder / name, ignore_errors=True)  # a finished run would do nothing
    arguments = [name, *map(str, words), "-o", str(setting.folder / name), "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "dlshogi_py", *arguments],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise CheckFailed(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return dict(json.loads(done.stdout))


def compare(setting: Setting) -> Result:
    games = 2 if setting.stand_ins else 4
    words = ["--node-games", games, "--time-games", games, "--nodes", 20, "--byoyomi", 20]
    study = _command(setting, "compare", "--quick", "--backend", setting.player()[0], *words)
    return {"summary": study["verdict"], "nps": study["nps"], "sides": study["sides"]}


def selfplay(setting: Setting) -> Result:
    words = ["--games", 4 if setting.stand_ins else 512, "--nodes", 16, "--max-moves", 60]
    backend, precision = setting.player()
    words += ["--backend", backend, "--precision", precision]
    run = _command(setting, "selfplay", *words, "--option", f"Devices={setting.device}")
    rate, busy = run["evaluations_per_second"], run["evaluator_busy"]
    return run | {"summary": f"{rate:,.0f} evaluations a second, {busy:.0%} busy"}


def training(setting: Setting, network: str) -> Result:
    data = setting.folder / "selfplay"
    if not any(data.glob("*.hcpe3")):  # self-play on the GPU has failed
        _command(setting, "selfplay", "--games", 8, "--nodes", 8, "--backend", "native")
    size, device = (16, "cpu") if setting.stand_ins else (1024, f"cuda:{setting.device}")
    words = ["--data", data, "--network", network, "--batch-size", size, "--samples", 100 * size]
    if network == BUNDLED:  # distilling, which has a teacher and a further loss
        recipe = ["training/bundled-distil.toml", "--init", BUNDLED, "--teacher", BUNDLED]
        words = [*recipe, *words[:2], *words[4:]]
    run = _command(setting, "train", *words, "--device", device)
    eager = _command(setting, "train", *words, "--device", device, "--no-cuda-graph")
    rate, losses = run["samples_per_second"], (run["policy_loss"], eager["policy_loss"])
    summary = (
        f"{rate:,.0f} samples a second {'in a' if run['cuda_graph'] else 'with no'} CUDA graph, "
        f"{rate / eager['samples_per_second']:.2f} times --no-cuda-graph; "
        f"policy losses {losses[0]:.2f} and {losses[1]:.2f}"
    )
    # The two take the same steps from the same weights, so only rounding may set them apart.
    agree = abs(losses[0] - losses[1]) < 0.1 * losses[1]
    failed = not agree or not (run["cuda_graph"] or setting.stand_ins)
    return run | {"summary": summary, "failed": failed}
