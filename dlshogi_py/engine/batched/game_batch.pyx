"""The games that fill one slot of an evaluator, each with a row of it.

A game has one playout in flight at most. So no virtual visit changes its search, which comes out
the same whatever games it shares a batch with.
"""

cimport cython
from cpython.ref cimport PyObject
from libcpp.vector cimport vector

from dlshogi_py.engine.search.batch cimport Batch
from dlshogi_py.engine.batched.root_search cimport RootSearch

from dlshogi_py.engine.search.search import BAD_OUTPUTS
from dlshogi_py.util.errors import UserError


@cython.final
cdef class GameBatch:
    cdef Batch batch
    cdef list owned  # keeps alive what `roots` points at
    cdef vector[PyObject*] roots
    cdef vector[int] owners  # for each row, the index in `roots` of its search
    cdef vector[int] waiting  # the searches that have no row
    cdef vector[int] over  # the searches that ended in the last `gather`

    def __cinit__(self, slot, roots):
        self.batch, self.owned = Batch(slot), list(roots)
        if len(self.owned) > self.batch.capacity:
            raise ValueError("there are more games than rows")
        for root in self.owned:
            self.waiting.push_back(self.roots.size())
            self.roots.push_back(<PyObject*><RootSearch?>root)
        self.owners.resize(self.roots.size())
        self.over.reserve(self.roots.size())

    @property
    def count(self):
        return self.batch.count

    def gather(self):
        cdef int i, index, row, kept = 0
        self.over.clear()
        with nogil:
            for i in range(<int>self.waiting.size()):
                index, row = self.waiting[i], self.batch.count
                while (<RootSearch>self.roots[index]).active and self.batch.count == row:
                    if not (<RootSearch>self.roots[index]).play_out(self.batch):
                        (<RootSearch>self.roots[index]).active = False
                        self.over.push_back(index)
                if self.batch.count > row:
                    self.owners[row] = index
                else:
                    self.waiting[kept] = index
                    kept += 1
        self.waiting.resize(kept)
        return self.over

    def apply(self):
        cdef int row
        cdef PyObject* owner
        cdef bint sound = True
        with nogil:
            for row in range(self.batch.count):
                owner = self.roots[self.owners[row]]
                sound &= (<RootSearch>owner).search.read_rows(self.batch, row, row + 1) > row
            self.batch.back_up_from(0)
        for row in range(self.batch.count):
            self.waiting.push_back(self.owners[row])
        self.batch.count = 0
        if not sound:
            for root in self.owned:
                (<RootSearch>root).active = False
            raise UserError(BAD_OUTPUTS)
