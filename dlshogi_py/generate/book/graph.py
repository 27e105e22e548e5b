"""A book as a graph: backing values up, and choosing where it should grow."""

import heapq
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from dlshogi_py.engine.scores import MAX_SCORE
from dlshogi_py.rules.board import Board
from dlshogi_py.util.errors import UserError

# A line's cost is the score that its moves give up, and this much for each ply. The cheapest lines
# grow first. So the best line goes deep, and a move 100 worse is followed for 10 plies less.
_PLY_COST = 10
_MOST_COUNT = 1000
_COUNT_SCALE = 15  # a move that scores this much worse is drawn 1/e as often
# Our search has no depth, and by default YaneuraOu passes over a move with less than 16.
_NOMINAL_DEPTH = 32


def position_of(board: Board) -> str:
    """A book knows a position without its move number."""
    return board.sfen().rpartition(" ")[0]


@dataclass(slots=True)
class Edge:
    move: str
    reply: str | None
    score: int  # for the side that makes it
    depth: int = _NOMINAL_DEPTH
    count: int = 1
    child: str = ""  # the position after it; empty if the move is not legal, such as `resign`
    checks: bool = False
    is_edited: bool = False  # by the user, so its score and count stay as they are


@dataclass
class Node:
    position: str
    move_number: int
    edges: list[Edge] = field(default_factory=list)

    @cached_property
    def legal_edges(self) -> list[Edge]:
        board = Board(f"{self.position} 1")
        for edge in self.edges:
            try:
                board.push(edge.move)
            except UserError:
                continue
            edge.child, edge.checks = position_of(board), board.in_check()
            board.pop()
        return [edge for edge in self.edges if edge.child]

    def recount(self) -> None:
        """Engines choose by the counts, so they must rank the moves as the scores do."""
        # Both, so that ties fall the same way in a book that was read back from its file.
        for edges in (self.edges, self.legal_edges):
            edges.sort(key=lambda edge: -edge.score)
        for edge in (edge for edge in self.edges if not edge.is_edited):
            share = math.exp((edge.score - self.edges[0].score) / _COUNT_SCALE)
            edge.count = max(round(_MOST_COUNT * share), 1)


Graph = dict[str, Node]


def _begins_perpetual_check(graph: Graph, start: Node, first: Edge) -> bool:
    """Whether the book can come back to `start` with its side checking all the way."""
    seen, defending = set[str](), [first.child]
    while defending:
        if (position := defending.pop()) in seen or position not in graph:
            continue
        seen.add(position)
        for reply in graph[position].legal_edges:
            if reply.child == start.position:
                return True
            if reply.child in graph:
                defending += [x.child for x in graph[reply.child].legal_edges if x.checks]
    return False


def _value(node: Node) -> int:
    return max(edge.score for edge in node.legal_edges)


def back_up(graph: Graph) -> None:
    """Give each move that leads to a position of the book that position's minimax value.

    A perpetual check loses, unless the checks lead to a better way out than there is at its start.
    """
    before = {position: [edge.score for edge in node.edges] for position, node in graph.items()}
    linked: list[tuple[Node, Edge]] = []
    perpetual: list[tuple[Node, Edge]] = []
    for node in graph.values():
        for edge in node.legal_edges:
            if edge.child in graph and graph[edge.child].legal_edges and not edge.is_edited:
                endless = edge.checks and _begins_perpetual_check(graph, node, edge)
                (perpetual if endless else linked).append((node, edge))
    for _, edge in perpetual:
        edge.score = -MAX_SCORE
    _minimax(graph, linked)
    while way_out := next(
        (x for node, x in perpetual if -_value(graph[x.child]) > _value(node)), None
    ):
        way_out.score = -_value(graph[way_out.child])
        _minimax(graph, linked)
    for position, node in graph.items():
        if before[position] != [edge.score for edge in node.edges]:
            node.recount()
    for _, edge in linked:
        edge.reply = max(graph[edge.child].legal_edges, key=lambda x: x.score).move


def _minimax(graph: Graph, linked: list[tuple[Node, Edge]]) -> None:
    """Every value starts as a draw, and is worked out again whenever one below it has changed.

    So a line that repeats stays a draw, unless one side does better to leave it.
    """
    parents: dict[str, list[tuple[str, Edge]]] = {position: [] for position in graph}
    for node, edge in linked:
        edge.score = 0
        parents[edge.child].append((node.position, edge))
    changed = [position for position in graph if parents[position]]
    while changed:
        # All of one round are read before any is written, or a cycle could keep an early guess.
        values = [(position, _value(graph[position])) for position in changed]
        again: dict[str, None] = {}
        for position, value in values:
            for parent, edge in parents[position]:
                if edge.score != -value:
                    edge.score, again[parent] = -value, None
        changed = list(again)


def cheapest_leaves(graph: Graph, roots: Mapping[str, int], max_move: int) -> Iterator[Board]:
    """Positions that the book lacks, with the moves that lead there, by Dijkstra's search.

    `roots` are where lines may start, with their move numbers. They come first, in their order.
    """
    # The cost, a tie-breaker, the position, its move number, and its parent with the move from it.
    heap = [(0, i, root, number, "", "") for i, (root, number) in enumerate(roots.items())]
    pushed, reached = len(heap), dict[str, tuple[str, str]]()
    while heap:
        cost, _, position, number, parent, move = heapq.heappop(heap)
        if position in reached or number > max_move:
            continue
        reached[position] = parent, move
        if position not in graph:
            line = []
            while reached[position][0]:
                position, move = reached[position]
                line.append(move)
            yield Board.from_usi(" ".join([position, str(roots[position]), "moves", *line[::-1]]))
            continue
        edges = graph[position].legal_edges
        best = max((edge.score for edge in edges), default=0)
        for edge in edges:
            further, pushed = cost + best - edge.score + _PLY_COST, pushed + 1
            heapq.heappush(heap, (further, pushed, edge.child, number + 1, position, edge.move))
