/* The constants that Cython and C share. costs.pxi and automaton.pxi explain them. */

#ifndef CNFMCE_COSTS_H
#define CNFMCE_COSTS_H

#include <stdint.h>

#define ONE_TOKEN (INT64_C(1) << 24)
#define STRADDLE_PENALTY (ONE_TOKEN / 20)

enum { LENGTH_BITS = 12, LENGTH_MASK = (1 << LENGTH_BITS) - 1 };
enum { ROW_WORDS = 8, LINK = 1 << 30 }; /* every edge is less than LINK */
enum { ROWS_AHEAD = 64 };               /* how many positions ahead a row of edges is fetched */

#endif
