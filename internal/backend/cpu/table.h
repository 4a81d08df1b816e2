// Defines the function TABLE, which returns the kernels for one instruction set.
// Their products round both factors to OPERAND, and add them up with DOT.
#ifndef SUM
#define SUM vec // the type of their sums
#endif

#include "vector.h"

#include "multiply.h"
#include "pack.h"
#include "rowwise.h"

const kernels *TABLE(void) {
	static const kernels table = {
		TILE_ROWS, TILE_COLS, OPERAND, pack, pack_transposed, multiply, softmax, convert, activate, add, normalize, rotate, spin,
	};
	return &table;
}
