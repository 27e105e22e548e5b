import json
import random
from functools import cache

import pytest

from dlshogi_py import Board
from dlshogi_py.cli.main import run
from dlshogi_py.engine.book.lookup import choose_book_move, open_book
from dlshogi_py.engine.options.values import Options
from dlshogi_py.generate.book.db_file import BookFile
from dlshogi_py.generate.book.graph import Edge, Node, back_up, cheapest_leaves, position_of

START = position_of(Board())


def graph_of(lines, start="startpos"):
    """From each position's moves from `start`, and its moves' scores."""
    nodes = [
        Node(
            position_of(board := Board.from_usi(f"{start} moves {moves}")),
            board.move_number,
            [Edge(move, None, score) for move, score in scores.items()],
        )
        for moves, scores in lines.items()
    ]
    return {node.position: node for node in nodes}


def scores(node):
    return {edge.move: edge.score for edge in node.edges}


def test_values_come_up_through_a_transposition():
    graph = graph_of(
        {
            "": {"7g7f": 50, "2g2f": 40, "5g5f": 20},
            "7g7f": {"3c3d": -50},
            "2g2f": {"3c3d": -40},
            "7g7f 3c3d": {"2g2f": 50},
            "2g2f 3c3d": {"7g7f": 40, "2f2e": 10},
            "7g7f 3c3d 2g2f": {"8c8d": 100},
        }
    )
    back_up(graph)
    assert list(scores(graph[START]).items()) == [("5g5f", 20), ("2g2f", 10), ("7g7f", -100)]
    assert [(x.reply, x.depth, x.count) for x in graph[START].edges[1:]] == [
        ("3c3d", 32, 513),
        ("3c3d", 32, 1),
    ]


@pytest.mark.parametrize(
    ("black", "white", "value"), [(-30, -40, 0), (25, -40, 25), (-30, 15, -15)]
)
def test_a_repetition_is_a_draw_unless_one_side_does_better_to_leave_it(black, white, value):
    graph = graph_of(
        {
            "": {"2h3h": 77, "7g7f": black},
            "2h3h": {"8b7b": -77, "3c3d": white},
            "2h3h 8b7b": {"3h2h": 77},
            "2h3h 8b7b 3h2h": {"7b8b": -77},
        }
    )
    back_up(graph)
    assert scores(graph[START])["2h3h"] == value


@pytest.mark.parametrize(
    ("first", "later", "checks"),
    [(None, None, [-30_000] * 2), (50, None, [-30_000, 50]), (50, 80, [80, -30_000])],
)
def test_a_perpetual_check_loses_unless_it_leads_to_a_better_way_out(first, later, checks):
    lines = {"": {"4i5i": -900}, "4i5i": {"5a4a": 900}}
    lines |= {"4i5i 5a4a": {"5i4i": -900}, "4i5i 5a4a 5i4i": {"4a5a": 900}}
    for line, score in (("", first), ("4i5i 5a4a", later)):
        lines[line] |= {} if score is None else {"9i9h": score}
    graph = graph_of(lines, "4k4/9/9/9/9/9/9/9/K4R3 b 2g 1")
    back_up(graph)
    assert [x.score for node in graph.values() for x in node.edges if x.checks] == checks


@pytest.mark.parametrize("seed", range(20))
def test_backing_up_equals_a_deep_minimax(seed):
    rng, graph = random.Random(seed), {}
    shuffles = {"2h3h", "3h2h", "3h4h", "4h3h", "4h2h", "2h4h", "8b7b", "7b8b", "7b6b", "6b7b"}
    waiting = [Board()]
    while waiting:
        if (position := position_of(board := waiting.pop())) not in graph:
            moves = [x for x in board.legal_moves() if x in shuffles and rng.random() < 0.8]
            leaf = next(x for x in board.legal_moves() if x in ("1g1f", "1c1d"))
            edges = [Edge(move, None, rng.randint(-90, 20)) for move in (*moves, leaf)]
            graph[position] = Node(position, 1, edges)
            waiting += [Board.from_usi(f"{board.sfen()} moves {move}") for move in moves]

    @cache
    def value(position, depth):
        edges = graph[position].legal_edges
        return depth and max(
            -value(x.child, depth - 1) if x.child in graph else x.score for x in edges
        )

    expected = {position: value(position, 100) for position in graph}
    back_up(graph)
    assert {position: max(scores(node).values()) for position, node in graph.items()} == expected


