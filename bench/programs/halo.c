/* halo X Y Z: exchanges the faces of a periodic grid of ranks, and prints the seconds that all steps took.
 * Each rank holds a cube, so all faces have the same size. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { AXES = 3, FACES = 2 * AXES, FACE_BYTES = 128 * 1024, STEPS = 5 };

static char outgoing[FACES][FACE_BYTES], incoming[FACES][FACE_BYTES];

static void exchange(MPI_Comm grid, const int *extents) {
    MPI_Request requests[2 * FACES];
    int count = 0;
    for (int face = 0; face < FACES; face++) {
        int from, to;
        if (extents[face / 2] == 1) continue;
        MPI_Cart_shift(grid, face / 2, face % 2 ? 1 : -1, &from, &to);
        MPI_Irecv(incoming[face], FACE_BYTES, MPI_BYTE, from, face, grid, &requests[count++]);
        MPI_Isend(outgoing[face], FACE_BYTES, MPI_BYTE, to, face, grid, &requests[count++]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc != 1 + AXES) MPI_Abort(MPI_COMM_WORLD, 2);
    const int extents[AXES] = {atoi(argv[1]), atoi(argv[2]), atoi(argv[3])}, periodic[AXES] = {1, 1, 1};
    MPI_Comm grid;
    int rank;
    MPI_Cart_create(MPI_COMM_WORLD, AXES, extents, periodic, 0, &grid);
    MPI_Comm_rank(grid, &rank);

    MPI_Barrier(grid);
    const double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) exchange(grid, extents);
    MPI_Barrier(grid);
    if (rank == 0) printf("Loop time of %f\n", MPI_Wtime() - start);
    return MPI_Finalize();
}
