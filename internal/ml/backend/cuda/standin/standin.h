// A stand-in for NVIDIA's driver, cuBLASLt and cuDNN, which computes on the processor. It is
// compiled against the real headers and runs the real kernels' source, so the whole device can be
// tested without a GPU. It follows NVIDIA's manuals, and is as unhelpful as they allow:
//
//   - Queued work runs only when something waits for it, so a missing wait reads stale data.
//   - New memory holds NaNs, and ends at a page that cannot be touched.
//   - A call needs a current context on its thread, and addresses within one allocation.
//
// These variables are read at each call:
//
//   STANDIN_GPUS        how many there are (2)
//   STANDIN_CAPABILITY  their compute capability (90)
//   STANDIN_MIB         their memory (16384)
//   STANDIN_FAIL        the name of a call that fails, "attention" for cuDNN to offer no engine, or "restore" for it to refuse a stored plan
//   STANDIN_WRONG       if set, convolutions flip their kernels, and report nothing
//   STANDIN_IDLE        if set, work is checked but not done, so that real sizes take no time or memory
//   STANDIN_LOG         a file that gets the name of each call, or "kernel" as one runs, and the bytes then in use
#pragma once

#include <cuda.h>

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
	REQUIRE(has_context(), failure)

// The GPUs share their tables and the simulated grid, so threads that use different ones take turns.
inline std::recursive_mutex one_at_a_time;

constexpr unsigned BLOCK = 256;

bool fails(const char *call);
bool has_context();
bool is_stream(CUstream);
bool on_device(const void *address, int64_t bytes);
void enqueue(CUstream, std::function<void()> work);

// A Kernel reads its arguments, and returns what one thread does with them.
using Kernel = std::function<std::function<void()>(void **arguments)>;
const Kernel *find_kernel(const std::string &name);
void run_grid(unsigned blocks, const std::function<void()> &thread);

inline float __uint_as_float(unsigned bits) {
	float x;
	memcpy(&x, &bits, 4);
	return x;
}

inline unsigned short round_to_bf16(float x) {
	unsigned bits;
	memcpy(&bits, &x, 4);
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

// dot sums in float32 and in order, which is the least accurate that a GPU may be.
inline float dot(const float *a, const float *b, int64_t n, float sum = 0) {
	for (int64_t i = 0; i < n; i++) sum += a[i] * b[i];
	return sum;
}
