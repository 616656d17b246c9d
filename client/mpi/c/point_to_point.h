/* Values of Treatment.count for sends and one-sided calls. */
#pragma once

#include "call.h"

void count_send(Call *call);
void count_partitioned_send(Call *call);
void count_sendrecv(Call *call);
void count_sendrecv_replace(Call *call);
void count_put(Call *call);
void count_get(Call *call);
void count_accumulate(Call *call);
void count_get_accumulate(Call *call);
void count_fetch_and_op(Call *call);
void count_compare_and_swap(Call *call);
