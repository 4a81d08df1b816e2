//go:build cuda

// The program links none of NVIDIA's libraries, so that it starts where they are missing. It defines
// their functions itself, each as a call through a pointer that is filled at run time. The compiler
// holds each definition to its declaration in include, whose macros also choose the function's version.
// They are hidden, so that the libraries still find each other and not these.

#include <cublasLt.h>
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include "bind.h"

#define DRIVER(X) \
	X(CUresult, cuCtxSetCurrent, (CUcontext a), (a)) \
	X(CUresult, cuDeviceGet, (CUdevice *a, int b), (a, b)) \
	X(CUresult, cuDeviceGetAttribute, (int *a, CUdevice_attribute b, CUdevice c), (a, b, c)) \
	X(CUresult, cuDeviceGetCount, (int *a), (a)) \
	X(CUresult, cuDeviceGetName, (char *a, int b, CUdevice c), (a, b, c)) \
	X(CUresult, cuDevicePrimaryCtxRelease, (CUdevice a), (a)) \
	X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *a, CUdevice b), (a, b)) \
	X(CUresult, cuDeviceTotalMem, (size_t *a, CUdevice b), (a, b)) \
	X(CUresult, cuDriverGetVersion, (int *a), (a)) \
	X(CUresult, cuEventCreate, (CUevent *a, unsigned b), (a, b)) \
	X(CUresult, cuEventDestroy, (CUevent a), (a)) \
	X(CUresult, cuEventElapsedTime, (float *a, CUevent b, CUevent c), (a, b, c)) \
	X(CUresult, cuEventRecord, (CUevent a, CUstream b), (a, b)) \
	X(CUresult, cuEventSynchronize, (CUevent a), (a)) \
	X(CUresult, cuGetErrorString, (CUresult a, const char **b), (a, b)) \
	X(CUresult, cuGraphDestroy, (CUgraph a), (a)) \
	X(CUresult, cuGraphExecDestroy, (CUgraphExec a), (a)) \
	X(CUresult, cuGraphInstantiateWithFlags, (CUgraphExec *a, CUgraph b, unsigned long long c), (a, b, c)) \
	X(CUresult, cuGraphLaunch, (CUgraphExec a, CUstream b), (a, b)) \
	X(CUresult, cuLaunchKernel, \
	  (CUfunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, unsigned h, CUstream i, void **j, void **k), \
	  (a, b, c, d, e, f, g, h, i, j, k)) \
	X(CUresult, cuMemAlloc, (CUdeviceptr *a, size_t b), (a, b)) \
	X(CUresult, cuMemFree, (CUdeviceptr a), (a)) \
	X(CUresult, cuMemFreeHost, (void *a), (a)) \
	X(CUresult, cuMemGetInfo, (size_t *a, size_t *b), (a, b)) \
	X(CUresult, cuMemHostAlloc, (void **a, size_t b, unsigned c), (a, b, c)) \
	X(CUresult, cuMemcpyDtoDAsync, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d)) \
	X(CUresult, cuMemcpyDtoH, (void *a, CUdeviceptr b, size_t c), (a, b, c)) \
	X(CUresult, cuMemcpyHtoDAsync, (CUdeviceptr a, const void *b, size_t c, CUstream d), (a, b, c, d)) \
	X(CUresult, cuMemsetD8Async, (CUdeviceptr a, unsigned char b, size_t c, CUstream d), (a, b, c, d)) \
	X(CUresult, cuModuleGetFunction, (CUfunction *a, CUmodule b, const char *c), (a, b, c)) \
	X(CUresult, cuModuleLoadData, (CUmodule *a, const void *b), (a, b)) \
	X(CUresult, cuModuleUnload, (CUmodule a), (a)) \
	X(CUresult, cuProfilerStart, (void), ()) \
	X(CUresult, cuProfilerStop, (void), ()) \
	X(CUresult, cuStreamBeginCapture, (CUstream a, CUstreamCaptureMode b), (a, b)) \
	X(CUresult, cuStreamCreate, (CUstream *a, unsigned b), (a, b)) \
	X(CUresult, cuStreamDestroy, (CUstream a), (a)) \
	X(CUresult, cuStreamEndCapture, (CUstream a, CUgraph *b), (a, b)) \
	X(CUresult, cuStreamSynchronize, (CUstream a), (a)) \
	X(CUresult, cuStreamWaitEvent, (CUstream a, CUevent b, unsigned c), (a, b, c))

#define NVRTC(X) \
	X(nvrtcResult, nvrtcCompileProgram, (nvrtcProgram a, int b, const char *const *c), (a, b, c)) \
	X(nvrtcResult, nvrtcCreateProgram, \
	  (nvrtcProgram *a, const char *b, const char *c, int d, const char *const *e, const char *const *f), (a, b, c, d, e, f)) \
	X(nvrtcResult, nvrtcDestroyProgram, (nvrtcProgram *a), (a)) \
	X(nvrtcResult, nvrtcGetCUBIN, (nvrtcProgram a, char *b), (a, b)) \
	X(nvrtcResult, nvrtcGetCUBINSize, (nvrtcProgram a, size_t *b), (a, b)) \
	X(const char *, nvrtcGetErrorString, (nvrtcResult a), (a)) \
	X(nvrtcResult, nvrtcGetProgramLog, (nvrtcProgram a, char *b), (a, b)) \
	X(nvrtcResult, nvrtcGetProgramLogSize, (nvrtcProgram a, size_t *b), (a, b)) \
	X(nvrtcResult, nvrtcVersion, (int *a, int *b), (a, b))

