/* Values of Treatment.around that reorder the ranks of a distributed graph. The process that gets rank r gets the
 * neighbours and weights that were given for r. */
#pragma once

#include "call.h"

int creates_dist_graph(Call *call);
int creates_adjacent_graph(Call *call);
