"""Reads and writes hcp and PackedSfen. docs/formats.md describes the bit streams."""

from libc.string cimport memset

from dlshogi_py.rules.core cimport (
    BLACK, GOLD, KING, PAWN, PROMOTED, SQUARES, WHITE, color_of, full_set, hand_count,
    hand_order, hand_unit, make_piece, type_of, unpromoted,
)
from dlshogi_py.rules.position cimport complete

cdef enum:
    ABSENT = 2  # beside BLACK and WHITE: the owner of a piece left out of the game


cdef struct Code:
    uint8_t bits
    uint8_t length  # 0 in a decoding table where no code matches
    uint8_t piece


# Indexed by piece, with ABSENT as a third colour; the decoders by the next eight bits.
cdef struct Codebook:
    Code board_codes[48]
    Code hand_codes[48]
    Code board_decoder[256]
    Code hand_decoder[256]


cdef Codebook hcp_book, packed_sfen_book


cdef void define(Code* codes, Code* decoder, int piece, str text):
    cdef Code code = Code(int("".join(reversed(text)), 2), len(text), piece)
    cdef int rest
    codes[piece] = code
    for rest in range(256 >> code.length):
        decoder[rest << code.length | code.bits] = code


cdef void fill_codes(Codebook* book, str on_board, str in_hand, str absent):
    """Codes for P L N S B R G in stream order, with c for colour and p for promotion."""
    define(book.board_codes, book.board_decoder, 0, "0")
    columns = zip(on_board.split(), in_hand.split(), absent.split())
    for kind, (board, hand, missing) in enumerate(columns, PAWN):
        define(book.hand_codes, book.hand_decoder, make_piece(ABSENT, kind), missing)
        for color in range(2):
            piece = make_piece(color, kind)
            define(book.hand_codes, book.hand_decoder, piece, hand.replace("c", str(color)))
            for promoted in range(1 if kind == GOLD else 2):
                text = board.replace("c", str(color)).replace("p", str(promoted))
                define(book.board_codes, book.board_decoder, piece + promoted * PROMOTED, text)


cdef inline int peek(const uint8_t* hcp, int cursor) noexcept nogil:
    """The next eight bits, with zeros past the end."""
    cdef int byte = cursor >> 3
    cdef int low = hcp[byte] if byte < HCP_SIZE else 0
    cdef int high = hcp[byte + 1] if byte + 1 < HCP_SIZE else 0
    return (high << 8 | low) >> (cursor & 7) & 255


cdef inline const char* unpack(
    const Codebook* book, const uint8_t* hcp, Position* position, State* state
) noexcept nogil:
    cdef int black_king = peek(hcp, 1) & 127
    cdef int white_king = peek(hcp, 8) & 127
    cdef int square, cursor = 15
    cdef Code code
    if black_king >= SQUARES or white_king >= SQUARES or black_king == white_king:
        return "the kings are not on two squares of the board"
    position.side = hcp[0] & 1
    position.move_number = 1
    position.hands[BLACK] = position.hands[WHITE] = 0
    position.board[black_king] = make_piece(BLACK, KING)
    position.board[white_king] = make_piece(WHITE, KING)
    for square in range(SQUARES):
        if square != black_king and square != white_king:
            code = book.board_decoder[peek(hcp, cursor)]
            position.board[square] = code.piece
            cursor += code.length
    while cursor < 256:
        code = book.hand_decoder[peek(hcp, cursor)]
        if code.length == 0:
            return "a hand holds an unknown piece"
        if color_of(code.piece) != ABSENT:
            position.hands[color_of(code.piece)] += hand_unit(type_of(code.piece))
        cursor += code.length
    if cursor != 256:
        return "the pieces do not fill exactly 256 bits"
    return complete(position, state)


cdef inline int put(uint8_t* hcp, int cursor, Code code) noexcept nogil:
    cdef int shifted = code.bits << (cursor & 7)
    hcp[cursor >> 3] |= shifted & 255
    if shifted >> 8:
        hcp[(cursor >> 3) + 1] |= shifted >> 8
    return cursor + code.length


cdef inline void pack(const Codebook* book, Position* position, uint8_t* hcp) noexcept nogil:
    cdef int[8] placed = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef int square, piece, owner, index, piece_type, count, _copy
    memset(hcp, 0, HCP_SIZE)
    hcp[0] = position.side | position.kings[BLACK] << 1
    hcp[1] = position.kings[WHITE]
    cdef int cursor = 15
    for square in range(SQUARES):
        piece = position.board[square]
        if type_of(piece) != KING:
            placed[unpromoted(piece)] += 1
            cursor = put(hcp, cursor, book.board_codes[piece])
    for owner in range(3):
        for index in range(7):
            piece_type = hand_order(index)
            if owner == ABSENT:
                count = full_set(piece_type) - placed[piece_type]
            else:
                count = hand_count(position.hands[owner], piece_type)
            placed[piece_type] += count
            for _copy in range(count):
                cursor = put(hcp, cursor, book.hand_codes[make_piece(owner, piece_type)])


cdef const char* read_hcp(const uint8_t* hcp, Position* position, State* state) noexcept nogil:
    return unpack(&hcp_book, hcp, position, state)


cdef void write_hcp(Position* position, uint8_t* hcp) noexcept nogil:
    pack(&hcp_book, position, hcp)


cdef const char* read_packed_sfen(
    const uint8_t* data, Position* position, State* state
) noexcept nogil:
    return unpack(&packed_sfen_book, data, position, state)


cdef void write_packed_sfen(Position* position, uint8_t* data) noexcept nogil:
    pack(&packed_sfen_book, position, data)


fill_codes(
    &hcp_book,
    "10cp 1100cp 1110cp 1101cp 111110cp 111111cp 11110c",
    "00c 1000c 1100c 1010c 111110c 111111c 1110c",
    "010 10010 11010 10110 1111000 1111010 10111",
)
fill_codes(
    &packed_sfen_book,
    "10pc 1100pc 1101pc 1110pc 111110pc 111111pc 11110c",
    "00c 1000c 1010c 1100c 111100c 111110c 1110c",
    "010 10010 10110 11010 1111010 1111110 11011",
)
