// Defines the function TABLE, which returns the kernels for one instruction set.
// Their products round both factors to OPERAND, and add them up with DOT.
#include "vector.h"

#include "multiply.h"
#include "pack.h"
#include "rowwise.h"

#include "attend.h"
#include "attend_one.h"
#include "strassen.h"
#include "winograd.h"

const kernels *TABLE(void) {
	static const kernels table = {
		TILE_ROWS, TILE_COLS, LANES, OPERAND, pack_transposed, multiply, sum_strips, sum_panels, multiply_into, transform,
		pack_block, attend, conclude, attend_one, convert, activate, add, mul, normalize, rotate, spin,
	};
	return &table;
}
