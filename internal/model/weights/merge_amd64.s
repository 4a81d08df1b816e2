#include "textflag.h"

// EACH applies op to the eight sums, with the offset in bytes of each one's columns.
#define EACH(op) op(0, Y0); op(32, Y1); op(64, Y2); op(96, Y3); op(128, Y4); op(160, Y5); op(192, Y6); op(224, Y7)
#define CLEAR(at, sum) VXORPS sum, sum, sum
#define ADD_ROW(at, sum) VFMADD231PS at(SI), Y8, sum
#define STORE(at, sum) VADDPS at(DI), sum, sum; VMOVUPS sum, at(DI)

// func addRowsAVX2(dst, factors, rows *float32, rank int)
TEXT ·addRowsAVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ factors+8(FP), AX
	MOVQ rows+16(FP), SI
	MOVQ rank+24(FP), CX
	EACH(CLEAR)

row:
	VBROADCASTSS (AX), Y8
	EACH(ADD_ROW)
	ADDQ $4, AX
	ADDQ $256, SI
	DECQ CX
	JNZ  row

	EACH(STORE)
	VZEROUPPER
	RET
