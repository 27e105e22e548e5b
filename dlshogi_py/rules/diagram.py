"""Pictures of a position."""

from dlshogi_py.rules.notation import PIECE_NAMES, Setup, format_hand


def text_diagram(setup: Setup) -> str:
    """Plain ASCII, with Black's pieces in capitals."""
    board, hands, side, move_number = setup
    lines = [f"White's hand: {format_hand(hands, 'rbgsnlp') or '-'}"]
    lines.append("".join(f"{file:>3}" for file in range(9, 0, -1)))
    for rank, name in enumerate("abcdefghi"):
        cells = (PIECE_NAMES.get(code, ".") for code in board[rank::9][::-1])
        lines.append("".join(f"{cell:>3}" for cell in cells) + f"  {name}")
    lines.append(f"Black's hand: {format_hand(hands, 'RBGSNLP') or '-'}")
    lines.append(f"Move {move_number}, {('Black', 'White')[side]} to play")
    return "\n".join(lines)


def svg_diagram(sfen: str, last_move: str | None) -> str:
    from rsshogi.core import Board, Move

    return str(Board(sfen).to_svg(None if last_move is None else Move.from_usi(last_move)))
