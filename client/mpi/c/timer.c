#include "timer.h"

#include <time.h>

#include "state.h"

static int64_t start_nanoseconds;
static uint64_t start_ticks, entry_ticks, mpi_ticks;
static int threads_in_mpi;

int64_t now_in_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The processor's counter is quicker to read than the clock. Its rate follows from the whole run. */
static uint64_t ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now_in_nanoseconds();
#endif
}

void start_timer(void) {
    start_nanoseconds = now_in_nanoseconds();
    start_ticks = ticks();
}

void enter_mpi(void) {
    lock();
    if (threads_in_mpi++ == 0) entry_ticks = ticks();
    unlock();
}

void leave_mpi(void) {
    lock();
    if (--threads_in_mpi == 0) mpi_ticks += ticks() - entry_ticks;
    unlock();
}

bool read_timer(int64_t *run_nanoseconds, int64_t *mpi_nanoseconds) {
    const double share = (double)mpi_ticks / (double)(ticks() - start_ticks + 1);
    *run_nanoseconds = now_in_nanoseconds() - start_nanoseconds;
    *mpi_nanoseconds = share < 1 ? (int64_t)(share * *run_nanoseconds) : *run_nanoseconds;
    return threads_in_mpi == 0;
}
