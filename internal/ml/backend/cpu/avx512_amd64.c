//go:build cgo

#define TARGET "avx512f"
#include "avx512.h"

#define TABLE avx512_kernels
#define OPERAND F32
#define DOT fmadd
#include "table.h"
