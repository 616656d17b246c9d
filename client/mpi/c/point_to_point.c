/* Each comment gives the function's arguments, from 0. */
#include "point_to_point.h"

#include "counting.h"

/* buffer, count, datatype, destination, ... */
static void count_send_on(Call *call, int comm) {
    count_sent(call, group_of_comm(call->arguments[comm]), int_argument(call, 3), buffer_bytes(call, 1));
}

void count_send(Call *call) { count_send_on(call, 5); }

void count_sendrecv(Call *call) { count_send_on(call, 10); }

void count_sendrecv_replace(Call *call) { count_send_on(call, 7); }

/* buffer, partitions, count (always MPI_Count), datatype, destination, tag, comm */
void count_partitioned_send(Call *call) {
    const uint64_t bytes = bytes_of(int_argument(call, 1) * call->arguments[2], call->arguments[3]);
    count_sent(call, group_of_comm(call->arguments[6]), int_argument(call, 4), bytes);
}

/* buffer, count, datatype, target, displacement, count, datatype, window */
void count_put(Call *call) {
    count_sent(call, group_of_window(call->arguments[7]), int_argument(call, 3), buffer_bytes(call, 1));
}

void count_get(Call *call) {
    count_fetched(call, group_of_window(call->arguments[7]), int_argument(call, 3), buffer_bytes(call, 1));
}

/* buffer, count, datatype, target, displacement, count, datatype, operation, window */
void count_accumulate(Call *call) {
    count_sent(call, group_of_window(call->arguments[8]), int_argument(call, 3), buffer_bytes(call, 1));
}

/* buffer, count, datatype, result, count, datatype, target, displacement, count, datatype, operation, window */
void count_get_accumulate(Call *call) {
    Group *group = group_of_window(call->arguments[11]);
    const int target = int_argument(call, 6);
    if (handle(call->arguments[10]) != abi.no_op) count_sent(call, group, target, buffer_bytes(call, 1));
    count_fetched(call, group, target, buffer_bytes(call, 4));
}

/* buffer, result, datatype, target, displacement, operation, window */
void count_fetch_and_op(Call *call) {
    Group *group = group_of_window(call->arguments[6]);
    const uint64_t bytes = bytes_of(1, call->arguments[2]);
    if (handle(call->arguments[5]) != abi.no_op) count_sent(call, group, int_argument(call, 3), bytes);
    count_fetched(call, group, int_argument(call, 3), bytes);
}

/* buffer, comparand, result, datatype, target, displacement, window */
void count_compare_and_swap(Call *call) {
    Group *group = group_of_window(call->arguments[6]);
    const uint64_t bytes = bytes_of(1, call->arguments[3]);
    count_sent(call, group, int_argument(call, 4), 2 * bytes);
    count_fetched(call, group, int_argument(call, 4), bytes);
}
