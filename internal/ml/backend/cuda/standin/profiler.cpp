// A profiler, for NVTX_INJECTION64_PATH. It prints each range as it begins and ends.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "standin.h"

namespace {

std::vector<std::string> ranges;

nvtxRangeId_t begin(const char *name) { return ranges.push_back(name), fprintf(stderr, "begin %s\n", name), ranges.size(); }
void end(nvtxRangeId_t id) { fprintf(stderr, "end %s\n", ranges.at(id - 1).c_str()); }

} // namespace

extern "C" CUresult cuProfilerStart() { return fprintf(stderr, "capture starts\n"), has_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
extern "C" CUresult cuProfilerStop() { return fprintf(stderr, "capture stops\n"), has_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports) {
	NvtxFunctionTable table;
	unsigned size;
	if (!((const NvtxExportTableCallbacks *)exports(NVTX_ETID_CALLBACKS))->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size)) return 0;
	*table[NVTX_CBID_CORE_RangeStartA] = NvtxFunctionPointer(begin);
	*table[NVTX_CBID_CORE_RangeEnd] = NvtxFunctionPointer(end);
	return 1;
}
