// The time that an H100 would take over the queued work, and the share of it in which the card is busy.

#include <sched.h>

#include <chrono>
#include <thread>

#include "standin.h"

namespace {

const auto loaded = std::chrono::steady_clock::now();

template <class... Figures> void report(const char *format, Figures... figures) {
	if (FILE *file = fopen(getenv("STANDIN_TIMED"), "a")) fprintf(file, format, figures...), fclose(file);
}

} // namespace

bool timed() { return getenv("STANDIN_TIMED"); }

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now() - loaded).count(); }

void wait_until(double time, bool sleeping) {
	if (sleeping) std::this_thread::sleep_for(std::chrono::duration<double>(time - now()));
	while (now() < time) sched_yield();
}

void Activity::add(double from, double to) {
	if (busy == 0) first = from;
	if (from - last > 1e-3) report("idle for %.4f s at %.4f s, after %.4f s of work\n", from - last, last, busy);
	busy += to - from, last = to;
}

void Activity::finish() {
	if (busy > 0) report("busy for %.4f s between %.4f s and %.4f s, which is %.1f%%\n", busy, first, last, 100 * busy / (last - first));
	*this = {};
}