def test_the_lines_that_give_up_least_grow_first():
    graph = graph_of({"": {"7g7f": 50, "2g2f": 35, "1g1f": -50}, "7g7f": {"3c3d": 0, "8c8d": -30}})
    leaves = [" ".join(board.moves) for board in cheapest_leaves(graph, {START: 1}, 9)]
    assert leaves == ["7g7f 3c3d", "2g2f", "7g7f 8c8d", "1g1f"]
    assert len(list(cheapest_leaves(graph, {START: 1}, 2))) == 2


@pytest.fixture
def book(tmp_path, capsys):
    def grow(*words, name="a.db"):
        flags = ["--nodes", "40", "--option", "USI_Hash=16", "-o", str(tmp_path / name), "--json"]
        code = run(["book", *map(str, words), *flags])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return grow


@pytest.mark.slow
def test_a_book_is_sorted_played_and_extended(book, tmp_path):
    assert book("--positions", 20)["added"] == 20
    first = BookFile(path := tmp_path / "a.db").graph
    result = book("--positions", 50)
    assert (result["positions"], result["added"], book("--positions", 50)["added"]) == (50, 30, 0)
    graph = BookFile(path).graph
    assert first.keys() < graph.keys() and not list(tmp_path.glob("*.original"))
    header, *lines = path.read_text().splitlines()
    sfens = [line for line in lines if line.startswith("sfen")]
    assert (header, sfens) == ("#YANEURAOU-DB2016 1.00", sorted(sfens))
    for node in graph.values():
        assert node.legal_edges == node.edges
        for edge in (edge for edge in node.edges if edge.child in graph):
            assert edge.score == -graph[edge.child].edges[0].score
    board, opened = Board(), open_book(path)
    while chosen := choose_book_move(opened, board, Options(), random.Random(0)):
        board.push(chosen.move)
    assert board.moves[0] == result["first_move"] and len(board.moves) > 2


def test_a_book_grows_from_games(book, tmp_path):
    (tmp_path / "games.usi").write_text("startpos moves 1g1f 9c9d 1f1e\nstartpos moves 1g1f 1c1d\n")
    book(tmp_path / "games.usi", "--positions", 4, "--plies", 2)
    lines = ("", "1g1f", "1g1f 9c9d", "1g1f 1c1d")
    assert BookFile(tmp_path / "a.db").graph.keys() == graph_of({x: {} for x in lines}).keys()


def test_anothers_book_is_extended_and_its_original_kept(book, tmp_path):
    other = position_of(Board.from_usi("startpos moves 9g9f"))
    text = (
        f"// 定跡\r\nsfen {START} 1\r\n1g1f none 5 32 7\r\nsfen {other} 2\r\n1c1d 1g1f -9 20 3\r\n"
    )
    (tmp_path / "a.db").write_bytes(text.encode("cp932"))
    assert book("--positions", 3)["first_move"] == "1g1f"
    assert (tmp_path / "a.db.original").read_bytes() == text.encode("cp932")
    assert f"sfen {other} 2\n1c1d 1g1f -9 20 3\n" in (tmp_path / "a.db").read_text("utf-8")


def test_refusals_leave_the_file_alone(book, tmp_path):
    (tmp_path / "a.db").write_text("SQLite format 3")
    assert "not a YaneuraOu book" in book("--positions", 3)
    assert (tmp_path / "a.db").read_text() == "SQLite format 3"
    assert "must end in .db" in book("--positions", 3, name="a.bin")
    assert "positions must be from" in book("--positions", 10**7)