#define CUBLASLT(X) \
	X(cublasStatus_t, cublasLtCreate, (cublasLtHandle_t *a), (a)) \
	X(cublasStatus_t, cublasLtDestroy, (cublasLtHandle_t a), (a)) \
	X(const char *, cublasLtGetStatusName, (cublasStatus_t a), (a)) \
	X(size_t, cublasLtGetVersion, (void), ()) \
	X(cublasStatus_t, cublasLtMatmul, \
	  (cublasLtHandle_t a, cublasLtMatmulDesc_t b, const void *c, const void *d, cublasLtMatrixLayout_t e, const void *f, \
	   cublasLtMatrixLayout_t g, const void *h, const void *i, cublasLtMatrixLayout_t j, void *k, cublasLtMatrixLayout_t l, \
	   const cublasLtMatmulAlgo_t *m, void *n, size_t o, cudaStream_t p), \
	  (a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)) \
	X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, \
	  (cublasLtHandle_t a, cublasLtMatmulDesc_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatrixLayout_t e, \
	   cublasLtMatrixLayout_t f, cublasLtMatmulPreference_t g, int h, cublasLtMatmulHeuristicResult_t i[], int *j), \
	  (a, b, c, d, e, f, g, h, i, j)) \
	X(cublasStatus_t, cublasLtMatmulDescCreate, (cublasLtMatmulDesc_t *a, cublasComputeType_t b, cudaDataType_t c), (a, b, c)) \
	X(cublasStatus_t, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t a), (a)) \
	X(cublasStatus_t, cublasLtMatmulDescSetAttribute, \
	  (cublasLtMatmulDesc_t a, cublasLtMatmulDescAttributes_t b, const void *c, size_t d), (a, b, c, d)) \
	X(cublasStatus_t, cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t *a), (a)) \
	X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t a), (a)) \
	X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute, \
	  (cublasLtMatmulPreference_t a, cublasLtMatmulPreferenceAttributes_t b, const void *c, size_t d), (a, b, c, d)) \
	X(cublasStatus_t, cublasLtMatrixLayoutCreate, \
	  (cublasLtMatrixLayout_t *a, cudaDataType b, uint64_t c, uint64_t d, int64_t e), (a, b, c, d, e)) \
	X(cublasStatus_t, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t a), (a)) \
	X(cublasStatus_t, cublasLtMatrixLayoutSetAttribute, \
	  (cublasLtMatrixLayout_t a, cublasLtMatrixLayoutAttribute_t b, const void *c, size_t d), (a, b, c, d))

#define CUDNN(X) \
	X(cudnnStatus_t, cudnnBackendCreateDescriptor, (cudnnBackendDescriptorType_t a, cudnnBackendDescriptor_t *b), (a, b)) \
	X(cudnnStatus_t, cudnnBackendDestroyDescriptor, (cudnnBackendDescriptor_t a), (a)) \
	X(cudnnStatus_t, cudnnBackendExecute, (cudnnHandle_t a, cudnnBackendDescriptor_t b, cudnnBackendDescriptor_t c), (a, b, c)) \
	X(cudnnStatus_t, cudnnBackendFinalize, (cudnnBackendDescriptor_t a), (a)) \
	X(cudnnStatus_t, cudnnBackendGetAttribute, \
	  (cudnnBackendDescriptor_t a, cudnnBackendAttributeName_t b, cudnnBackendAttributeType_t c, int64_t d, int64_t *e, void *f), \
	  (a, b, c, d, e, f)) \
	X(cudnnStatus_t, cudnnBackendSetAttribute, \
	  (cudnnBackendDescriptor_t a, cudnnBackendAttributeName_t b, cudnnBackendAttributeType_t c, int64_t d, const void *e), \
	  (a, b, c, d, e)) \
	X(cudnnStatus_t, cudnnCreate, (cudnnHandle_t *a), (a)) \
	X(cudnnStatus_t, cudnnDestroy, (cudnnHandle_t a), (a)) \
	X(size_t, cudnnGetCudartVersion, (void), ()) \
	X(const char *, cudnnGetErrorString, (cudnnStatus_t a), (a)) \
	X(void, cudnnGetLastErrorString, (char *a, size_t b), (a, b)) \
	X(size_t, cudnnGetVersion, (void), ()) \
	X(cudnnStatus_t, cudnnSetStream, (cudnnHandle_t a, cudaStream_t b), (a, b))

#define NVTX(X) \
	X(void, nvtxRangeEnd, (uint64_t a), (a)) \
	X(uint64_t, nvtxRangeStartA, (const char *a), (a))

#define HIDDEN __attribute__((visibility("hidden")))
#define QUOTED(name) #name

#define DEFINE(result, name, parameters, arguments) \
	static __typeof__(name) *real_##name; \
	HIDDEN result name parameters { return real_##name arguments; }

#define BIND(result, name, parameters, arguments) \
	if (!(real_##name = dlsym(library, QUOTED(name)))) return QUOTED(name);

DRIVER(DEFINE)
NVRTC(DEFINE)
CUBLASLT(DEFINE)
CUDNN(DEFINE)
NVTX(DEFINE)

// cu calls cuInit before main, and ends the process if that fails.
static __typeof__(cuInit) *real_cuInit;
HIDDEN CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }
CUresult start_driver(void) { return real_cuInit(0); }

const char *bind_driver(void *library) { BIND(, cuInit, , ) DRIVER(BIND) return NULL; }
const char *bind_nvrtc(void *library) { NVRTC(BIND) return NULL; }
const char *bind_cublaslt(void *library) { CUBLASLT(BIND) return NULL; }
const char *bind_cudnn(void *library) { CUDNN(BIND) return NULL; }
const char *bind_nvtx(void *library) { NVTX(BIND) return NULL; }
