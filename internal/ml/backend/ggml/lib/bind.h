// ggml's functions, as pointers that are filled at run time. Every object of ggml's is opaque here.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void *handle;

// The one struct that ggml takes by value.
typedef struct {
    size_t bytes;
    void *memory;
    bool no_alloc;
} init_params;

// Each row is a result, a name without its "ggml_", the parameters and the arguments.
#define FUNCTIONS(F) \
    F(const char *, version, (void), ()) \
    F(const char *, commit, (void), ()) \
    F(void, log_set, (void (*f)(int, const char *, void *), void *data), (f, data)) \
    F(size_t, backend_reg_dev_count, (handle reg), (reg)) \
    F(handle, backend_reg_dev_get, (handle reg, size_t i), (reg, i)) \
    F(void *, backend_reg_get_proc_address, (handle reg, const char *name), (reg, name)) \
    F(const char *, backend_dev_description, (handle dev), (dev)) \
    F(int, backend_dev_type, (handle dev), (dev)) \
    F(void, backend_dev_memory, (handle dev, size_t *unused, size_t *total), (dev, unused, total)) \
    F(bool, backend_dev_supports_op, (handle dev, handle t), (dev, t)) \
    F(handle, backend_dev_buffer_type, (handle dev), (dev)) \
    F(size_t, backend_buft_get_alloc_size, (handle type, handle t), (type, t)) \
    F(handle, backend_dev_init, (handle dev, const char *params), (dev, params)) \
    F(void, backend_free, (handle backend), (backend)) \
    F(size_t, backend_get_max_size, (handle backend), (backend)) \
    F(int, backend_graph_compute, (handle backend, handle graph), (backend, graph)) \
    F(handle, backend_alloc_buffer, (handle backend, size_t bytes), (backend, bytes)) \
    F(void *, backend_buffer_get_base, (handle buffer), (buffer)) \
    F(void, backend_buffer_clear, (handle buffer, uint8_t value), (buffer, value)) \
    F(void, backend_buffer_free, (handle buffer), (buffer)) \
    F(int, backend_tensor_alloc, (handle buffer, handle t, void *address), (buffer, t, address)) \
    F(int, backend_view_init, (handle t), (t)) \
    F(void, backend_tensor_set, (handle t, const void *data, size_t offset, size_t bytes), (t, data, offset, bytes)) \
    F(void, backend_tensor_get, (handle t, void *data, size_t offset, size_t bytes), (t, data, offset, bytes)) \
    F(handle, init, (init_params params), (params)) \
    F(void, free, (handle c), (c)) \
    F(size_t, tensor_overhead, (void), ()) \
    F(size_t, graph_overhead_custom, (size_t size, bool grads), (size, grads)) \
    F(handle, new_graph_custom, (handle c, size_t size, bool grads), (c, size, grads)) \
    F(void, build_forward_expand, (handle graph, handle t), (graph, t)) \
    F(handle, new_tensor_1d, (handle c, int type, int64_t n), (c, type, n)) \
    F(handle, view_4d, (handle c, handle t, int64_t n0, int64_t n1, int64_t n2, int64_t n3, size_t s1, size_t s2, size_t s3, size_t offset), \
      (c, t, n0, n1, n2, n3, s1, s2, s3, offset)) \
    F(handle, permute, (handle c, handle t, int a0, int a1, int a2, int a3), (c, t, a0, a1, a2, a3)) \
    F(handle, concat, (handle c, handle a, handle b, int axis), (c, a, b, axis)) \
    F(handle, arange, (handle c, float start, float stop, float step), (c, start, stop, step)) \
    F(handle, soft_max_ext, (handle c, handle t, handle mask, float scale, float max_bias), (c, t, mask, scale, max_bias)) \
    F(handle, flash_attn_ext, (handle c, handle q, handle k, handle v, handle mask, float scale, float max_bias, float softcap), \
      (c, q, k, v, mask, scale, max_bias, softcap)) \
    F(void, flash_attn_ext_set_prec, (handle t, int precision), (t, precision)) \
    F(handle, conv_2d_direct, (handle c, handle w, handle x, int s0, int s1, int p0, int p1, int d0, int d1), (c, w, x, s0, s1, p0, p1, d0, d1)) \
    F(handle, conv_3d_direct, (handle c, handle w, handle x, int s0, int s1, int s2, int p0, int p1, int p2, int d0, int d1, int d2, int in, int n, int out), \
      (c, w, x, s0, s1, s2, p0, p1, p2, d0, d1, d2, in, n, out))

#define DECLARE(result, name, parameters, arguments) result gg_##name parameters;
FUNCTIONS(DECLARE)

// gg_open returns a library, or NULL and the reason, which the caller must free.
handle gg_open(const char *path, char **reason);

// gg_bind fills the pointers, in the order above, and returns the first name that the library lacks, or NULL.
const char *gg_bind(handle library);

// gg_place puts a tensor in a buffer. Vulkan's addresses are made up, so Go must not hold them.
void gg_place(handle t, handle buffer, size_t offset);

// These call a function that was found by its name.
handle gg_call0(void *f);
handle gg_call1(void *f, handle c, handle a);
handle gg_call2(void *f, handle c, handle a, handle b);
handle gg_call_float(void *f, handle c, handle a, float x);
void gg_call_int(void *f, handle backend, int n);
