#include "counting.h"

#include <stdlib.h>

#include "state.h"
#include "timer.h"

typedef struct {
    Counter *counter;
    uint64_t bytes;
} Message;

/* What one start of a persistent request sends. */
struct Schedule {
    Message *messages;
    size_t count, capacity;
};

/* Their schedules, by handle. */
static Table requests;

uint64_t bytes_of(int64_t count, Word datatype) {
    // With no elements, the datatype need not be valid.
    if (count <= 0) return 0;
    int64_t size = 0;
    if (!MPI(Type_size_x, datatype, POINTER(&size))) state.fault = QUERY_FAILED;
    return (uint64_t)count * size;
}

uint64_t buffer_bytes(const Call *call, int index) {
    return bytes_of(count_argument(call, index), call->arguments[index + 1]);
}

static void add_to_counter(Message message) {
    message.counter->bytes += message.bytes;
    message.counter->messages++;
}

static void add_to_schedule(Schedule *schedule, Message message) {
    if (schedule->count == schedule->capacity) {
        const size_t capacity = 2 * schedule->capacity + 1;
        Message *messages = realloc(schedule->messages, capacity * sizeof *messages);
        if (!messages) {
            state.fault = OUT_OF_MEMORY;
            return;
        }
        schedule->messages = messages;
        schedule->capacity = capacity;
    }
    schedule->messages[schedule->count++] = message;
}

/* The last message of this thread's call. It is added as the call ends, so that no send waits for the lock. */
static _Thread_local Message pending;

static void add_pending(void) {
    if (!pending.counter) return;
    lock();
    add_to_counter(pending);
    unlock();
    pending.counter = NULL;
}

static void count(Call *call, Message message) {
    if (call->schedule) {
        add_to_schedule(call->schedule, message);
        return;
    }
    add_pending();
    pending = message;
}

/* MPI_PROC_NULL is negative in every ABI. */
static Partner *partner_if_any(Group *group, int peer) {
    return group && peer >= 0 && peer < group->size ? partner_in(group, peer) : NULL;
}

void count_sent(Call *call, Group *group, int peer, uint64_t bytes) {
    Partner *partner = partner_if_any(group, peer);
    if (partner) count(call, (Message){&partner->sent, bytes});
}

void count_fetched(Call *call, Group *group, int peer, uint64_t bytes) {
    Partner *partner = partner_if_any(group, peer);
    if (partner) count(call, (Message){&partner->fetched, bytes});
}

static void count_call(Call *call) {
    if (call->treatment->count && !state.fault) call->treatment->count(call);
}

/* Counting after the call keeps it off a message's path. But another thread may free the call's communicator or
 * datatype as soon as MPI has the message, so with threads it must come first. */
void begin_call(Call *call) {
    enter_mpi();
    if (state.has_threads) count_call(call);
}

void end_call(Call *call, int result) {
    if (!state.has_threads && result == 0) count_call(call);
    add_pending();
    leave_mpi();
}

int timed(Call *call) {
    if (!state.records) return proceed(call);
    begin_call(call);
    const int result = proceed(call);
    end_call(call, result);
    return result;
}

static void free_schedule(Schedule *schedule) {
    if (schedule) free(schedule->messages);
    free(schedule);
}

/* The lock must be held. */
static void keep_schedule(Word request, Schedule *schedule) {
    free_schedule(table_remove(&requests, request));
    if (table_add(&requests, request, schedule)) return;
    state.fault = OUT_OF_MEMORY;
    free_schedule(schedule);
}

int persistent(Call *call) {
    if (!state.records) return proceed(call);
    Schedule *schedule = call->schedule = calloc(1, sizeof *schedule);
    if (!schedule) state.fault = OUT_OF_MEMORY;
    const int result = timed(call);
    if (result != 0 || !schedule || !schedule->count) {
        free_schedule(schedule);
        return result;
    }
    lock();
    keep_schedule(handle_at(call->arguments[call->treatment->arity - 1], 0), schedule);
    unlock();
    return result;
}

/* Open MPI may give a request another handle as it starts it, so its schedule is out of the table meanwhile. */
static int start(Call *call, int count, Word array) {
    if (!state.records || count <= 0 || !array) return proceed(call);
    Schedule *few[16];
    Schedule **schedules = count <= 16 ? few : malloc(count * sizeof *schedules);
    if (!schedules) {
        state.fault = OUT_OF_MEMORY;
        return proceed(call);
    }
    lock();
    for (int index = 0; index < count; index++) schedules[index] = table_remove(&requests, handle_at(array, index));
    unlock();
    const int result = timed(call);
    lock();
    for (int index = 0; index < count; index++) {
        Schedule *schedule = schedules[index];
        if (!schedule) continue;
        for (size_t at = 0; result == 0 && at < schedule->count; at++) add_to_counter(schedule->messages[at]);
        keep_schedule(handle_at(array, index), schedule);
    }
    unlock();
    if (schedules != few) free(schedules);
    return result;
}

int starts_one(Call *call) { return start(call, 1, call->arguments[0]); }

int starts_all(Call *call) { return start(call, int_argument(call, 0), call->arguments[1]); }

static void forget_request(Word request) {
    lock();
    free_schedule(table_remove(&requests, request));
    unlock();
}

/* It forgets first, since another thread may get the handle as soon as it is free. */
static int frees(Call *call, void (*forget)(Word)) {
    if (state.records && call->arguments[0]) forget(handle_at(call->arguments[0], 0));
    return timed(call);
}

int frees_request(Call *call) { return frees(call, forget_request); }

int frees_comm(Call *call) { return frees(call, forget_comm); }

int frees_window(Call *call) { return frees(call, forget_window); }
