// Defines the function TABLE, which returns the kernels for one instruction set.
// Their products round both factors to OPERAND, and add them up with DOT.
#ifndef SUM
#define SUM vec // the type of their sums
#endif

#include "vector.h"

#include "multiply.h"
#include "pack.h"
#include "rowwise.h"

#include "attend.h"

const kernels *TABLE(void) {
	static const kernels table = {
		TILE_ROWS, TILE_COLS, LANES, OPERAND, pack_transposed, multiply, pack_block, attend, conclude,
		convert, activate, add, mul, normalize, rotate, spin,
	};
	return &table;
}
