"""One game's search, a playout at a time, under the root rule of self-play."""

cimport cython
from libc.math cimport log, pow
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from dlshogi_py.engine.search.cells cimport EDGES_A_CELL, Branch, Chain, Pool, return_chain
from dlshogi_py.engine.search.children cimport add_child, first_child, next_child, open_branch
from dlshogi_py.engine.search.descent cimport value_of
from dlshogi_py.engine.search.node cimport (
    LEAF, link_of, mean_value, move_of, pack_prior, prior_of, proof_of, rank, shape_of,
)
from dlshogi_py.engine.search.proof cimport UNPROVEN, Proof, loses, wins
from dlshogi_py.engine.search.tree cimport Tree, clear, tidy
from dlshogi_py.rules.core cimport MAX_MOVES
from dlshogi_py.rules.game cimport Game
from dlshogi_py.engine.batched.rng cimport gamma_draw, gumbel_draw, uniform
from dlshogi_py.engine.batched.gumbel cimport Arm

cdef enum:
    POLICY_VISITS = 10000  # Gumbel's policy is stored as visits that add up to about this
    LOOKS = 8  # in a whole search, at whether it has settled
    LEAST_BETWEEN_LOOKS = 4  # playouts


@cython.final
cdef class RootSearch:
    def __cinit__(
        self, Search search not None, bint gumbel, int considered, double alpha, double noise_share,
        double early_stop=0,
    ):
        self.search, self.gumbel, self.considered = search, gumbel, max(considered, 1)
        self.alpha, self.noise_share, self.early_stop = alpha, noise_share, early_stop
        self.halving = Halving()
        # So that nothing is allocated without the GIL.
        self.halving.arms.reserve(MAX_MOVES)
        self.moves.reserve(MAX_MOVES)
        self.children.reserve(MAX_MOVES)
        self.last_shares.reserve(MAX_MOVES)

    def begin(self, Game game not None, settings, int playouts, bint noisy, uint64_t seed):
        if self.active:
            raise RuntimeError("the last search is not over")
        if settings is not self.search.settings:
            self.search.configure(settings, game)
        with nogil:
            clear(&self.search.tree)
        self.search.start_on(game, max(playouts, 1))
        self.playouts, self.noisy, self.rng = max(playouts, 1), noisy, seed
        self.active, self.prepared, self.last_arm = True, False, -1
        self.next_look = max(playouts // LOOKS, LEAST_BETWEEN_LOOKS)
        self.last_shares.clear()

    cdef bint play_out(self, Batch batch) noexcept nogil:
        """Start one playout, which may take a row of `batch`. False if the search is over."""
        cdef int row = batch.count
        cdef Tree* tree = &self.search.tree
        cdef bint opened = shape_of(tree.root.status.load()) >= LEAF
        if opened and not self.prepared:
            self.prepared = True
            if self.gumbel:
                self.draw_arms()
            elif self.noisy:
                self.add_dirichlet()
        self.note_last_arm()
        if self.search.unstarted.load() == 0 or self.search.halted.load():
            return False
        # Gumbel's rule shares its playouts out beforehand, so it needs them all.
        if self.early_stop and not self.gumbel and self.has_settled():
            return False
        if self.gumbel and self.prepared:
            self.last_arm = self.halving.next_arm()
            self.search.forced = self.children[self.last_arm]
        tidy(tree, 1)
        cdef bint started = self.search.start_playouts(batch, 1, 0)
        if opened and batch.count == row:
            if not started or loses(proof_of(self.best_child().status.load())):  # a win is proved
                self.search.halted.store(True)
        return True

    cdef bint has_settled(self) noexcept nogil:
        """Whether the playouts since the last look have hardly changed the shares of the visits."""
        cdef Tree* tree = &self.search.tree
        if <int>self.search.finished_playouts.load() < self.next_look:
            return False
        self.next_look += max(self.playouts // LOOKS, LEAST_BETWEEN_LOOKS)
        cdef Node* child = first_child(&tree.pool, &tree.root)
        cdef double share, divergence = 0, total = tree.root.visits.load() - 1.0
        cdef size_t i = 0, known = self.last_shares.size()
        while child != NULL:  # a new child comes after the earlier ones
            share = child.visits.load() / total
            if i >= known:
                self.last_shares.push_back(0)
            elif self.last_shares[i] > 0:
                divergence += self.last_shares[i] * log(self.last_shares[i] / share)
            self.last_shares[i] = share
            child, i = next_child(&tree.pool, child), i + 1
        return known > 0 and divergence < self.early_stop

    cdef Node* best_child(self) noexcept nogil:
        cdef Tree* tree = &self.search.tree
        cdef Node* best = first_child(&tree.pool, &tree.root)
        cdef Node* child = best
        while child != NULL:
            if rank(child) > rank(best):
                best = child
            child = next_child(&tree.pool, child)
        return best

    cdef int root_edges(self, Edge** edges) noexcept nogil:
        cdef Pool* pool = &self.search.tree.pool
        cdef unsigned cell = link_of(self.search.tree.root.status.load())
        cdef int i, count = 0
        while cell:
            for i in range(EDGES_A_CELL):
                if pool.cells[cell].edges.edges[i]:
                    edges[count] = &pool.cells[cell].edges.edges[i]
                    count += 1
            cell = pool.cells[cell].edges.next
        return count

    cdef void add_dirichlet(self) noexcept nogil:
        cdef Edge* edges[MAX_MOVES]
        cdef double[MAX_MOVES] noise
        cdef double prior, total = 1e-300
        cdef int i, count = self.root_edges(edges)
        for i in range(count):
            noise[i] = gamma_draw(&self.rng, self.alpha)
            total += noise[i]
        for i in range(count):
            prior = prior_of(edges[i][0])
            prior += self.noise_share * (noise[i] / total - prior)
            edges[i][0] = <Edge>pack_prior(prior) << 16 | <Move>edges[i][0]

    cdef void draw_arms(self) noexcept nogil:
        cdef Tree* tree = &self.search.tree
        cdef Edge* edges[MAX_MOVES]
        cdef Arm[MAX_MOVES] arms
        cdef pair[double, int] order[MAX_MOVES]
        cdef int i, place, count = self.root_edges(edges)
        for i in range(count):
            arms[i].logit = log(prior_of(edges[i][0]))
            arms[i].gumbel = gumbel_draw(&self.rng) if self.noisy else 0
            arms[i].value = arms[i].visits = 0
            order[i] = pair[double, int](-arms[i].logit - arms[i].gumbel, i)
        sort(&order[0], &order[0] + count)
        self.halving.arms.resize(count)
        self.moves.resize(count)
        for place in range(count):
            i = order[place].second
            self.halving.arms[place], self.moves[place] = arms[i], <Move>edges[i][0]
            # The tree adds children in falling order of prior. Writing the arm's rank in place of
            # its prior makes it add them in the arms' order.
            edges[i][0] = <Edge>(count - place) << 16 | self.moves[place]
        self.halving.start(1 - mean_value(&tree.root), self.playouts, self.considered)
        self.children.resize(self.halving.considered)
        cdef Chain chain = Chain(0, 0)
        cdef Branch* head = open_branch(&tree.pool, &chain, &tree.root)  # an empty tree has room
        self.children[0] = head.nodes
        for i in range(1, self.halving.considered):
            self.children[i] = add_child(&tree.pool, &chain, head, self.children[i - 1])
        return_chain(&tree.pool, &chain)

    cdef void note_last_arm(self) noexcept nogil:
        cdef Arm* arm
        if self.last_arm >= 0:
            arm = &self.halving.arms[self.last_arm]
            arm.visits += 1
            arm.value = self.win_rate(self.children[self.last_arm])
            self.last_arm = -1

    cdef double win_rate(self, Node* child) noexcept nogil:
        cdef Proof proof = proof_of(child.status.load())
        if proof != UNPROVEN:
            return value_of(&self.search.parameters, proof, self.search.game.position.side)
        return mean_value(child) if child.visits.load() else 0.5

    def result(self, double temperature, double cutoff=1):
        cdef Node* best = self.best_child()
        if self.active or best == NULL:
            raise RuntimeError("no search has ended here")
        if loses(proof_of(best.status.load())):
            return move_of(best), 1.0, [(move_of(best), 1)]
        if self.gumbel:
            return self.gumbel_result(cutoff)
        return self.puct_result(best, temperature, cutoff)

    cdef tuple gumbel_result(self, double cutoff):
        cdef double[MAX_MOVES] policy
        self.halving.improve(policy)
        cdef int i, chosen = self.halving.winner(policy, cutoff)
        target = [
            (self.moves[i], <int>(POLICY_VISITS * policy[i] + 0.5))
            for i in range(<int>self.moves.size()) if POLICY_VISITS * policy[i] >= 0.5
        ]
        return self.moves[chosen], self.halving.arms[chosen].value, target

    cdef Node* leader(self, Node* best, double cutoff, double* floor) noexcept:
        """The most visited move whose win rate reaches `floor`, which is `cutoff` below the best.

        Noise can give a poor move the most visits. But with few visits a win rate is mostly luck,
        so the best is sought among the moves that have half as many as the most visited.
        """
        cdef Tree* tree = &self.search.tree
        cdef Node* child = first_child(&tree.pool, &tree.root)
        cdef Node* leader = NULL
        floor[0] = self.win_rate(best) - cutoff
        while child != NULL:
            if 2 * child.visits.load() >= max(best.visits.load(), 1):
                floor[0] = max(floor[0], self.win_rate(child) - cutoff)
            child = next_child(&tree.pool, child)
        child = first_child(&tree.pool, &tree.root)
        while child != NULL:
            if self.win_rate(child) >= floor[0] and (leader == NULL or rank(child) > rank(leader)):
                leader = child
            child = next_child(&tree.pool, child)
        return leader

    cdef tuple puct_result(self, Node* best, double temperature, double cutoff):
        cdef Tree* tree = &self.search.tree
        cdef Node* child = first_child(&tree.pool, &tree.root)
        cdef double floor, visits, weight, total = 0, most = best.visits.load()
        cdef double shrink = min(1.0, 65535 / max(most, 1.0))
        # The win rate of a move with fewer visits does not show that it is close to the best.
        cdef double least = max(2.0, most / 10) if cutoff < 1 else 0
        if wins(proof_of(best.status.load())):  # every move that was tried loses
            return move_of(best), 0.0, [(move_of(best), 1)]
        cdef Node* leader = self.leader(best, cutoff, &floor)
        cdef Node* chosen = leader
        target = []
        while child != NULL:
            visits = child.visits.load()
            if visits * shrink >= 1 and not wins(proof_of(child.status.load())):
                target.append((move_of(child), <int>(visits * shrink)))
                if temperature > 0 and visits >= least and self.win_rate(child) >= floor:
                    weight = pow(visits / most, 1 / temperature)
                    total += weight
                    if uniform(&self.rng) * total < weight:
                        chosen = child
            child = next_child(&tree.pool, child)
        return move_of(chosen), self.win_rate(leader), target
