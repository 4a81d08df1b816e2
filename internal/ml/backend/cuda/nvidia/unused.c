//go:build cuda

// The functions that gorgonia.org/cu wraps and cosmos does not call. The linker wants them all the same, so each
// is another name for a refusal. To use one, move it to bind.c.

#include <cuda.h>

__attribute__((used)) static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

// The second macro lets the header's macros give each name its version first.
#define ALIASES(...) __asm__(".irp name, " #__VA_ARGS__ "\n.globl \\name\n.hidden \\name\n.set \\name, unsupported\n.endr")
#define UNUSED(...) ALIASES(__VA_ARGS__)

UNUSED(
	cuArray3DCreate, cuArray3DGetDescriptor, cuArrayCreate, cuArrayDestroy, cuArrayGetDescriptor, cuCtxCreate, cuCtxDestroy,
	cuCtxDisablePeerAccess, cuCtxEnablePeerAccess, cuCtxGetApiVersion, cuCtxGetCacheConfig, cuCtxGetCurrent, cuCtxGetDevice,
	cuCtxGetFlags, cuCtxGetLimit, cuCtxGetSharedMemConfig, cuCtxGetStreamPriorityRange, cuCtxPopCurrent, cuCtxPushCurrent,
	cuCtxResetPersistingL2Cache, cuCtxSetCacheConfig, cuCtxSetLimit, cuCtxSetSharedMemConfig, cuCtxSynchronize,
	cuDeviceCanAccessPeer, cuDeviceGetP2PAttribute, cuDeviceGetUuid, cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxReset,
	cuDevicePrimaryCtxSetFlags, cuEventQuery, cuFuncGetAttribute, cuFuncSetCacheConfig, cuFuncSetSharedMemConfig,
	cuGraphAddChildGraphNode, cuGraphAddDependencies, cuGraphAddEmptyNode, cuGraphAddHostNode, cuGraphAddKernelNode,
	cuGraphAddMemcpyNode, cuGraphAddMemsetNode, cuGraphClone, cuGraphCreate, cuGraphDestroyNode, cuGraphGetEdges, cuLinkAddData,
	cuLinkAddFile, cuLinkComplete, cuLinkCreate, cuLinkDestroy, cuMemAdvise, cuMemAllocManaged, cuMemAllocPitch,
	cuMemGetAddressRange, cuMemPrefetchAsync, cuMemcpy, cuMemcpy2D, cuMemcpy2DAsync, cuMemcpy2DUnaligned, cuMemcpy3D,
	cuMemcpy3DAsync, cuMemcpy3DPeer, cuMemcpy3DPeerAsync, cuMemcpyAsync, cuMemcpyAtoA, cuMemcpyAtoD, cuMemcpyAtoH, cuMemcpyAtoHAsync,
	cuMemcpyDtoA, cuMemcpyDtoD, cuMemcpyDtoHAsync, cuMemcpyHtoA, cuMemcpyHtoAAsync, cuMemcpyHtoD, cuMemcpyPeer,
	cuMemcpyPeerAsync, cuMemsetD16, cuMemsetD16Async, cuMemsetD2D16, cuMemsetD2D16Async, cuMemsetD2D32, cuMemsetD2D32Async,
	cuMemsetD2D8, cuMemsetD2D8Async, cuMemsetD32, cuMemsetD32Async, cuMemsetD8, cuModuleGetGlobal, cuModuleGetSurfRef,
	cuModuleGetTexRef, cuModuleLoad, cuModuleLoadDataEx, cuModuleLoadFatBinary, cuOccupancyMaxActiveBlocksPerMultiprocessor,
	cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cuPointerGetAttribute, cuPointerSetAttribute, cuStreamAttachMemAsync,
	cuStreamCreateWithPriority, cuStreamGetFlags, cuStreamGetPriority, cuStreamQuery, cuStreamWaitValue32, cuStreamWriteValue32,
	cuSurfRefGetArray, cuSurfRefSetArray, cuTexRefGetAddress, cuTexRefGetAddressMode, cuTexRefGetArray, cuTexRefGetBorderColor,
	cuTexRefGetFilterMode, cuTexRefGetFlags, cuTexRefGetFormat, cuTexRefGetMaxAnisotropy, cuTexRefSetAddress, cuTexRefSetAddress2D,
	cuTexRefSetAddressMode, cuTexRefSetArray, cuTexRefSetBorderColor, cuTexRefSetFilterMode, cuTexRefSetFlags, cuTexRefSetFormat,
	cuTexRefSetMaxAnisotropy, cuTexRefSetMipmapFilterMode, cuTexRefSetMipmapLevelBias, cuTexRefSetMipmapLevelClamp);
