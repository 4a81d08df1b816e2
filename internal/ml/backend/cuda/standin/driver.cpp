// The driver: devices, memory, streams, events and launches.

#include <elf.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "standin.h"

// The clock advances by a microsecond for each piece of work, so that what is timed is the same in every run.
static int64_t microseconds;

using Regions = std::map<uintptr_t, int64_t>; // sizes by address

struct CUctx_st {
	int retained;
	bool faulted;
	std::set<CUstream> streams;
	Regions memory;
	int64_t used;
	Activity activity;
};

static thread_local CUcontext current;

struct CUgraph_st : std::vector<std::function<void()>> {
	double seconds = 0;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
	CUcontext card = current;
	CUgraph capture = nullptr;
	std::deque<std::function<void()>> queue;
	size_t done = 0;
	double free_at = 0; // when an H100 would have done the queued work

	// take adds so many seconds to that, and returns when they begin.
	double take(double seconds) {
		double start = std::max(free_at, now());
		return free_at = start + seconds, start;
	}
	void compute(double seconds) {
		if (capture) capture->seconds += seconds;
		else if (timed()) {
			double start = take(seconds);
			card->activity.add(start, free_at);
		}
	}

	size_t end() const { return done + queue.size(); }
	void run_until(size_t position) {
		for (; done < position; done++) {
			if (!card->faulted) queue.front()();
			queue.pop_front();
			microseconds++;
		}
	}
};

struct CUevent_st {
	bool timed, sleeping;
	double at = 0; // when an H100 would reach it
	CUcontext card = current;
	CUstream stream = nullptr;
	size_t position = 0;
	std::shared_ptr<int64_t> time;
};

struct CUfunc_st {
	CUcontext card;
	const Kernel *kernel;
	bool dequantizes;
};

struct CUmod_st {
	std::string image;
	CUcontext card = current;
	std::deque<CUfunc_st> functions;
};

int64_t setting(const char *name, int64_t otherwise) { return getenv(name) && *getenv(name) ? atoll(getenv(name)) : otherwise; }

namespace {

constexpr int64_t page = 4096;
constexpr CUresult invalid = CUDA_ERROR_INVALID_VALUE;

bool started;
CUctx_st contexts[8];
thread_local bool capturing;
Regions pinned;

int64_t capacity() { return setting("STANDIN_MIB", 16384) << 20; }
bool idle() { return getenv("STANDIN_IDLE") || timed(); }
int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }

// The real driver gives large allocations whole pages of 2 MiB.
int64_t charged(int64_t bytes) { return round_up(bytes, bytes > 1 << 20 ? 2 << 20 : 512); }

bool within(const Regions &regions, const void *address, int64_t bytes) {
	auto after = regions.upper_bound(uintptr_t(address));
	return after != regions.begin() && uintptr_t(address) + bytes <= std::prev(after)->first + std::prev(after)->second;
}

} // namespace

bool fails(const char *call) {
	if (FILE *log = getenv("STANDIN_LOG") ? fopen(getenv("STANDIN_LOG"), "a") : nullptr) {
		fprintf(log, "%s %lld\n", call, current ? (long long)current->used : 0);
		fclose(log);
	}
	const char *name = getenv("STANDIN_FAIL");
	return name && (call == std::string(name) || call == std::string(name) + "_v2");
}

CUcontext context() { return current; }
bool has_faulted() { return current->faulted; }
bool has_context() { return current && current->retained > 0; }
bool is_stream(CUstream stream) { return current->streams.count(stream); }
bool on_device(const void *address, int64_t bytes) { return within(current->memory, address, bytes); }

void enqueue(CUstream stream, std::function<void()> work) {
	if (stream->capture) stream->capture->push_back(std::move(work));
	else if (!idle()) stream->queue.push_back(std::move(work));
}

void charge(CUstream stream, double bytes, double arithmetic_seconds) { stream->compute(std::max(bytes / h100::memory, arithmetic_seconds)); }

std::string planted(const char *operation, int64_t results) {
	char name[16], fault[16];
	long long size;
	bool given = getenv("STANDIN_FAULT") && sscanf(getenv("STANDIN_FAULT"), "%15[a-z]:%15[a-z]:%lld", name, fault, &size) == 3;
	return given && strcmp(name, operation) == 0 && results > size ? fault : "";
}

void enqueue_fault(CUstream stream, const std::string &fault) {
	if (fault == "sticky") enqueue(stream, [=] { stream->card->faulted = true; });
	if (fault == "crash") enqueue(stream, [] { raise(SIGSEGV); });
	if (fault == "hang") enqueue(stream, [] { for (fails("hang");;) pause(); });
}

