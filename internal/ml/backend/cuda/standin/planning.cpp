// What NVIDIA's own NVRTC and cuDNN look for in the driver. With these, cuDNN compiles a plan's kernel
// and believes that it has loaded it. They ignore what they are given, so no header declares them here.

#define GIVES(name) extern "C" int name(const void **handle) { return *handle = #name, 0; }
#define SUCCEEDS(name) extern "C" int name() { return 0; }
#define REFUSES(name) extern "C" int name() { return 801; } // CUDA_ERROR_NOT_SUPPORTED

GIVES(cuLibraryLoadData) GIVES(cuLibraryGetKernel) GIVES(cuKernelGetFunction) GIVES(cuCtxGetCurrent)
SUCCEEDS(cuLibraryUnload) SUCCEEDS(cuKernelSetAttribute) SUCCEEDS(cuKernelGetAttribute)

REFUSES(cuGetExportTable) REFUSES(cuGetErrorName) REFUSES(cuTensorMapEncodeTiled) REFUSES(cuTensorMapEncodeIm2col)
REFUSES(cuCtxGetLimit) REFUSES(cuCtxPopCurrent) REFUSES(cuCtxPushCurrent) REFUSES(cuStreamGetCtx)
REFUSES(cuLinkCreate) REFUSES(cuLinkAddData) REFUSES(cuLinkComplete) REFUSES(cuLinkDestroy) REFUSES(cuLibraryLoadFromFile)
REFUSES(cuLaunchCooperativeKernel) REFUSES(cuLaunchKernelEx) REFUSES(cuOccupancyMaxPotentialClusterSize)
