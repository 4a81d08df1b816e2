//go:build cgo

#include "neon.h"

#define TABLE neon_kernels
#define OPERAND F32
#define DOT fmadd
#include "table.h"
