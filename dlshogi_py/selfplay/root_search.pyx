"""One game's search, a playout at a time, under the root rule of self-play."""

cimport cython
from libc.math cimport log, pow
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from dlshogi_py.engine.search.playout cimport rank
from dlshogi_py.engine.search.proof cimport UNPROVEN, loses, wins
from dlshogi_py.engine.search.search cimport NOTHING, Descent
from dlshogi_py.engine.search.tree cimport (
    EDGES_A_CELL, LEAF, Tree, add_child, clear, first_child, next_child, pack_prior, unpack_prior,
)
from dlshogi_py.rules.core cimport MAX_MOVES
from dlshogi_py.rules.game cimport Game
from dlshogi_py.selfplay.rng cimport gamma_draw, gumbel_draw, uniform
from dlshogi_py.selfplay.gumbel cimport Arm

cdef enum:
    POLICY_VISITS = 10000  # Gumbel's policy is stored as visits that add up to about this


@cython.final
cdef class RootSearch:
    def __cinit__(
        self, Search search not None, bint gumbel, int considered, double alpha, double noise_share
    ):
        self.search, self.gumbel, self.considered = search, gumbel, max(considered, 1)
        self.alpha, self.noise_share = alpha, noise_share
        self.halving = Halving()
        # So that nothing is allocated without the GIL.
        self.halving.arms.reserve(MAX_MOVES)
        self.moves.reserve(MAX_MOVES)
        self.children.reserve(MAX_MOVES)

    def begin(self, Game game not None, settings, int playouts, bint noisy, uint64_t seed):
        if self.active:
            raise RuntimeError("the last search is not over")
        if settings is not self.search.settings:
            self.search.configure(settings, game)
        clear(&self.search.tree)
        self.search.start_on(game, max(playouts, 1))
        self.playouts, self.noisy, self.rng = max(playouts, 1), noisy, seed
        self.active, self.prepared, self.last_arm = True, False, -1

    cdef bint play_out(self, Batch batch) noexcept nogil:
        """Start one playout, which may take a row of `batch`. False if the search is over."""
        cdef int row = batch.count
        cdef Descent descent
        if not self.prepared and self.search.tree.root.shape == LEAF:
            self.prepared = True
            if self.gumbel:
                self.draw_arms()
            elif self.noisy:
                self.add_dirichlet()
        self.note_last_arm()
        if self.search.unstarted == 0:
            return False
        if self.gumbel and self.prepared:
            self.last_arm = self.halving.next_arm()
            self.search.forced = self.children[self.last_arm]
        descent = self.search.start_playouts(batch, 1)
        if descent == NOTHING:
            self.search.unstarted = 0
        elif batch.count == row and batch.playouts[row].depth > 0:
            if loses(batch.playouts[row].path[1].proof):  # a win is proved
                self.search.unstarted = 0
        return True

    cdef int root_edges(self, Edge** edges) noexcept nogil:
        cdef Tree* tree = &self.search.tree
        cdef unsigned cell = tree.root.link
        cdef int i, count = 0
        while cell:
            for i in range(EDGES_A_CELL):
                if tree.cells[cell].edges.edges[i]:
                    edges[count] = &tree.cells[cell].edges.edges[i]
                    count += 1
            cell = tree.cells[cell].edges.next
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
            prior = unpack_prior(edges[i][0] >> 16)
            prior += self.noise_share * (noise[i] / total - prior)
            edges[i][0] = <Edge>pack_prior(prior) << 16 | <Move>edges[i][0]

    cdef void draw_arms(self) noexcept nogil:
        cdef Tree* tree = &self.search.tree
        cdef Edge* edges[MAX_MOVES]
        cdef Arm[MAX_MOVES] arms
        cdef pair[double, int] order[MAX_MOVES]
        cdef int i, place, count = self.root_edges(edges)
        for i in range(count):
            arms[i].logit = log(unpack_prior(edges[i][0] >> 16))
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
        self.halving.start(
            1 - tree.root.value_sum / tree.root.visits, self.playouts, self.considered
        )
        self.children.resize(self.halving.considered)
        for i in range(self.halving.considered):
            self.children[i] = add_child(tree, &tree.root)  # the tree is empty, so there is room

    cdef void note_last_arm(self) noexcept nogil:
        cdef Arm* arm
        if self.last_arm >= 0:
            arm = &self.halving.arms[self.last_arm]
            arm.visits += 1
            arm.value = self.win_rate(self.children[self.last_arm])
            self.last_arm = -1

    cdef double win_rate(self, Node* child) noexcept nogil:
        if child.proof != UNPROVEN:
            return self.search.value_of(child.proof, self.search.game.position.side)
        return child.value_sum / child.visits if child.visits else 0.5

    def result(self, double temperature):
        cdef Tree* tree = &self.search.tree
        cdef Node* best = first_child(tree, &tree.root)
        cdef Node* child = best
        if self.active or best == NULL:
            raise RuntimeError("no search has ended here")
        while child != NULL:
            if rank(child) > rank(best):
                best = child
            child = next_child(tree, child)
        if loses(best.proof):
            return best.move, 1.0, [(best.move, 1)]
        return self.gumbel_result() if self.gumbel else self.puct_result(best, temperature)

    cdef tuple gumbel_result(self):
        cdef double[MAX_MOVES] policy
        cdef int i, chosen = self.halving.best_with(self.halving.most_visits())
        self.halving.improve(policy)
        target = [
            (self.moves[i], <int>(POLICY_VISITS * policy[i] + 0.5))
            for i in range(<int>self.moves.size()) if POLICY_VISITS * policy[i] >= 0.5
        ]
        return self.moves[chosen], self.halving.arms[chosen].value, target

    cdef tuple puct_result(self, Node* best, double temperature):
        cdef Tree* tree = &self.search.tree
        cdef Node* child = first_child(tree, &tree.root)
        cdef Node* chosen = best
        cdef double weight, total = 0, shrink = min(1.0, 65535.0 / max(best.visits, 1U))
        if wins(best.proof):  # every move that was tried loses
            return best.move, 0.0, [(best.move, 1)]
        target = []
        while child != NULL:
            if child.visits * shrink >= 1 and not wins(child.proof):
                target.append((child.move, <int>(child.visits * shrink)))
                if temperature > 0:
                    weight = pow(<double>child.visits / best.visits, 1 / temperature)
                    total += weight
                    if uniform(&self.rng) * total < weight:
                        chosen = child
            child = next_child(tree, child)
        return chosen.move, self.win_rate(best), target
