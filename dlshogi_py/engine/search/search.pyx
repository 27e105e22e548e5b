"""The search loop: `gather` fills a batch with new leaves, and `apply` takes their results in."""

cimport cython
from libc.math cimport expf
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from dlshogi_py.engine.search.batch cimport logit_at
from dlshogi_py.engine.search.cache cimport Evaluation
from dlshogi_py.engine.search.hints cimport prefetch
from dlshogi_py.engine.search.leaf cimport judge, mate_depth
from dlshogi_py.engine.search.playout cimport back_up, move_descent, spread_proof, withdraw
from dlshogi_py.engine.search.proof cimport BY_MATE, DRAW, UNPROVEN, loses
from dlshogi_py.engine.search.puct cimport select_child
from dlshogi_py.engine.search.tree cimport (
    BRANCH, FRESH, LEAF, MAX_DEPTH, PENDING, Edge, Node, advance, branch_at, clear, close_tree,
    open_tree, pack_prior, store_edges, tidy,
)
from dlshogi_py.rules.core cimport MAX_MOVES, Move
from dlshogi_py.rules.features cimport (
    AOBAZERO_PLANES, checked_planes, length_plane, move_label, pack_features,
)
from dlshogi_py.rules.mate cimport short_mate
from dlshogi_py.rules.movegen cimport useful_moves
from dlshogi_py.rules.position cimport State, do_move, key_of

from dlshogi_py.errors import UserError
from dlshogi_py.rules.entering import winning_points

MIN_BYTES = 1 << 16
BAD_OUTPUTS = "the model gave NaN, or a win rate outside 0 to 1"

cdef enum:
    # Each keeps a counter in Node from overflowing.
    MAX_IN_FLIGHT = 65000
    MAX_VISITS = 2000000000


cdef bint softmax(
    Playout* playout, const uint8_t* logits, bint half, float temperature, Prior* priors
) noexcept nogil:
    """False if a logit is not a number."""
    cdef float[MAX_MOVES] weights
    cdef float peak = -1e30
    cdef float total = 0
    cdef float scale = 1 / temperature
    cdef int i, count = playout.evaluation.count
    for i in range(count):
        weights[i] = logit_at(logits, half, move_label(playout.moves[i], playout.side))
        peak = max(peak, weights[i])
    for i in range(count):
        weights[i] = expf((weights[i] - peak) * scale)
        total += weights[i]
    scale = 1 / total
    for i in range(count):
        priors[i] = pack_prior(weights[i] * scale)
    return total >= 1


