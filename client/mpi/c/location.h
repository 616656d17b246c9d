/* Where this rank runs. */
#pragma once

#include <stdio.h>

/* Its host, and the socket, NUMA node and L3 cache that it is bound within. */
void write_location(FILE *out);
