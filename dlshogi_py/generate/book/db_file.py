"""A whole YaneuraOu .db book in memory, with what its user has added to it.

A hidden file beside the book has a digest of each move's line as this program wrote it. Any other
line is the user's.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from dlshogi_py.engine.book.yaneuraou import book_comments, book_entries
from dlshogi_py.generate.book.graph import Edge, Graph, Node
from dlshogi_py.util.errors import UserError
from dlshogi_py.util.files import read_bytes, whole_file, write_whole
from dlshogi_py.util.notes import notify
from dlshogi_py.util.published import keep_copy

MAX_POSITIONS = 1_000_000  # which take about 1.5 GB
_MAX_BYTES = 1 << 30
_HEADER = "#YANEURAOU-DB2016 1.00"
_OUR_MARK = re.compile(r"# Grown by dlshogi-py(?:\.| with (\{.*\}))")
_DIGEST_BYTES = 8


def _line(edge: Edge) -> str:
    return f"{edge.move} {edge.reply or 'none'} {edge.score} {edge.depth} {edge.count}"


def _digest(position: str, edge: Edge) -> bytes:
    return hashlib.blake2b(f"{position} {_line(edge)}".encode(), digest_size=_DIGEST_BYTES).digest()


class BookFile:
    def __init__(self, path: Path) -> None:
        self.path, self._digests_path = path, path.with_name(f".{path.name}.lines")
        self.graph = Graph()
        self.search: dict[str, Any] | None = None  # what gave its scores, if it says
        raw = read_bytes(path, _MAX_BYTES) if path.exists() else b""
        raw = raw if raw.strip() else b""
        self._ours: set[bytes] | None = None if raw else set()  # None if that is not known
        if raw and self._digests_path.exists():
            stored = read_bytes(self._digests_path, _MAX_BYTES)
            self._ours = set(re.findall(rb"(?s).{%d}" % _DIGEST_BYTES, stored))
        for position, number, moves in book_entries(path, raw) if raw else ():
            if len(self.graph) == MAX_POSITIONS:
                raise UserError(f"{path} has more than the limit of {MAX_POSITIONS:,} positions")
            edges = {x.move: Edge(x.move, x.reply, x.score, x.depth, x.count) for x in moves[::-1]}
            self._add(Node(position, number, list(edges.values())[::-1]))
        self._comments = book_comments(path, raw)
        top = [line for line in self._comments.get(("", ""), ()) if line.strip() != _HEADER]
        for mark in filter(None, map(_OUR_MARK.fullmatch, map(str.strip, top))):
            try:
                self.search = json.loads(mark[1] or "null")
            except ValueError:
                raise UserError(f"{path}: its line `# Grown by` is damaged; delete it") from None
        self._comments["", ""] = [line for line in top if not _OUR_MARK.fullmatch(line.strip())]

    def _add(self, node: Node) -> None:
        try:
            node.legal_edges  # noqa: B018 (an impossible position is refused now)
        except UserError as error:
            raise UserError(f"{self.path}: {error}") from None
        for edge in node.edges if self._ours is not None else ():
            edge.is_edited = _digest(node.position, edge) not in (self._ours or ())
        self.graph[node.position] = node

    def adopt(self) -> None:
        """Where edits cannot be told from the rest, backing up may change them."""
        if self._ours is None:
            notify(f"the book as it was is kept in {keep_copy(self.path, '.original')}")

    def write(self) -> None:
        """In the order of its SFENs, which lets an engine search it on disk."""
        edges = ((position, x) for position, node in self.graph.items() for x in node.edges)
        ours = {_digest(position, edge) for position, edge in edges if not edge.is_edited}
        with whole_file(self.path) as stream:
            lines = [_HEADER, f"# Grown by dlshogi-py with {json.dumps(self.search)}"]
            lines += self._comments["", ""]
            for position, node in sorted(self.graph.items()):
                lines += [f"sfen {position} {node.move_number}"]
                lines += self._comments.get((position, ""), ())
                for edge in node.edges:
                    lines += [_line(edge), *self._comments.get((position, edge.move), ())]
                stream.write("".join(f"{line}\n" for line in lines).encode())
                lines = []
            # With the last version's too, since a kill may come before the book is replaced.
            if self._ours is not None:
                write_whole(self._digests_path, b"".join(ours | self._ours))
        write_whole(self._digests_path, b"".join(sorted(ours)))
        self._ours = ours


def read_book(path: Path) -> dict[str, Any]:
    """As a run: the book's own header has its settings."""
    return {"book": (book := BookFile(path)), "settings": book.search or {}}
