//go:build cgo

#include "watch.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

// The handler can take no lock, so watches are never freed. They are used again.
struct watch {
	_Atomic uintptr_t start; // 0 while it watches nothing
	_Atomic size_t size;
	atomic_bool taken, faulted;
	watch *next;
};

static watch *_Atomic watches;
static struct sigaction go_handler;

// Returning from the handler repeats the read, which then finds zeros.
static void on_sigbus(int signal, siginfo_t *info, void *context) {
	for (watch *w = watches; w; w = w->next) {
		uintptr_t start = w->start;
		size_t size = w->size;
		if (start && start == w->start && (uintptr_t)info->si_addr - start < size) {
			w->faulted = true;
			if (mmap((void *)start, size, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != MAP_FAILED) return;
		}
	}
	go_handler.sa_sigaction(signal, info, context);
}

// Go's own flags are kept: its threads need SA_ONSTACK.
void watch_install(void) {
	sigaction(SIGBUS, NULL, &go_handler);
	struct sigaction ours = go_handler;
	ours.sa_sigaction = on_sigbus;
	sigaction(SIGBUS, &ours, NULL);
}

watch *watch_start(void *start, size_t size) {
	watch *w = watches;
	while (w && atomic_exchange(&w->taken, true)) w = w->next;
	if (!w) {
		if (!(w = calloc(1, sizeof *w))) abort();
		w->taken = true;
		w->next = watches;
		while (!atomic_compare_exchange_weak(&watches, &w->next, w)) {}
	}
	w->faulted = false;
	w->size = size;
	w->start = (uintptr_t)start;
	return w;
}

bool watch_faulted(watch *w) { return w->faulted; }

void watch_stop(watch *w) {
	w->start = 0;
	w->taken = false;
}
