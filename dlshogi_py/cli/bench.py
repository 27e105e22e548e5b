from typing import Any

import click

from dlshogi_py.cli import flags, output


@flags.command("bench", "--precision int8 --threads 2")
@click.option(
    "--nodes",
    type=flags.NODES,
    metavar="N",
    default=5000,
    show_default=True,
    help="For each position.",
)
@flags.engine
@flags.as_json
def command(nodes: int, as_json: bool, **engine: Any) -> None:
    """Measure the search's speed, and print its signature."""
    from dlshogi_py import Engine
    from dlshogi_py.engine.tools.bench import bench

    options = flags.engine_options(engine, output.note)
    with output.progress_bar() as progress, Engine(options=options, notify=output.note) as searcher:
        result = bench(searcher, nodes, progress)
    output.show(result, as_json)
