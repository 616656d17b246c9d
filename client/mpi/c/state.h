/* What all parts of the library know of this process. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "abi.h"

/* Why a record is not whole. The listener knows each by its number. */
typedef enum { NO_FAULT, OUT_OF_MEMORY, QUERY_FAILED, CALL_DID_NOT_RETURN, USES_SESSIONS } Fault;

typedef struct {
    /* Both are false outside MPI_Init and MPI_Finalize. */
    bool records, reorders;
    /* Under MPI_THREAD_MULTIPLE. */
    bool has_threads;
    /* In MPI_COMM_WORLD. */
    int rank, size;
    Word world_group;
    _Atomic Fault fault;
    pthread_mutex_t mutex;
} State;

extern State state;

/* Guards all tables and counters. It is never held across a call of MPI, which has locks of its own. */
static inline void lock(void) {
    if (state.has_threads) pthread_mutex_lock(&state.mutex);
}

static inline void unlock(void) {
    if (state.has_threads) pthread_mutex_unlock(&state.mutex);
}