@cython.final
cdef class Search:
    def __cinit__(self, uint64_t size, Cache cache=None):
        if size < MIN_BYTES:
            raise ValueError("the tree is too small")
        if not open_tree(&self.tree, size):
            raise MemoryError
        self.cache = cache

    def __dealloc__(self):
        close_tree(&self.tree)

    def begin(self, Game game not None, settings, uint64_t playouts=0, bint reuse=True):
        if self.tree.root.in_flight:
            raise RuntimeError("a batch of the last search is still in flight")
        moves = game.history()
        known = [] if self.game is None else self.game.history()
        if (
            reuse and settings == self.settings and moves[:len(known)] == known
            and game.start() == self.game.start()
        ):
            for move in moves[len(known):]:
                advance(&self.tree, move)
        else:
            clear(&self.tree)
        self.tree.root.proof = UNPROVEN  # even a proved root must be searched, to get a move
        self.configure(settings, game)
        self.start_on(game.copy(), playouts)

    cdef void start_on(self, Game game, uint64_t playouts) noexcept:
        """`game` must stay as it is until the search is over."""
        cdef Move[MAX_MOVES] moves
        self.game = game
        self.forced = NULL
        memset(&self.counts, 0, sizeof(SearchCounters))
        self.unstarted = (playouts or MAX_VISITS) if useful_moves(&game.position, moves) else 0
        self.halted.store(False)

    cdef void configure(self, settings, Game game) except *:
        self.rules.points = winning_points(settings.entering_king_rule, game.setup())
        self.rules.try_rule = settings.entering_king_rule == "TryRule"
        self.rules.last_move = settings.max_moves or 2**31 - 1
        self.rules.mate_depth = settings.leaf_mate_depth
        for i, rule in enumerate((settings.root, settings.inner)):
            self.puct[i] = Puct(rule.c_init, rule.c_base, rule.fpu_reduction)
        self.draw_values = settings.draw_values
        self.temperature = settings.temperature
        self.key_salt = <uint64_t>(self.temperature * 1e6) * 0x9E3779B97F4A7C15ULL
        self.hand_planes, self.settings = checked_planes(settings.hand_planes), settings

    def halt(self):
        self.halted.store(True)

    @property
    def finished(self):
        return self.unstarted == 0 or self.halted.load()

    @property
    def playouts(self):
        return self.counts.playouts

    def gather(self, Batch batch not None, int size, int at_once=1):
        if batch.count:
            raise RuntimeError("the batch has not been applied")
        with nogil:
            self.gather_rows(batch, min(size, batch.capacity), max(at_once, 1))
        return batch.count

    def apply(self, Batch batch not None):
        cdef int applied, count = batch.count
        with nogil:
            applied = self.apply_rows(batch, 0, count)
            self.empty(batch, applied)
        if applied < count:
            raise UserError(BAD_OUTPUTS)

    def abandon(self, Batch batch not None):
        self.empty(batch, 0)

    cdef void gather_rows(self, Batch batch, int size, int at_once) noexcept nogil:
        # Proofs and cache hits fill no row, so a limit on attempts makes sure that this returns.
        cdef int wanted, attempts = 4 * size + 16
        while attempts > 0 and not self.halted.load():
            wanted = min(at_once, size - max(batch.count, batch.collisions))
            if wanted <= 0 or self.start_playouts(batch, wanted) == NOTHING:
                break
            attempts -= wanted
        if batch.count == 0:
            self.empty(batch, 0)

    cdef Descent start_playouts(self, Batch batch, int wanted) noexcept nogil:
        """Make `wanted` descents, each of which needs a free row. Returns how the last ended."""
        cdef Playout* first = &batch.playouts[batch.count]
        cdef Playout* playout = first
        cdef Descent descent = OPENED
        self.lock.acquire()
        while wanted and descent != NOTHING:
            descent = self.descend(playout)
            wanted -= 1
            if descent == OPENED:
                playout += 1
            elif descent == COLLIDED:
                memcpy(
                    batch.collided + batch.collided_nodes, playout.path,
                    (playout.depth + 1) * sizeof(Node*),
                )
                batch.collided_nodes += playout.depth + 1
                batch.collisions += 1
        self.lock.release()
        while first != playout:
            move_descent(first, &batch.playouts[batch.count])  # close the gap of unused rows
            self.open_leaf(batch)
            first += 1
        return descent

    cdef Descent descend(self, Playout* playout) noexcept nogil:
        cdef Tree* tree = &self.tree
        cdef Node* node = &tree.root
        cdef int depth = 0
        if node.visits >= MAX_VISITS:
            self.unstarted = 0
        if self.unstarted == 0 or node.shape == PENDING or node.in_flight >= MAX_IN_FLIGHT:
            return NOTHING
        tidy(tree)
        while True:
            node.in_flight += 1
            playout.path[depth] = node
            if node.shape < LEAF or node.proof != UNPROVEN or depth == MAX_DEPTH:
                break
            if depth == 0 and self.forced != NULL:
                node = self.forced
            else:
                node = select_child(tree, node, &self.puct[depth > 0])
            if node == NULL:
                withdraw(playout.path, depth + 1)
                node = &tree.root
                if depth == 0 and node.shape == BRANCH and not branch_at(tree, node.link).untried:
                    self.unstarted = 0  # every move's result is known
                return NOTHING
            playout.line[depth] = node.move
            depth += 1

        playout.depth = depth
        playout.side = self.game.position.side ^ depth & 1
        if node.shape == PENDING:
            return COLLIDED
        self.unstarted -= depth > 0
        if node.proof != UNPROVEN:
            self.finish(playout, self.value_of(node.proof, playout.side ^ 1))
            return SETTLED
        if node.shape != FRESH:  # the path has reached MAX_DEPTH
            self.finish(playout, node.value_sum / node.visits)
            return SETTLED
        node.shape = PENDING
        return OPENED

    cdef double value_of(self, Proof proof, int mover) noexcept nogil:
        return self.draw_values[mover] if proof == DRAW else <double>loses(proof)

    cdef void finish(self, Playout* playout, double value) noexcept nogil:
        back_up(playout, value)
        self.counts.playouts += playout.depth > 0
        self.counts.depth = max(self.counts.depth, playout.depth)

    cdef void open_leaf(self, Batch batch) noexcept nogil:
        cdef Playout* playout = &batch.playouts[batch.count]
        cdef Position position = self.game.position
        cdef State[MAX_DEPTH] states
        cdef int i
        for i in range(playout.depth):
            do_move(&position, playout.line[i], &states[i])
        if self.needs_network(playout, &position):
            pack_features(
                &position, self.hand_planes, self.rules.last_move, &batch.packed[batch.count, 0]
            )
            batch.count += 1

    cdef uint64_t cache_key(self, Position* position) noexcept nogil:
        cdef uint64_t key = key_of(position) ^ self.key_salt
        # A position's key covers its side to move, but not how long the game has been.
        if self.hand_planes == AOBAZERO_PLANES:
            key ^= length_plane(position.move_number, self.rules.last_move) * 0xD6E8FEB86659FD93ULL
        return key

    cdef bint needs_network(self, Playout* playout, Position* position) noexcept nogil:
        """False if the rules, a short mate or the cache gave the result, and it is backed up."""
        cdef Evaluation* entry = &playout.evaluation
        cdef uint64_t key = self.cache_key(position)
        if self.cache is not None:
            prefetch(self.cache.place_of(key))
        cdef Proof proof = judge(position, &self.rules) if playout.depth else <Proof>UNPROVEN
        if proof == UNPROVEN:
            entry[0] = Evaluation(key, 0, 0, 0)
            entry.count = useful_moves(position, playout.moves)
            if entry.count == 0:
                proof = BY_MATE
        if proof != UNPROVEN:
            self.settle(playout, proof)
            return False

        cdef bint cached = self.cache is not None and self.cache.find(entry, playout.priors)
        cdef int plies, depth = mate_depth(position, &self.rules) if playout.depth else 0
        if depth > entry.mate_depth:
            plies = short_mate(position, depth).plies
            if plies:
                self.settle(playout, BY_MATE + plies)
                return False
            # "No mate" is cached only if no repetition on this path could have spoilt one.
            if not position.state.repetitive:
                entry.mate_depth = depth
        if cached:
            self.lock.acquire()
            self.expand(playout, True)
            self.lock.release()
        return not cached

    cdef void settle(self, Playout* playout, Proof proof) noexcept nogil:
        self.lock.acquire()
        playout.path[playout.depth].shape = FRESH
        spread_proof(&self.tree, playout, proof)
        self.finish(playout, self.value_of(proof, playout.side ^ 1))
        self.lock.release()

    cdef void expand(self, Playout* playout, bint cached) noexcept nogil:
        """The caller holds the lock."""
        cdef Edge[MAX_MOVES] edges
        cdef int i, count = playout.evaluation.count
        for i in range(count):
            edges[i] = <Edge>playout.priors[i] << 16 | playout.moves[i]
        store_edges(&self.tree, playout.path[playout.depth], edges, count)
        self.finish(playout, 1 - <double>playout.evaluation.value)
        self.counts.cache_hits += cached
        self.counts.evaluations += not cached

    cdef bint read_row(self, Batch batch, int row) noexcept nogil:
        """Compute a row's priors, and cache them. False if its outputs are NaN or out of range."""
        cdef Playout* playout = &batch.playouts[row]
        if self.cache is not None:
            prefetch(self.cache.place_of(playout.evaluation.key))
        playout.evaluation.value = batch.value[row]
        if not (
            0 <= batch.value[row] <= 1
            and softmax(
                playout, &batch.policy[row, 0], batch.half_logits, self.temperature, playout.priors
            )
        ):
            return False
        if self.cache is not None:
            self.cache.store(&playout.evaluation, playout.priors)
        return True

    cdef int apply_rows(self, Batch batch, int first, int end) noexcept nogil:
        """Returns `end`, or the first row whose outputs are bad."""
        cdef int row, stop = first
        while stop < end and self.read_row(batch, stop):
            stop += 1
        # Under one lock, so that the nodes near the root move to this core's cache only once.
        self.lock.acquire()
        for row in range(first, stop):
            self.expand(&batch.playouts[row], False)
        self.lock.release()
        return stop

    cdef void empty(self, Batch batch, int first_unused) noexcept nogil:
        """Take back the batch's collisions, and its playouts from `first_unused` on."""
        cdef Playout* playout
        cdef int row
        self.lock.acquire()
        for row in range(first_unused, batch.count):
            playout = &batch.playouts[row]
            playout.path[playout.depth].shape = FRESH
            withdraw(playout.path, playout.depth + 1)
            self.unstarted += playout.depth > 0
        withdraw(batch.collided, batch.collided_nodes)
        self.lock.release()
        batch.count = batch.collisions = batch.collided_nodes = 0
