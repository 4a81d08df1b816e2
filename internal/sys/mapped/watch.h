#include <stdbool.h>
#include <stddef.h>

// A watch is a mapping whose faults the handler of SIGBUS repairs.
typedef struct watch watch;

void watch_install(void);
watch *watch_start(void *start, size_t size);
bool watch_faulted(watch *w);
void watch_stop(watch *w);
