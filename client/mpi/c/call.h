/* One intercepted call of an MPI function. */
#pragma once

#include "abi.h"

typedef struct Call Call;
typedef struct Schedule Schedule;

/* What is done for a function. */
typedef struct {
    /* Makes the real call by `proceed`, with any work before and after it. */
    int (*around)(Call *);
    /* Counts a call's traffic. */
    void (*count)(Call *);
    int arity;
    /* Its counts are MPI_Count and not int, as in MPI_Send_c. */
    bool is_large;
} Treatment;

struct Call {
    /* As many as the arity. */
    Word *arguments;
    const Treatment *treatment;
    Function real;
    const void *caller;
    /* If the call makes a persistent request, its traffic goes here, to be counted at each start. */
    Schedule *schedule;
};

static inline int proceed(const Call *call) {
    Word all[MAX_ARGUMENTS] = {0};
    for (int index = 0; index < call->treatment->arity; index++) all[index] = call->arguments[index];
    return invoke(call->real, all);
}

static inline int int_argument(const Call *call, int index) { return (int)call->arguments[index]; }

static inline const int *ints_argument(const Call *call, int index) { return (const int *)call->arguments[index]; }

static inline int64_t count_argument(const Call *call, int index) {
    return call->treatment->is_large ? call->arguments[index] : int_argument(call, index);
}

/* An element of an array of counts. */
static inline int64_t count_at(const Call *call, int index, int element) {
    const Word array = call->arguments[index];
    return call->treatment->is_large ? ((const int64_t *)array)[element] : ((const int *)array)[element];
}