CUresult cuInit(unsigned flags) {
	REQUIRE(flags == 0, invalid);
	if (fails(__func__)) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
	started = setting("STANDIN_GPUS", 2) > 0;
	return started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult, const char **text) { return *text = "the stand-in refuses", CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
	REQUIRE(started, CUDA_ERROR_NOT_INITIALIZED);
	return *count = setting("STANDIN_GPUS", 2), CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *gpu, int ordinal) {
	REQUIRE(0 <= ordinal && ordinal < setting("STANDIN_GPUS", 2), CUDA_ERROR_INVALID_DEVICE);
	return *gpu = ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice gpu) { return snprintf(name, size, "Stand-in %d", gpu), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = capacity(), CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice) {
	int capability = setting("STANDIN_CAPABILITY", 90);
	if (name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return *value = capability / 10, CUDA_SUCCESS;
	if (name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return *value = 132, CUDA_SUCCESS;
	if (name == CU_DEVICE_ATTRIBUTE_INTEGRATED) return *value = setting("STANDIN_INTEGRATED", 0), CUDA_SUCCESS;
	if (name == CU_DEVICE_ATTRIBUTE_CLOCK_RATE) return *value = 1830000, CUDA_SUCCESS;
	REQUIRE(name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, invalid);
	return *value = capability % 10, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice gpu) {
	if (fails(__func__)) return CUDA_ERROR_OUT_OF_MEMORY;
	return (*context = &contexts[gpu])->retained++, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu) {
	REQUIRE(contexts[gpu].retained > 0, CUDA_ERROR_INVALID_CONTEXT);
	contexts[gpu].retained--;
	if (timed()) contexts[gpu].activity.finish();
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuMemGetInfo(size_t *free, size_t *total) {
	ENTER(invalid);
	return *free = std::max<int64_t>(capacity() - current->used, 0) / (setting("STANDIN_INTEGRATED", 0) ? 100 : 1), *total = capacity(), CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
	ENTER(invalid);
	REQUIRE(bytes > 0 && !capturing, invalid);
	if (current->used + charged(bytes) > capacity()) return CUDA_ERROR_OUT_OF_MEMORY;
	int64_t room = round_up(bytes, page);
	char *mapping = (char *)mmap(nullptr, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(mapping != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
	if (!idle()) {
		mprotect(mapping, room, PROT_READ | PROT_WRITE);
		memset(mapping, 0xff, room);
	}
	*address = CUdeviceptr(mapping + room - round_up(bytes, 256));
	current->memory[*address] = bytes, current->used += charged(bytes);
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
	ENTER(invalid);
	Regions &memory = current->memory;
	REQUIRE(memory.count(address) && !capturing, invalid);
	munmap((void *)(address / page * page), round_up(memory[address], page) + page);
	current->used -= charged(memory[address]), memory.erase(address);
	return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
	ENTER(invalid);
	return pinned[uintptr_t(*address = malloc(bytes))] = bytes, CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
	ENTER(invalid);
	REQUIRE(pinned.erase(uintptr_t(address)), invalid);
	return free(address), CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && on_device((void *)to, bytes), invalid);
	charge(stream, bytes);
	return enqueue(stream, [=] { memset((void *)to, value, bytes); }), CUDA_SUCCESS;
}

// From memory that is not pinned, the real copy would not overlap other work.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && on_device((void *)to, bytes) && within(pinned, from, bytes), invalid);
	if (timed()) stream->take(bytes / h100::bus);
	return enqueue(stream, [=] { memcpy((void *)to, from, bytes); }), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && on_device((void *)to, bytes) && on_device((void *)from, bytes), invalid);
	REQUIRE(to + bytes <= from || from + bytes <= to, invalid);
	charge(stream, 2.0 * bytes);
	return enqueue(stream, [=] { memcpy((void *)to, (void *)from, bytes); }), CUDA_SUCCESS;
}

// This waits for no stream that was made non-blocking.
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
	if (timed()) wait_until(now() + bytes / h100::bus, false);
	ENTER(invalid);
	REQUIRE(on_device((void *)from, bytes), invalid);
	if (!idle()) memcpy(to, (void *)from, bytes);
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	ENTER(invalid);
	REQUIRE(flags == CU_STREAM_NON_BLOCKING, invalid);
	return current->streams.insert(*stream = new CUstream_st), CUDA_SUCCESS;
}

// The stream itself stays, for the events that were recorded on it.
CUresult cuStreamDestroy(CUstream stream) {
	ENTER(invalid);
	REQUIRE(current->streams.erase(stream), CUDA_ERROR_INVALID_HANDLE);
	return stream->run_until(stream->end()), CUDA_SUCCESS;
}

// Its failure is that of the work, which is therefore over.
CUresult cuStreamSynchronize(CUstream stream) {
	wait_until(stream->free_at, false);
	std::lock_guard turn(one_at_a_time);
	REQUIRE(has_context() && is_stream(stream) && !stream->capture, CUDA_ERROR_INVALID_HANDLE);
	stream->run_until(stream->end());
	return fails(__func__) || has_faulted() ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && flags == 0, invalid);
	stream->free_at = std::max(stream->free_at, event->at);
	if (event->stream && event->stream != stream) enqueue(stream, [then = *event] { then.stream->run_until(then.position); });
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
	ENTER(invalid);
	return *event = new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING), bool(flags & CU_EVENT_BLOCKING_SYNC)}, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
	ENTER(invalid);
	return delete event, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && !stream->capture && event->card == current, CUDA_ERROR_INVALID_HANDLE);
	enqueue(stream, [time = event->time = std::make_shared<int64_t>()] { *time = microseconds; });
	event->at = stream->take(0);
	return event->stream = stream, event->position = stream->end(), CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
	wait_until(event->at, event->sleeping);
	ENTER(CUDA_ERROR_ILLEGAL_ADDRESS);
	if (event->stream) event->stream->run_until(event->position);
	return has_faulted() ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	ENTER(invalid);
	REQUIRE(start->timed && end->timed && start->stream && end->stream, CUDA_ERROR_INVALID_HANDLE);
	REQUIRE(start->position <= start->stream->done && end->position <= end->stream->done, CUDA_ERROR_NOT_READY);
	return *milliseconds = timed() ? 1e3 * (end->at - start->at) : (*end->time - *start->time) / 1e3, CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && !stream->capture, invalid);
	return stream->capture = new CUgraph_st, capturing = true, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
	ENTER(invalid);
	REQUIRE(is_stream(stream) && stream->capture && capturing, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
	return *graph = stream->capture, stream->capture = nullptr, capturing = false, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
	ENTER(invalid);
	REQUIRE(graph && flags == 0, invalid);
	return *executable = new CUgraphExec_st{*graph}, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
	ENTER(invalid);
	REQUIRE(is_stream(stream), CUDA_ERROR_INVALID_HANDLE);
	for (auto &work : *executable) enqueue(stream, work);
	stream->compute(executable->seconds);
	return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }

