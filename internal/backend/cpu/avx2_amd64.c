//go:build cgo

#define TARGET "avx2,fma,f16c"
#include "avx2.h"

#define TABLE avx2_kernels
#define OPERAND F32
#define DOT fmadd
#include "table.h"
