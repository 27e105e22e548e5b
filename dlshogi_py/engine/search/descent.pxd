# One descent: it takes some visits down from the root together, and deals with the leaves that they
# reach. The position follows along, so the moves that their paths share are made only once.
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from dlshogi_py.engine.search.batch cimport Batch, Row
from dlshogi_py.engine.search.cache cimport Cache, Evaluation
from dlshogi_py.engine.search.cells cimport Branch, Chain, Pool
from dlshogi_py.engine.search.children cimport branch_at, next_child, open_branch, store_edges
from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.leaf cimport LeafRules, judge, mate_depth
from dlshogi_py.engine.search.no_mates cimport NoMates, plies_to_mate, slot_of
from dlshogi_py.engine.search.node cimport (
    FRESH, IN_A_CYCLE, LEAF, PENDING, REPEATED, Node, Status, in_flight_of, link_of, mean_value,
    move_of, proof_of, reshape, shape_of,
)
from dlshogi_py.engine.search.playout cimport (
    Step, back_up, enter, longest_defeat, record, spread_proof,
)
from dlshogi_py.engine.search.proof cimport BY_MATE, DRAW, UNPROVEN, Proof, loses
from dlshogi_py.engine.search.puct cimport Choices, Puct, score_moves, share_visits
from dlshogi_py.engine.search.tree cimport MAX_DEPTH
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.endings cimport loses_by_checks, note_a_third_time, occurrences
from dlshogi_py.rules.features cimport AOBAZERO_PLANES, length_plane, pack_features
from dlshogi_py.rules.mate cimport Flag
from dlshogi_py.rules.movegen cimport useful_moves
from dlshogi_py.rules.position cimport Position, State, do_move, key_of, undo_move


# What stays the same throughout a search.
cdef struct Parameters:
    Puct puct[2]  # at the root, and below it
    float small_tree  # see SearchSettings
    LeafRules rules
    float draw_values[2]
    float temperature
    uint64_t key_salt  # mixed into the cache's keys, since priors depend on the temperature
    int hand_planes
    int root_count  # if not 0, only so many `root_moves` are searched
    Move root_moves[MAX_MOVES]


cdef struct Descent:
    const Parameters* parameters
    Puct puct[2]  # for the tree's present size
    Pool* pool
    NoMates* no_mates
    Flag* halted
    Node* forced  # the child of the root that takes every visit, or NULL for PUCT's choice
    bint prefetching  # its leaves are only for the cache, and nothing is backed up
    Position position
    Chain chain
    # What became of the visits. The others were not needed, or found no room in the tree.
    int finished, waiting, collided
    int cache_hits
    int depth  # the greatest
    bint exhausted  # every move's result is known
    Choices choices


cdef inline double value_of(const Parameters* parameters, Proof proof, int mover) noexcept nogil:
    return parameters.draw_values[mover] if proof == DRAW else <double>loses(proof)


cdef inline uint64_t cache_key(const Parameters* parameters, Position* position) noexcept nogil:
    cdef uint64_t key = key_of(position) ^ parameters.key_salt
    # A position's key covers its side to move, but not how long the game has been.
    if parameters.hand_planes == AOBAZERO_PLANES:
        key ^= (
            length_plane(position.move_number, parameters.rules.last_move) * 0xD6E8FEB86659FD93ULL
        )
    return key


cdef inline void finish(Descent* descent, Step* step, int visits, double value) noexcept nogil:
    if not descent.prefetching:
        record(step, visits, value)
        descent.finished += visits if step.parent != NULL else 0  # the root's own is no playout


cdef inline void note_repetition(Descent* descent, Step* step, int cycle) noexcept nogil:
    """Mark a new node, and those of the cycle that it closes."""
    cdef int _ply
    if cycle:
        for _ply in range(cycle + 1):
            step.node.status.fetch_or(IN_A_CYCLE)
            step = step.parent
    elif occurrences(&descent.position) > 1:
        step.node.status.fetch_or(REPEATED)
        step.repeated = True
        note_a_third_time(&descent.position)


cdef inline bint list_root_moves(Descent* descent, Row* row) noexcept nogil:
    """Whether they are fewer than usual: those that were asked for, or those that are no foul."""
    cdef const Parameters* parameters = descent.parameters
    cdef int i, kept = 0
    if parameters.root_count:
        row.evaluation.count = parameters.root_count
        memcpy(row.moves, parameters.root_moves, row.evaluation.count * sizeof(Move))
        return True
    cdef int count = useful_moves(&descent.position, row.moves)
    for i in range(count if descent.position.state.repetitive else 0):
        if not loses_by_checks(&descent.position, row.moves[i]):
            row.moves[kept] = row.moves[i]
            kept += 1
    row.evaluation.count = kept or count
    return 0 < kept < count


