// A stand-in for NVIDIA's driver, cuBLASLt and cuDNN, which computes on the processor. It is
// compiled against the real headers and runs the real kernels' source, so the whole device can be
// tested without a GPU. It follows NVIDIA's manuals, and is as unhelpful as they allow:
//
//   - Queued work runs only when something waits for it, so a missing wait reads stale data.
//   - New memory holds NaNs, and ends at a page that cannot be touched.
//   - A call needs a current context on its thread, and addresses within one allocation.
//   - Each card has its own memory, streams, events, modules and handles.
//   - After a kernel's fault, every call on that card fails.
//   - cuDNN offers other engines for large operations than for small ones.
//   - cuBLASLt has no bf16 before Ampere, and has the faults that NVIDIA lists for overlapping batches and for split sums.
//
// These variables are read at each call:
//
//   STANDIN_GPUS        how many there are (2)
//   STANDIN_CAPABILITY  their compute capability (90)
//   STANDIN_MIB         the memory of each (16384)
//   STANDIN_INTEGRATED  if set, that is the host's, and the driver reports a hundredth of what is free
//   STANDIN_FAIL        the name of a call that fails, "attention" for cuDNN to offer no engine, or "restore" for it to refuse a stored plan
//   STANDIN_WRONG       if set, convolutions flip their kernels, and report nothing
//   STANDIN_FAULT       OPERATION:FAULT:SIZE plants a fault in each convolution, product, product of "integers", attention, (own) kernel or
//                       "dequantize" kernel that has more than SIZE results:
//                       "wrong" numbers at the end, "engine" for the same in cuDNN's first engine only, "unplanned", "sticky", "crash" or "hang"
//   STANDIN_IDLE        if set, work is checked but not done, so that real sizes take no time or memory
//   STANDIN_TIMED       a file. As with STANDIN_IDLE nothing is computed, but waiting for work takes the time that an H100's data sheet implies.
//                       The file gets a line for each millisecond or more in which the card had no kernel to run, and a last one with its busy share
//   STANDIN_LOG         a file that gets the name of each call, or "kernel" as one runs, and the bytes then in use
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

// REQUIRE returns a status, having said which rule the caller broke.
#define REQUIRE(rule, status) \
	do { \
		if (!(rule)) return fprintf(stderr, "stand-in: %s needs %s\n", __func__, #rule), status; \
	} while (0)

// ENTER begins a call that needs a context.
#define ENTER(failure) \
	std::lock_guard turn(one_at_a_time); \
	if (fails(__func__)) return failure; \
	REQUIRE(has_context(), failure); \
	if (has_faulted()) return failure

// The GPUs share their tables and the simulated grid, so threads that use different ones take turns.
inline std::recursive_mutex one_at_a_time;

constexpr unsigned BLOCK = 256;

bool fails(const char *call);
int64_t setting(const char *name, int64_t otherwise);
CUcontext context();
bool has_context();
bool has_faulted();
bool is_stream(CUstream);
bool on_device(const void *address, int64_t bytes);
void enqueue(CUstream, std::function<void()> work);

// The peaks of an H100 SXM, in operations or bytes a second. The bus is PCIe 5. No real kernel reaches them, so a real card waits less for the host.
namespace h100 {
constexpr double fp32 = 67e12, bf16 = 989e12, int8 = 1979e12, memory = 3.35e12, bus = 64e9;
}

// charge gives a stream the time of a kernel: that of its memory traffic, or that of its arithmetic if that is longer.
void charge(CUstream, double bytes, double arithmetic_seconds = 0);

bool timed();
double now(); // in seconds since the stand-in was loaded
// wait_until takes a core, as the real driver does, unless it is told to sleep.
void wait_until(double time, bool sleeping);

// Activity adds up the times at which a card runs kernels.
struct Activity {
	double busy, first, last;

	void add(double from, double to);
	void finish();
};

// planted returns the fault that STANDIN_FAULT gives an operation with so many results, or "".
std::string planted(const char *operation, int64_t results);
// enqueue_fault queues what a fault does to the card or the process, if anything.
void enqueue_fault(CUstream, const std::string &fault);

struct Kernel {
	// thread reads the arguments, and returns what one thread does with them.
	std::function<std::function<void()>(void **arguments)> thread;
	// bytes returns the kernel's memory traffic.
	std::function<double(void **arguments)> bytes;
};
const Kernel *find_kernel(const std::string &name);
void run_grid(unsigned blocks, const std::function<void()> &thread);

inline float __uint_as_float(unsigned bits) {
	float x;
	memcpy(&x, &bits, 4);
	return x;
}

inline unsigned __float_as_uint(float x) {
	unsigned bits;
	memcpy(&bits, &x, 4);
	return bits;
}

inline unsigned short round_to_bf16(float x) {
	unsigned bits = __float_as_uint(x);
	return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Elements are an array of either format.
struct Elements {
	const void *data;
	bool bf16;

	int size() const { return bf16 ? 2 : 4; }
	float get(int64_t i) const { return bf16 ? __uint_as_float(unsigned(((unsigned short *)data)[i]) << 16) : ((float *)data)[i]; }
	void set(int64_t i, float x) const {
		if (bf16) ((unsigned short *)data)[i] = round_to_bf16(x);
		else ((float *)data)[i] = x;
	}
};

// spoiled is result i of n as a wrong kernel gives it. Only the last twentieth are wrong, as they are where an index overflows.
inline float spoiled(float x, int64_t i, int64_t n) { return i >= n - n / 20 - 1 ? 1 - x : x; }

// dot sums in float32 and in order, which is the least accurate that a GPU may be.
inline float dot(const float *a, const float *b, int64_t n, float sum = 0) {
	for (int64_t i = 0; i < n; i++) sum += a[i] * b[i];
	return sum;
}
