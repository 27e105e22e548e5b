"""The search loop: `gather` fills a batch with new leaves, and `apply` takes their results in."""

cimport cython
from libc.math cimport sqrt
from libc.stdlib cimport calloc, free

from dlshogi_py.engine.search.batch cimport Row
from dlshogi_py.engine.search.cells cimport Chain, open_pool, return_chain
from dlshogi_py.engine.search.children cimport store_edges
from dlshogi_py.engine.search.descent cimport visit
from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.node cimport FRESH, LEAF, PENDING, in_flight_of, reshape, shape_of
from dlshogi_py.engine.search.playout cimport Step, enter, record
from dlshogi_py.engine.search.priors cimport softmax
from dlshogi_py.engine.search.puct cimport Puct, narrowed
from dlshogi_py.engine.search.tree cimport MAX_DEPTH, advance, clear, forget_cycles, tidy
from dlshogi_py.inference.direct cimport DirectRunner
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.features cimport checked_planes
from dlshogi_py.rules.movegen cimport useful_moves

from dlshogi_py.util.errors import UserError
from dlshogi_py.rules.entering import winning_points

MIN_BYTES = 1 << 16
BAD_OUTPUTS = "the model gave NaN, or a win rate outside 0 to 1"

cdef enum:
    # Each keeps a counter in Node from overflowing.
    MAX_IN_FLIGHT = 500000
    MAX_VISITS = 2000000000

    MAX_NO_MATES = 1 << 19  # keys; more would cost more in cache misses than they save


cdef bint has_fouls(Game game):
    moves = game.useful_moves()
    return game.without_fouls(moves) != moves


