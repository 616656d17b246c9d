#include "timer.h"

#include <time.h>

#include "state.h"

/* The low bits of `account` count the threads that are in MPI. Its high bits sum the ticks spent there: the time is
 * subtracted when the first thread enters, and added when the last one leaves. One atomic step so updates both. Ticks
 * lose their DROPPED_BITS lowest bits, so that the sum holds more than 200 days. */
enum { THREAD_BITS = 16, DROPPED_BITS = 8 };
static _Atomic uint64_t account;

static int64_t start_nanoseconds;
static uint64_t start_ticks;

int64_t now_in_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The processor's counter is quicker to read than the clock. Its rate follows from the whole run. */
static uint64_t ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc() >> DROPPED_BITS;
#else
    return now_in_nanoseconds() >> DROPPED_BITS;
#endif
}

void start_timer(void) {
    start_nanoseconds = now_in_nanoseconds();
    start_ticks = ticks();
}

static uint16_t threads_in(uint64_t word) { return word; }

/* `step` is 1 or -1. The ticks count if the threads were, or become, none. */
static inline void add_thread(int step) {
    const uint64_t now = ticks() << THREAD_BITS;
    uint64_t before = atomic_load_explicit(&account, memory_order_relaxed), after;
    do {
        after = before + step;
        if (!threads_in(before)) after -= now;
        if (!threads_in(after)) after += now;
        if (!state.has_threads) {
            atomic_store_explicit(&account, after, memory_order_relaxed);
            return;
        }
    } while (!atomic_compare_exchange_weak(&account, &before, after));
}

void enter_mpi(void) { add_thread(1); }

void leave_mpi(void) { add_thread(-1); }

bool read_timer(int64_t *run_nanoseconds, int64_t *mpi_nanoseconds) {
    const double share = (double)(account >> THREAD_BITS) / (double)(ticks() - start_ticks + 1);
    *run_nanoseconds = now_in_nanoseconds() - start_nanoseconds;
    *mpi_nanoseconds = share < 1 ? (int64_t)(share * *run_nanoseconds) : *run_nanoseconds;
    return !threads_in(account);
}
