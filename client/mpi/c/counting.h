/* Counts a call's messages: at once, or at each start of the persistent request that it makes. */
#pragma once

#include "call.h"
#include "groups.h"

/* Of so many elements of a datatype. */
uint64_t bytes_of(int64_t count, Word datatype);

/* Of the buffer whose count is the argument at `index`, and whose datatype is the next. */
uint64_t buffer_bytes(const Call *call, int index);

/* Each counts one message. MPI_PROC_NULL and a NULL group count as none. */
void count_sent(Call *call, Group *group, int peer, uint64_t bytes);
void count_fetched(Call *call, Group *group, int peer, uint64_t bytes);

/* Before and after the real call, these time and count it. */
void begin_call(Call *call);
void end_call(Call *call, int result);

/* Values of Treatment.around. */
int timed(Call *call);
int persistent(Call *call);
int starts_one(Call *call);
int starts_all(Call *call);
int frees_request(Call *call);
int frees_comm(Call *call);
int frees_window(Call *call);
