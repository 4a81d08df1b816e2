// The Makefile puts this folder first on the include path, so that gorgonia.org/cu compiles
// against the headers of CUDA 12 and 13 alike.
#pragma once
#include_next <cuda.h>

// CUDA 13 changed the parameters of these five. cu wraps them and cosmos calls none.
#undef cuCtxCreate
#undef cuGraphAddDependencies
#undef cuGraphGetEdges
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#define cuCtxCreate retired_cuCtxCreate
#define cuGraphAddDependencies retired_cuGraphAddDependencies
#define cuGraphGetEdges retired_cuGraphGetEdges
#define cuMemAdvise retired_cuMemAdvise
#define cuMemPrefetchAsync retired_cuMemPrefetchAsync
CUresult cuCtxCreate(CUcontext *, unsigned, CUdevice);
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode *, const CUgraphNode *, size_t);
CUresult cuGraphGetEdges(CUgraph, CUgraphNode *, CUgraphNode *, size_t *);
CUresult cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice);
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream);

// Its second version is in no driver before 12.8's.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *, CUevent, CUevent);
