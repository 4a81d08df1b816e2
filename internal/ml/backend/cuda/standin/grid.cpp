// A simulated grid, on which kernels.cu runs as it is.
//
// Each thread of a block is a coroutine. A warp's threads take turns from one shuffle to the next,
// and the warp runs on to a barrier before the next warp starts. A missing barrier therefore gives
// a wrong result, and threads that disagree about a shuffle or a barrier end the process.

#include <ucontext.h>

#include <cmath>
#include <map>
#include <tuple>

#include "standin.h"

namespace {

enum Stop { SHUFFLE, BARRIER, FINISHED };

struct Thread {
	void *resume[5];
	Stop stop;
	int shuffles;
	float offered[2]; // to this shuffle and the last, which a later lane has yet to read
	char stack[32 << 10];
};

struct {
	unsigned x;
} blockIdx, threadIdx;

Thread threads[BLOCK];
void *scheduler[5];
const std::function<void()> *body;

// The compiler's own jumps are used because swapcontext makes a system call.
[[gnu::noipa]] void jump(void **to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void transfer(void **from, void **to) {
	if (__builtin_setjmp(from) == 0) jump(to);
}

void stop(Stop why) {
	threads[threadIdx.x].stop = why;
	transfer(threads[threadIdx.x].resume, scheduler);
}

void live() {
	for (;;) {
		stop(FINISHED);
		(*body)();
	}
}

[[gnu::noipa]] void start(Thread &thread) {
	ucontext_t context;
	getcontext(&context);
	context.uc_stack = {thread.stack, 0, sizeof thread.stack};
	makecontext(&context, live, 0);
	if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// together checks that some threads stopped for one reason, and returns it.
Stop together(unsigned first, unsigned count) {
	for (unsigned i = first; i < first + count; i++) {
		if (threads[i].stop != threads[first].stop) {
			fprintf(stderr, "stand-in: threads %u and %u of block %u diverge at a shuffle or a barrier\n", first, i, blockIdx.x);
			abort();
		}
	}
	return threads[first].stop;
}

void run_warp(unsigned first) {
	do {
		for (threadIdx.x = first; threadIdx.x < first + 32; threadIdx.x++) transfer(scheduler, threads[threadIdx.x].resume);
	} while (together(first, 32) == SHUFFLE);
}

void __syncthreads() { stop(BARRIER); }

float __shfl_xor_sync(unsigned mask, float x, int distance) {
	if (mask != 0xffffffffu || distance >= 32) abort();
	int turn = threads[threadIdx.x].shuffles++ % 2;
	threads[threadIdx.x].offered[turn] = x;
	stop(SHUFFLE);
	return threads[threadIdx.x ^ distance].offered[turn];
}

float __fmul_rn(float a, float b) { return a * b; }
float __fadd_rn(float a, float b) { return a + b; }
double __dmul_rn(double a, double b) { return a * b; }
double __dadd_rn(double a, double b) { return a + b; }
int __float2int_rn(float x) { return x != x ? 0 : lrintf(x); }

template <class... Parameters> auto bind(void (*kernel)(Parameters...)) {
	static_assert(((sizeof(Parameters) == 8) && ...), "every parameter of a kernel must take 8 bytes");
	return [kernel](void **arguments) -> std::function<void()> {
		auto next = [&] { return *arguments++; };
		std::tuple<Parameters...> values{*(Parameters *)next()...};
		return [=] { std::apply(kernel, values); };
	};
}

// traffic takes the places of a kernel's arguments: those whose product counts its elements, and the arrays that it reads or writes for each.
// An element may also take a byte of quantized levels.
auto traffic(std::vector<int> counts, std::vector<int> arrays, int levels = 0) {
	return [=](void **arguments) {
		auto argument = [=](int i) { return *(int64_t *)arguments[i]; };
		double bytes = levels;
		for (int i : arrays) bytes += argument(i) == 0 ? 0 : argument(i) % 2 ? 2 : 4;
		for (int i : counts) bytes *= argument(i);
		return bytes;
	};
}

} // namespace

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

namespace width_1 {
#define WIDTH 1
#include "../kernels.cu"
#include "../quantized.cu"
#undef WIDTH
} // namespace width_1

namespace width_8 {
#define WIDTH 8
#include "../kernels.cu"
#include "../quantized.cu"
} // namespace width_8

const Kernel *find_kernel(const std::string &name) {
#define BOTH(kernel, ...) {#kernel "_1", {bind(width_1::kernel##_1), traffic(__VA_ARGS__)}}, {#kernel "_8", {bind(width_8::kernel##_8), traffic(__VA_ARGS__)}}
	static const std::map<std::string, Kernel> kernels = {
		BOTH(map, {0}, {1, 2}),
		BOTH(add, {0}, {1, 2}),
		BOTH(mul, {0}, {1, 2, 3}),
		BOTH(add_gated, {0}, {1, 2, 4}),
		BOTH(sum, {0}, {1, 4, 6, 8, 10, 12}),
		BOTH(copy, {0}, {1, 2}),
		BOTH(gather, {0}, {1, 2}),
		BOTH(upsample, {0}, {1, 1, 1, 1, 2}),
		BOTH(unfold, {0}, {1}),
		BOTH(multiply, {3, 4}, {0}),
		BOTH(layer_norm_modulate, {0, 10}, {2, 3, 5, 6}),
		BOTH(rms_norm, {0, 5}, {2, 3}),
		BOTH(rope, {0, 7}, {2, 2, 3, 3}),
		BOTH(lengths, {0}, {1}),
		BOTH(softmax, {0, 5}, {2, 3}),
		BOTH(quantize, {0, 5}, {4}, 1),
		BOTH(multiply_levels, {3, 4}, {0}),
		BOTH(restore, {0}, {1, 2}),
		BOTH(dequantize, {0, 1}, {2}, 1),
	};
	return kernels.count(name) ? &kernels.at(name) : nullptr;
}

void run_grid(unsigned blocks, const std::function<void()> &thread) {
	if (!body) {
		for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++) start(threads[threadIdx.x]);
	}
	body = &thread;
	for (unsigned left = blocks; left > 0; left--) { // backwards, since no order is promised
		blockIdx.x = left - 1;
		do {
			for (unsigned first = 0; first < BLOCK; first += 32) run_warp(first);
		} while (together(0, BLOCK) == BARRIER);
	}
}
