"""Sequential halving over moves drawn without replacement, and the improved policy."""

from libc.math cimport exp


cdef inline double sigma(double value, int most_visits) noexcept nogil:
    """The paper's, with c_visit 50 and c_scale 1, on win rates from 0 to 1."""
    return (50 + most_visits) * value


cdef class Halving:
    cdef void start(self, double root_value, int playouts, int considered) noexcept nogil:
        self.root_value, self.playouts = root_value, playouts
        self.left = self.considered = min(considered, playouts, <int>self.arms.size())
        self.rounds_done = self.turn = 0
        self.begin_phase()

    cdef void begin_phase(self) noexcept nogil:
        cdef int phases = 1
        while 1 << phases < self.considered:
            phases += 1
        self.rounds_left = max(1, self.playouts // (phases * self.left))

    cdef int next_arm(self) noexcept nogil:
        """An arm that was left out of a round stays a visit behind, and so is never taken again."""
        cdef int arm = self.best_with(self.rounds_done)
        self.turn += 1
        if self.turn == self.left:
            self.turn = 0
            self.rounds_done += 1
            self.rounds_left -= 1
            if self.rounds_left == 0:
                self.left = min(self.left, max(2, self.left // 2))
                self.begin_phase()
        return arm

    cdef int most_visits(self) noexcept nogil:
        cdef int i, most = 0
        for i in range(self.considered):
            most = max(most, self.arms[i].visits)
        return most

    cdef int best_with(self, int visits) noexcept nogil:
        cdef int i, best = 0, most = self.most_visits()
        cdef double score, best_score = -1e300
        for i in range(self.considered):
            if self.arms[i].visits == visits:
                score = self.arms[i].gumbel + self.arms[i].logit
                score += sigma(self.arms[i].value, most) if visits else 0
                if score > best_score:
                    best, best_score = i, score
        return best

    cdef int winner(self, const double* policy, double cutoff) noexcept nogil:
        """The paper's, unless only its noise put it ahead of a clearly better arm.

        A win rate from so few visits can hide a blunder, so the improved policy must agree too.
        """
        cdef int i, chosen = self.best_with(self.most_visits()), best = chosen
        for i in range(self.considered):
            best = i if self.arms[i].visits and policy[i] > policy[best] else best
        if cutoff < 1 and policy[chosen] < policy[best] / 10:
            return best
        return best if self.arms[best].value - self.arms[chosen].value > cutoff else chosen

    cdef void improve(self, double* policy) noexcept nogil:
        """softmax(logits + sigma(completed values)), where an unvisited arm takes v_mix."""
        cdef int i, count = self.arms.size(), visits = 0, most = self.most_visits()
        cdef double prior, seen = 0, weighted = 0, total = 0, peak = -1e300
        for i in range(count):
            if self.arms[i].visits:
                prior = exp(self.arms[i].logit)
                visits += self.arms[i].visits
                seen += prior
                weighted += prior * self.arms[i].value
        cdef double mixed = self.root_value
        if visits:
            mixed = (mixed + visits * weighted / seen) / (1 + visits)
        for i in range(count):
            policy[i] = self.arms[i].logit
            policy[i] += sigma(self.arms[i].value if self.arms[i].visits else mixed, most)
            peak = max(peak, policy[i])
        for i in range(count):
            policy[i] = exp(policy[i] - peak)
            total += policy[i]
        for i in range(count):
            policy[i] /= total


def run_on_known_values(logits, gumbels, values, double root_value, int playouts, int considered):
    cdef Halving rule = Halving()
    cdef vector[double] policy = vector[double](len(logits))
    cdef int arm
    for logit, gumbel, value in zip(logits, gumbels, values, strict=True):
        rule.arms.push_back(Arm(logit, gumbel, value, 0))
    if min(len(logits), playouts, considered) < 1:
        raise ValueError("there is nothing to choose from")
    rule.start(root_value, playouts, considered)
    visited = []
    for _ in range(playouts):
        arm = rule.next_arm()
        rule.arms[arm].visits += 1
        visited.append(arm)
    rule.improve(policy.data())
    return visited, rule.best_with(rule.most_visits()), policy
