/* The arguments are: comm, number of dimensions, extents, periodic, reorder, new comm. */
#include "cartesian.h"

#include <stdlib.h>
#include <string.h>

#include "counting.h"
#include "listener.h"
#include "renumber.h"
#include "state.h"

enum { MAX_GRIDS = 64 };

/* Distinct lines, as `write_grid` makes them. */
static char *grids[MAX_GRIDS];
static int grid_count;

static void write_grid(const Call *call, FILE *out) {
    fputs("grid", out);
    for (int axis = 0; axis < int_argument(call, 1); axis++) {
        fprintf(out, " %d %d", ints_argument(call, 2)[axis], ints_argument(call, 3)[axis] != 0);
    }
    fputc('\n', out);
}

static void record_grid(const Call *call) {
    const Word comm = handle_at(call->arguments[5], 0);
    int rank = -1;
    Text line;
    if (comm == abi.comm_null || !MPI(Comm_rank, comm, POINTER(&rank)) || rank != 0 || !open_text(&line)) return;
    write_grid(call, line.out);
    bool is_new = close_text(&line);
    lock();
    for (int index = 0; index < grid_count; index++) is_new = is_new && strcmp(grids[index], line.bytes) != 0;
    if (is_new && grid_count < MAX_GRIDS) {
        grids[grid_count++] = line.bytes;
    } else {
        free(line.bytes);
    }
    unlock();
}

void write_grids(FILE *out) {
    for (int index = 0; index < grid_count; index++) fputs(grids[index], out);
}

/* 0 if the arguments are wrong, which MPI will then report. */
static int grid_size(const Call *call) {
    int size = 1;
    if (!call->arguments[2] || !call->arguments[3]) return 0;
    for (int axis = 0; axis < int_argument(call, 1); axis++) {
        const int extent = ints_argument(call, 2)[axis];
        if (extent < 1 || __builtin_mul_overflow(size, extent, &size)) return 0;
    }
    return size;
}

static bool describe(const Call *call, int rank, FILE *out) {
    if (rank == 0) write_grid(call, out);
    return true;
}

int creates_cartesian(Call *call) {
    Renumbering renumbering;
    const bool moves = takes_over(call, 4) && renumber(call, grid_size(call), describe, &renumbering);
    if (moves) call->arguments[0] = value_of(renumbering.comm);
    const int result = timed(call);
    if (moves) free_renumbering(&renumbering);
    if (result == 0 && state.records) record_grid(call);
    return result;
}
