"""The share of the cores' time that is not spent in the network, on a back end that uses the CPU.

It counts all else: the tree, mate search, Python, and waiting.
"""

import statistics
import time

from flags import engine_parser, positive, run

from dlshogi_py.engine.options import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.inference.evaluator import Slot
from dlshogi_py.progress import silent


def main() -> None:
    parser = engine_parser(__doc__, peer=False)
    parser.add_argument("--seconds", type=positive, default=2, help="of each search")
    arguments = parser.parse_args()
    options = Options({"DNN_Model": str(arguments.model), **dict(arguments.option)})
    resources = Resources(lambda _: None, silent)
    evaluator = resources.loaded(options).evaluator
    submit, spans, shares = evaluator.submit, [], []

    def timed(slot: Slot, count: int) -> None:
        started = time.perf_counter()
        submit(slot, count)
        spans.append(time.perf_counter() - started)

    evaluator.submit = timed  # type: ignore[method-assign]
    # The search then enters Python for each batch, which makes the share a little high.
    evaluator.direct_runner = lambda _: None  # type: ignore[method-assign, assignment]
    for board in bench_positions():
        resources.forget()
        loaded = resources.loaded(options)
        spans.clear()
        with RunningSearch(loaded, board, 0, lambda: None) as running:
            time.sleep(arguments.seconds)
        resources.settle()
        shares.append(1 - sum(spans) / len(evaluator.lanes) / running.seconds)
    print(evaluator.info)
    print(
        f"outside the network: {statistics.mean(shares):.1%} "
        f"({min(shares):.1%} to {max(shares):.1%} over the positions)"
    )
    resources.close()


if __name__ == "__main__":
    run(main)
