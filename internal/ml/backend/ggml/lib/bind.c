#include "bind.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define DEFINE(result, name, parameters, arguments) \
    static result(*p_##name) parameters; \
    result gg_##name parameters { return p_##name arguments; }
FUNCTIONS(DEFINE)

handle gg_open(const char *path, char **reason) {
    handle library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) *reason = strdup(dlerror());
    return library;
}

static void log_errors(int level, const char *text, void *data) {
    enum { error = 4 };
    if (level == error) fputs(text, stderr);
}

const char *gg_bind(handle library) {
#define BIND(result, name, parameters, arguments) \
    if (!(p_##name = dlsym(library, "ggml_" #name))) return "ggml_" #name;
    FUNCTIONS(BIND)
    p_log_set(log_errors, NULL);
    return NULL;
}

void gg_place(handle t, handle buffer, size_t offset) {
    p_backend_tensor_alloc(buffer, t, (char *)p_backend_buffer_get_base(buffer) + offset);
}

handle gg_call0(void *f) { return ((handle(*)(void))f)(); }
handle gg_call1(void *f, handle c, handle a) { return ((handle(*)(handle, handle))f)(c, a); }
handle gg_call2(void *f, handle c, handle a, handle b) { return ((handle(*)(handle, handle, handle))f)(c, a, b); }
handle gg_call_float(void *f, handle c, handle a, float x) { return ((handle(*)(handle, handle, float))f)(c, a, x); }
void gg_call_int(void *f, handle backend, int n) { ((void (*)(handle, int))f)(backend, n); }
