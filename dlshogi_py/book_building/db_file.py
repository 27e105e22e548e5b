"""A whole YaneuraOu .db book in memory. The file is all that a run needs in order to go on."""

from pathlib import Path

from dlshogi_py.book_building.graph import Edge, Graph, Node
from dlshogi_py.engine.book.yaneuraou import book_entries
from dlshogi_py.errors import UserError
from dlshogi_py.files import read_bytes, whole_file, write_whole

MAX_POSITIONS = 1_000_000
_MAX_BYTES = 1 << 30
_HEADER = "#YANEURAOU-DB2016 1.00\n"
_OUR_MARK = "# Grown by dlshogi-py.\n"


def read_book(path: Path) -> tuple[Graph, bool]:
    """And whether this program wrote it last."""
    raw, graph = read_bytes(path, _MAX_BYTES), Graph()
    for position, number, moves in book_entries(path, raw) if raw.strip() else ():
        if len(graph) == MAX_POSITIONS:
            raise UserError(f"{path} has more than {MAX_POSITIONS:,} positions, which is the limit")
        edges = {x.move: Edge(x.move, x.reply, x.score, x.depth, x.count) for x in moves[::-1]}
        graph[position] = node = Node(position, number, list(edges.values())[::-1])
        try:
            node.legal_edges  # noqa: B018 (an impossible position is refused now)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
    return graph, not raw.strip() or raw.startswith((_HEADER + _OUR_MARK).encode())


def keep_original(path: Path) -> Path:
    """Growing a book drops its comments and changes its scores."""
    content, copy = read_bytes(path, _MAX_BYTES), path.with_name(f"{path.name}.original")
    if copy.exists() and read_bytes(copy, _MAX_BYTES) != content:
        raise UserError(f"{path} would be kept as {copy}, which is another file; move that away")
    write_whole(copy, content)
    return copy


def write_book(path: Path, graph: Graph) -> None:
    """In the order of its SFENs, which lets an engine search it on disk."""
    with whole_file(path) as stream:
        stream.write((_HEADER + _OUR_MARK).encode())
        for position, node in sorted(graph.items()):
            lines = [f"sfen {position} {node.move_number}\n"] + [
                f"{x.move} {x.reply or 'none'} {x.score} {x.depth} {x.count}\n" for x in node.edges
            ]
            stream.write("".join(lines).encode())