CUresult cuGraphExecDestroy(CUgraphExec executable) {
	ENTER(invalid);
	return delete executable, CUDA_SUCCESS;
}

// The image is NVRTC's real cubin. It cannot be run, but says which kernels there are.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
	ENTER(invalid);
	auto *elf = (const Elf64_Ehdr *)image;
	REQUIRE(memcmp(elf->e_ident, ELFMAG, SELFMAG) == 0 && elf->e_machine == EM_CUDA, CUDA_ERROR_INVALID_IMAGE);
	return *module = new CUmod_st{{(const char *)image, elf->e_shoff + elf->e_shnum * elf->e_shentsize}}, CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
	ENTER(invalid);
	return delete module, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
	ENTER(invalid);
	REQUIRE(module->image.find(".text." + std::string(name) + '\0') != std::string::npos && find_kernel(name), CUDA_ERROR_NOT_FOUND);
	return *function = &module->functions.emplace_back(CUfunc_st{module->card, find_kernel(name), strstr(name, "dequantize") != nullptr}), CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
	ENTER(invalid);
	REQUIRE(0 < blocks && blocks < 1u << 31 && blocks_y == 1 && blocks_z == 1, invalid);
	REQUIRE(threads == BLOCK && threads_y == 1 && threads_z == 1 && shared == 0 && is_stream(stream) && !extra, invalid);
	REQUIRE(function->card == current, CUDA_ERROR_INVALID_HANDLE);
	std::string fault = planted(function->dequantizes ? "dequantize" : "kernel", int64_t(blocks) * BLOCK);
	enqueue_fault(stream, fault);
	if (fault == "wrong") return CUDA_SUCCESS; // it writes nothing
	charge(stream, function->kernel->bytes(arguments));
	enqueue(stream, [blocks, thread = function->kernel->thread(arguments)] { fails("kernel"), run_grid(blocks, thread); });
	return CUDA_SUCCESS;
}
