"""The compiled kernels: flat buffers in and out, no Spark, no I/O, and no GIL while they work.

The parts are included into one module so that the C compiler can inline across them. Hot loops
index memoryviews rather than pointers, so that a build with CNFMCE_CHECKED=1 checks them.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, PyObject
from cython.view cimport array as cython_array
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset, strchr

cimport cython

import numpy as np

cdef extern from *:
    """
    /* GCC deletes calls to a function that only prefetches, unless it also has an effect. */
    static inline void prefetch(const void *address) {
        __builtin_prefetch(address);
        __asm__ volatile("");
    }
    """
    void prefetch(const void *address) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept nogil

include "buffers.pxi"
include "sampling.pxi"
include "units.pxi"
include "secrets.pxi"
include "mce/costs.pxi"
include "mce/trie.pxi"
include "mce/automaton.pxi"
include "mce/matching.pxi"
include "mce/costing.pxi"
include "mce/dropout.pxi"
include "mce/lattice.pxi"
include "mce/encoder.pxi"
include "mce/cutter.pxi"
include "mce/decoder.pxi"
include "filter/speller.pxi"
include "filter/usage.pxi"
include "filter/contexts.pxi"
include "filter/census.pxi"
include "filter/shapes.pxi"
include "filter/scorer.pxi"
include "count/hashing.pxi"
include "count/key_table.pxi"
include "count/sinks.pxi"
include "count/spans.pxi"
include "count/bag.pxi"
include "count/stretches.pxi"
include "count/ranking.pxi"
