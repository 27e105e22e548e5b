"""Network evaluations a second inside the search: INT8 against ONNX Runtime in FP32."""

import argparse
import statistics

from dlshogi_py import Engine
from dlshogi_py.engine.tools.bench import bench_positions

_BASELINE_BATCH_SIZES = (4, 8, 16, 32)


def rate(engine: Engine, seconds: float) -> float:
    runs = []
    for board in bench_positions():
        engine.clear()
        runs.append(engine.analyze(board, seconds=seconds))
    return statistics.geometric_mean(run.evaluations / run.seconds for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: the bundled network")
    parser.add_argument("--backend", default="auto", help="for INT8")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each position")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    def engine(**options: object) -> Engine:
        return Engine(arguments.model, options={"Threads": arguments.threads, **options})

    with (
        engine(Backend=arguments.backend, Precision="int8") as int8,
        engine(Backend="onnxruntime", Precision="fp32") as fp32,
    ):

        def baseline_rate(size: int) -> float:
            fp32.set_option("DNN_Batch_Size", size)
            return rate(fp32, arguments.seconds)

        best_size = max(_BASELINE_BATCH_SIZES, key=baseline_rate)
        pairs = [
            (rate(int8, arguments.seconds), baseline_rate(best_size))
            for _ in range(arguments.rounds)
        ]
        ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{ours:8,.0f} a second: {int8.info}")
        print(f"{theirs:8,.0f} a second: {fp32.info}, at its best batch size, {best_size}")
    ratios = sorted(a / b for a, b in pairs)
    print(f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
