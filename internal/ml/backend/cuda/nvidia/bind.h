#include <cuda.h>

// Each of these takes a library from dlopen, and makes its functions callable by their own
// names. It returns the name of one that the library lacks, or NULL.
const char *bind_driver(void *library);
const char *bind_nvrtc(void *library);
const char *bind_cublaslt(void *library);
const char *bind_cudnn(void *library);
const char *bind_nvtx(void *library);

uint64_t nvtxRangeStartA(const char *name);
void nvtxRangeEnd(uint64_t range);

// start_driver is the driver's own cuInit.
CUresult start_driver(void);