cdef inline Proof examine(Descent* descent, Step* step, Row* row, int depth) noexcept nogil:
    """Lists the position's moves in `row`, unless the rules or a short mate settle it."""
    cdef Position* position = &descent.position
    cdef const LeafRules* rules = &descent.parameters.rules
    cdef int i, cycle = 0
    if depth == 0:
        if list_root_moves(descent, row):
            # Its priors are shared among fewer moves, so it needs a cache entry of its own.
            for i in range(<int>row.evaluation.count):
                row.evaluation.key = (row.evaluation.key + row.moves[i]) * 0x9E3779B97F4A7C15ULL
        return UNPROVEN if row.evaluation.count else BY_MATE
    prefetch(slot_of(descent.no_mates, position))
    cdef Proof proof = judge(position, rules, depth, &cycle)
    if not descent.prefetching:
        note_repetition(descent, step, cycle)
    if proof != UNPROVEN:
        return proof
    row.evaluation.count = useful_moves(position, row.moves)
    if row.evaluation.count == 0:
        return BY_MATE
    if descent.prefetching:
        return UNPROVEN
    cdef int plies = plies_to_mate(
        descent.no_mates, position, mate_depth(position, rules), descent.halted
    )
    return BY_MATE + plies if plies else UNPROVEN


cdef inline bint open_leaf(
    Descent* descent, Batch batch, Cache cache, Step* step, int depth
) noexcept nogil:
    """Whether it takes a row. If not, the rules, a short mate or the cache gave its result."""
    cdef const Parameters* parameters = descent.parameters
    cdef Position* position = &descent.position
    cdef Row* row = &batch.rows[batch.count]
    row.evaluation.key = cache_key(parameters, position)
    if cache is not None:
        prefetch(cache.place_of(row.evaluation.key))
    cdef Proof proof = examine(descent, step, row, depth)
    if proof == UNPROVEN and (cache is None or not cache.find(&row.evaluation, row.priors)):
        row.step, row.side = <Step*>NULL if descent.prefetching else step, position.side
        pack_features(
            position, parameters.hand_planes, parameters.rules.last_move,
            &batch.packed[batch.count, 0],
        )
        batch.count += 1
        descent.waiting += depth > 0
        return True
    if descent.prefetching:
        return False
    if proof == UNPROVEN:
        store_edges(
            descent.pool, &descent.chain, step.node, row.moves, row.priors, row.evaluation.count
        )
        finish(descent, step, 1, 1 - <double>row.evaluation.value)
        descent.cache_hits += 1
    else:
        spread_proof(descent.pool, step, proof)
        reshape(step.node, PENDING, FRESH, 0)
        finish(descent, step, 1, value_of(parameters, proof, position.side ^ 1))
    return False


cdef inline void choose_children(
    Descent* descent, Batch batch, Step* step, int depth
) noexcept nogil:
    """Add a step to the batch for each child that gets some of `step`'s visits."""
    cdef Pool* pool = descent.pool
    cdef Choices* choices = &descent.choices
    cdef Branch* head = open_branch(pool, &descent.chain, step.node)
    cdef Branch* below
    cdef Node* child
    cdef int i
    if head == NULL:
        return
    if depth == 0 and descent.forced != NULL:
        enter(&batch.steps[batch.step_count], descent.forced, step, step.in_flight)
        batch.step_count += 1
        return
    score_moves(pool, head, &descent.puct[depth > 0], step.in_flight, choices)
    if depth == 0 and not choices.any_unproven:
        descent.exhausted = next_child(pool, choices.last) == NULL  # none was added meanwhile
        return
    if choices.count == 0:  # the thread that proved its last child saw it as not yet added
        spread_proof(pool, step, longest_defeat(pool, step.node))
    share_visits(pool, &descent.chain, head, step.in_flight, choices)
    for i in range(choices.count):
        if choices.moves[i].given:
            child = choices.moves[i].child
            below = branch_at(pool, link_of(child.status.load()))
            prefetch(below)
            prefetch(&below.nodes[2])  # the cell's second cache line
            enter(&batch.steps[batch.step_count], child, step, choices.moves[i].given)
            batch.step_count += 1


cdef inline uint32_t visit(
    Descent* descent, Batch batch, Cache cache, Step* step, int depth
) noexcept nogil:
    """Take the step's visits on from its node. Returns how many of them stay in flight.

    A visit that meets a leaf that is already waiting for the network is a collision. It stays in
    flight with no result, which steers later descents elsewhere.
    """
    cdef Node* node = step.node
    cdef Status status = node.status.load()
    cdef int i, first = batch.step_count, visits = step.in_flight, staying = 0
    cdef State state
    descent.depth = max(descent.depth, depth)
    if depth and status & REPEATED:
        step.repeated = True
        note_a_third_time(&descent.position)
    if proof_of(status) != UNPROVEN:
        finish(
            descent, step, visits,
            value_of(descent.parameters, proof_of(status), descent.position.side ^ 1),
        )
    elif shape_of(status) >= LEAF and depth == MAX_DEPTH:
        finish(descent, step, visits, mean_value(node) if node.visits.load() else 0.5)
    elif shape_of(status) >= LEAF:
        choose_children(descent, batch, step, depth)
        for i in range(first, batch.step_count):
            do_move(&descent.position, move_of(batch.steps[i].node), &state)
            staying += visit(descent, batch, cache, &batch.steps[i], depth + 1)
            undo_move(&descent.position)
    elif descent.prefetching:
        staying = visits
        if <int>in_flight_of(status) == visits:  # nobody else has come here
            open_leaf(descent, batch, cache, step, depth)
    elif not reshape(node, FRESH, PENDING, 0):
        staying = visits
        descent.collided += visits
    elif open_leaf(descent, batch, cache, step, depth):
        staying = visits
        descent.collided += visits - 1
    back_up(step, staying)
    return staying