@cython.final
cdef class Search:
    def __cinit__(self, uint64_t size, Cache cache=None):
        if size < MIN_BYTES:
            raise ValueError("the tree is too small")
        self.no_mates.size = min(size // 1024, <uint64_t>MAX_NO_MATES)
        self.no_mates.keys = <atomic[uint64_t]*>calloc(self.no_mates.size, 8)
        if self.no_mates.keys == NULL or not open_pool(
            &self.tree.pool, size - 8 * self.no_mates.size
        ):
            raise MemoryError
        clear(&self.tree)
        self.cache = cache

    def __dealloc__(self):
        free(self.tree.pool.block)
        free(self.no_mates.keys)

    def begin(self, Game game not None, settings, uint64_t playouts=0, bint reuse=True):
        cdef Move move
        if in_flight_of(self.tree.root.status.load()):
            raise RuntimeError("a batch of the last search is still in flight")
        moves = game.history()
        known = [] if self.game is None else self.game.history()
        if (
            reuse and settings == self.settings and moves[:len(known)] == known
            and game.start() == self.game.start() and not settings.root_moves
            and not has_fouls(game)  # which a root leaves out, and other nodes do not
        ):
            for move in moves[len(known):]:
                with nogil:
                    advance(&self.tree, move)
            if len(moves) > len(known):
                with nogil:
                    forget_cycles(&self.tree)
        else:
            with nogil:
                clear(&self.tree)
        self.configure(settings, game)
        self.start_on(game.copy(), playouts)

    cdef void start_on(self, Game game, uint64_t playouts) noexcept:
        """`game` must stay as it is until the search is over."""
        cdef Move[MAX_MOVES] moves
        cdef int64_t room = MAX_VISITS - <int64_t>self.tree.root.visits.load()
        self.game = game
        self.forced = NULL
        self.finished_playouts.store(0)
        self.evaluations.store(0)
        self.cache_hits.store(0)
        self.depth.store(0)
        self.unstarted.store(max(min(<int64_t>playouts or room, room), 0))
        self.halted.store(not useful_moves(&game.position, moves))

    cdef void configure(self, settings, Game game) except *:
        cdef Parameters* parameters = &self.parameters
        parameters.rules.points = winning_points(settings.entering_king_rule, game.setup())
        parameters.rules.try_rule = settings.entering_king_rule == "TryRule"
        parameters.rules.last_move = settings.max_moves or 2**31 - 1
        parameters.rules.mate_depth = settings.leaf_mate_depth
        for i, rule in enumerate((settings.root, settings.inner)):
            parameters.puct[i] = Puct(rule.c_init, rule.c_base, rule.fpu_reduction)
        if len(settings.root_moves) > MAX_MOVES or not all(map(game.is_legal, settings.root_moves)):
            raise ValueError("the root's moves must be legal")
        parameters.root_count = len(settings.root_moves)
        for i, move in enumerate(settings.root_moves):
            parameters.root_moves[i] = move
        parameters.small_tree = settings.small_tree
        parameters.draw_values = settings.draw_values
        parameters.temperature = settings.temperature
        parameters.key_salt = <uint64_t>(parameters.temperature * 1e6) * 0x9E3779B97F4A7C15ULL
        parameters.hand_planes, self.settings = checked_planes(settings.hand_planes), settings

    def halt(self):
        self.halted.store(True)

    @property
    def finished(self):
        return self.unstarted.load() == 0 or self.halted.load()

    @property
    def playouts(self):
        return self.finished_playouts.load()

    def gather(self, Batch batch not None, int size, double full_at=0, int prefetch_step=0):
        if batch.count:
            raise RuntimeError("the batch has not been applied")
        with nogil:
            self.gather_rows(batch, BatchPlan(size, 1, full_at, prefetch_step))
        return batch.count

    def apply(self, Batch batch not None):
        cdef bint sound
        with nogil:
            sound = self.apply_rows(batch)
        if not sound:
            raise UserError(BAD_OUTPUTS)

    def run(
        self, Batch batch not None, DirectRunner runner not None, int batches, int size,
        double full_at=0, int least=1,
    ):
        cdef int rows = 0
        cdef bint sound = True
        if batch.count:
            raise RuntimeError("the batch has not been applied")
        with nogil:
            while sound and batches > 0:
                self.gather_rows(batch, BatchPlan(size, least, full_at, 0))
                if batch.count == 0:
                    break
                runner.evaluate(batch.count)
                rows += batch.count
                sound = self.apply_rows(batch)
                batches -= 1
        if not sound:
            raise UserError(BAD_OUTPUTS)
        return rows

    def abandon(self, Batch batch not None):
        self.empty(batch, 0)

    cdef void gather_rows(self, Batch batch, BatchPlan plan) noexcept nogil:
        cdef double visits = self.tree.root.visits.load()
        cdef int size = min(plan.size, batch.capacity), rows = size
        if size < 1:
            return
        # The playouts of one batch see none of each other's results, which matters less the more
        # the tree knows. For a given number of batches, growing as the square root wastes least.
        if visits < plan.full_at:
            rows = <int>(size * sqrt(visits / plan.full_at) + 0.5)
            rows = min(max(rows, plan.least), size)
        tidy(&self.tree, rows)
        self.start_playouts(batch, rows, rows + <int>min(visits / 256, 2.0 * size))
        if batch.count == 0:
            batch.back_up_from(0)
        elif plan.prefetch_step > 0 and self.cache is not None:
            rows = (batch.count + plan.prefetch_step - 1) // plan.prefetch_step * plan.prefetch_step
            self.prefetch_rows(batch, min(rows, size))

    cdef void prepare(self, Descent* descent, bint prefetching) noexcept nogil:
        cdef float small = self.parameters.small_tree
        cdef float share = small / (small + self.tree.root.visits.load()) if small else 0
        descent.puct[0] = narrowed(self.parameters.puct[0], True, share)
        descent.puct[1] = narrowed(self.parameters.puct[1], False, share)
        descent.parameters, descent.pool = &self.parameters, &self.tree.pool
        descent.no_mates, descent.forced = &self.no_mates, self.forced
        descent.halted = &self.halted
        descent.prefetching, descent.exhausted = prefetching, False
        descent.position, descent.chain = self.game.position, Chain(0, 0)
        descent.finished = descent.waiting = descent.collided = 0
        descent.cache_hits = descent.depth = 0

    cdef bint descend(self, Descent* descent, Batch batch, int visits) noexcept nogil:
        """Each visit needs a free row. False if there is no use in another descent for now."""
        cdef Node* root = &self.tree.root
        cdef int first = batch.step_count
        visits = min(visits, (batch.step_capacity - first) // (MAX_DEPTH + 1))
        if visits == 0 or in_flight_of(root.status.load()) >= MAX_IN_FLIGHT:
            return False
        enter(&batch.steps[first], root, NULL, visits)
        batch.step_count += 1
        if visit(descent, batch, self.cache, &batch.steps[first], 0) == 0:
            batch.step_count = first
        return shape_of(root.status.load()) >= LEAF and not descent.exhausted

    cdef int reserve_playouts(self, int wanted) noexcept nogil:
        cdef int64_t left = self.unstarted.load()
        while not self.unstarted.compare_exchange_weak(left, max(left - wanted, 0)):
            pass
        return min(left, <int64_t>wanted)

    cdef int start_playouts(self, Batch batch, int rows, int collisions) noexcept nogil:
        """Until they take `rows` more rows, or meet so many `collisions`. Returns how many."""
        cdef Descent descent
        cdef int visits, started = 0, end = batch.count + rows
        # Proofs and cache hits fill no row, so a limit on attempts makes sure that this returns.
        cdef int attempts = 1 if collisions == 0 else 4 * rows + 16
        cdef bint going = True
        self.prepare(&descent, False)
        while going and attempts > 0 and batch.count < end and not self.halted.load():
            visits = self.reserve_playouts(end - batch.count)
            going = self.descend(&descent, batch, visits) and descent.collided < collisions
            attempts -= visits
            visits -= descent.finished + descent.waiting - started
            started = descent.finished + descent.waiting
            if visits:
                self.unstarted.fetch_add(visits)
        return_chain(&self.tree.pool, &descent.chain)
        if descent.exhausted:
            self.halted.store(True)
        if descent.finished or descent.cache_hits:
            self.finished_playouts.fetch_add(descent.finished)
            self.cache_hits.fetch_add(descent.cache_hits)
        cdef int depth = self.depth.load()
        while depth < descent.depth and not self.depth.compare_exchange_weak(depth, descent.depth):
            pass
        return started

    cdef void prefetch_rows(self, Batch batch, int rows) noexcept nogil:
        """Fill it with the leaves that more playouts would reach, and then take those back."""
        cdef Descent descent
        cdef int attempts = 4 * rows, first = batch.step_count
        cdef bint going = True
        self.prepare(&descent, True)
        while going and attempts > 0 and batch.count < rows:
            attempts -= rows - batch.count
            going = self.descend(&descent, batch, rows - batch.count)
        return_chain(&self.tree.pool, &descent.chain)
        batch.back_up_from(first)

    cdef int read_rows(self, Batch batch, int first, int end) noexcept nogil:
        """Expand and cache those rows. Returns `end`, or the first whose outputs are bad."""
        cdef Chain chain = Chain(0, 0)
        cdef Row* row
        cdef int playouts = 0, index = first
        while index < end:
            row = &batch.rows[index]
            if self.cache is not None:
                prefetch(self.cache.place_of(row.evaluation.key))
                prefetch(&self.cache.shard_of(row.evaluation.key).written)
            row.evaluation.value = batch.value[index]
            if not (
                0 <= row.evaluation.value <= 1
                and softmax(
                    &batch.policy[index, 0], batch.half_logits, row.moves, row.evaluation.count,
                    row.side, self.parameters.temperature, row.priors,
                )
            ):
                break
            if self.cache is not None:
                self.cache.store(&row.evaluation, row.priors)
            if row.step != NULL:
                store_edges(
                    &self.tree.pool, &chain, row.step.node, row.moves, row.priors,
                    row.evaluation.count,
                )
                record(row.step, 1, 1 - <double>row.evaluation.value)
                playouts += row.step.parent != NULL
            index += 1
        return_chain(&self.tree.pool, &chain)
        self.evaluations.fetch_add(index - first)
        self.finished_playouts.fetch_add(playouts)
        return index

    cdef bint apply_rows(self, Batch batch) noexcept nogil:
        cdef int count = batch.count, read = self.read_rows(batch, 0, count)
        self.empty(batch, read)
        return read == count

    cdef void empty(self, Batch batch, int first_unread) noexcept nogil:
        """Back up what the batch has found, and take back its playouts from `first_unread` on."""
        cdef Step* step
        cdef int index
        for index in range(first_unread, batch.count):
            step = batch.rows[index].step
            if step != NULL:
                reshape(step.node, PENDING, FRESH, 0)
                self.unstarted.fetch_add(step.parent != NULL)
        batch.back_up_from(0)
        batch.count = 0
