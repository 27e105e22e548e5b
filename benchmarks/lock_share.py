"""How long the search's locks are held, as a share of its threads' CPU time.

Reading the clock is counted as held, so the shares are a little high. Python's own lock is not
counted. Each position is searched twice: the second search, a move on, frees the first one's tree.
"""

import time

from flags import engine_parser, positive, run

from dlshogi_py.engine.options.values import Options
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import RunningSearch
from dlshogi_py.engine.search.audit import restart_lock_timers
from dlshogi_py.engine.tools.bench import bench_positions
from dlshogi_py.jobs.tasks import summed


def main() -> None:
    parser = engine_parser(__doc__, peer=False)
    parser.add_argument("--seconds", type=positive, default=1, help="of each search")
    arguments = parser.parse_args()
    resources = Resources()
    loaded = resources.loaded(Options({"DNN_Model": arguments.model, **dict(arguments.option)}))
    restart_lock_timers(loaded.search)
    held, started = [], time.process_time()
    for board in bench_positions():
        for _ in range(2):
            with RunningSearch(loaded, board, 0, lambda: None) as running:
                time.sleep(arguments.seconds)
            resources.settle()
            held.append(restart_lock_timers(loaded.search))
            board.push(running.analysis(1).best_move)
    working, totals = time.process_time() - started, summed(held)
    for name, seconds in {**totals, "all": sum(totals.values())}.items():
        print(f"{name}: {seconds / working:.2%}")
    resources.close()


if __name__ == "__main__":
    run(main)
