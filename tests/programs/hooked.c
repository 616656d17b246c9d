/* Each rank exchanges bytes with the one half the job away, then prints its number, its host, its CPUs, and whether it
 * is recorded and has rules. With an argument, each then waits until SIGUSR1 has come, and says how often it came. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES = 1 << 16, ROUNDS = 20 };
static char out[BYTES], in[BYTES];
static volatile sig_atomic_t signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

static unsigned cpu_mask(void) {
    cpu_set_t cpus;
    unsigned mask = 0;
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (unsigned cpu = 0; cpu < 32; cpu++) mask |= CPU_ISSET(cpu, &cpus) ? 1u << cpu : 0;
    return mask;
}

int main(int argc, char **argv) {
    int rank, size;
    char host[256];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGUSR1, count_signal);
    /* The others wait for this in MPI, so a placement is predicted to save a part of the step. */
    if (rank == 0) usleep(300000);
    MPI_Barrier(MPI_COMM_WORLD);
    const int partner = (rank + size / 2) % size;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Sendrecv(out, BYTES, MPI_BYTE, partner, 0, in, BYTES, MPI_BYTE, partner, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    gethostname(host, sizeof host);
    printf("rank %d %s %x %s %s\n", rank, host, cpu_mask(), getenv("OMPI_RANKWISE_LISTENER") ? "recorded" : "-",
           getenv("OMPI_MCA_coll_tuned_dynamic_rules_filename") ? "rules" : "-");
    fflush(stdout);
    if (argc > 1) {
        while (signals == 0) usleep(10000);
        for (int pause = 0; pause < 50; pause++) usleep(10000);
        printf("signals %d\n", (int)signals);
    }
    return MPI_Finalize();
}
