// TensorRT's C++ interface, as the C functions that Go can call.
//
// Those that can fail return the name of the step that did, or NULL. The reason is in the log.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Bytes that the shim returns are the caller's to free.
typedef struct {
	void *data;
	size_t size;
} trt_bytes;

typedef struct {
	int major, minor, patch, build;
} trt_version;

// trt_is_rtx says whether the shim was compiled for TensorRT-RTX.
bool trt_is_rtx(void);
// trt_headers is the version that the shim was compiled against.
trt_version trt_headers(void);
// trt_open loads the two libraries. Nothing else may be called unless their version suits the headers.
const char *trt_open(const char *library, const char *parser, trt_version *version);

// trt_take_log returns the errors, or the warnings, that were logged since it last did: one a line.
trt_bytes trt_take_log(bool errors);

typedef struct {
	bool tf32;
	int64_t workspace;
	int capability; // for TensorRT-RTX, as in 89
} trt_options;

// trt_build gives up soon after *cancelled is set, which another thread may do. TensorRT-RTX has no timings.
const char *trt_build(const void *model, size_t model_size, trt_options options, const void *timings, size_t timings_size,
                      const int32_t *cancelled, trt_bytes *plan, trt_bytes *learnt);

// TensorRT-RTX compiles an engine's kernels for its first context. trt_kernels returns them, for a later trt_load.
typedef struct trt_engine trt_engine;
const char *trt_load(const void *plan, size_t size, const void *kernels, size_t kernels_size, trt_engine **engine);
const char *trt_kernels(const trt_engine *, trt_bytes *kernels);
int64_t trt_scratch(const trt_engine *);
// trt_tensor names the engine's inputs and outputs in turn, and then returns NULL.
const char *trt_tensor(const trt_engine *, int index);
void trt_unload(trt_engine *);

typedef struct trt_context trt_context;
const char *trt_new_context(trt_engine *, trt_context **context);
// trt_bind takes an address for each tensor, in their order.
const char *trt_bind(trt_context *, const uint64_t *addresses, uint64_t scratch);
const char *trt_enqueue(trt_context *, void *stream);
void trt_free_context(trt_context *);

#ifdef __cplusplus
}
#endif
