/* Puts questions to Open MPI's own reader of rule files, with no job. Open MPI 4 needs the path of its tuned component.
 *
 *   file PATH               answers "loaded" or "dropped"
 *   ask COLLECTIVE RANKS KEY   answers with the algorithm, fanout, segment size and max requests
 *   time ROUNDS             repeats the look-ups since the last file, and answers with nanoseconds for each and their sum
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { COLLECTIVES = 22, MOST_KEPT = 1 << 16 };

static int (*read_file)(char *path, void **rules, int collectives);
static void *(*find_entry)(void *rules, int collective, int ranks);
static int (*find_rule)(void *entry, size_t key, int *fanout, int *segsize, int *requests);

static struct question {
    int collective, ranks;
    size_t key;
} asked[MOST_KEPT];

static int look_up(void *rules, const struct question *question, int values[3]) {
    void *entry = find_entry(rules, question->collective, question->ranks);
    return entry ? find_rule(entry, question->key, &values[0], &values[1], &values[2]) : 0;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * now.tv_sec + now.tv_nsec;
}

int main(int count, char **arguments) {
    int started;
    MPI_Initialized(&started); /* Keeps libmpi linked. */
    void *component = count > 1 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    void *home = component ? component : RTLD_DEFAULT;
    *(void **)&read_file = dlsym(home, "ompi_coll_tuned_read_rules_config_file");
    *(void **)&find_entry = dlsym(home, "ompi_coll_tuned_get_com_rule_ptr");
    *(void **)&find_rule = dlsym(home, "ompi_coll_tuned_get_target_method_params");
    if (!read_file || !find_entry || !find_rule) {
        fprintf(stderr, "this Open MPI does not export its rule reader\n");
        return 1;
    }
    void *rules = NULL;
    char line[4200];
    for (int kept = 0; fgets(line, sizeof line, stdin);) {
        struct question question;
        int rounds, values[3] = {0};
        line[strcspn(line, "\n")] = 0;
        if (strncmp(line, "file ", 5) == 0) {
            rules = NULL;
            kept = 0;
            int loaded = read_file(line + 5, &rules, COLLECTIVES) >= 0;
            rules = loaded ? rules : NULL;
            puts(loaded ? "loaded" : "dropped");
        } else if (sscanf(line, "ask %d %d %zu", &question.collective, &question.ranks, &question.key) == 3) {
            int algorithm = look_up(rules, &question, values);
            printf("%d %d %d %d\n", algorithm, values[0], values[1], values[2]);
            if (kept < MOST_KEPT) {
                asked[kept++] = question;
            }
        } else if (sscanf(line, "time %d", &rounds) == 1) {
            long sum = 0;
            double start = nanoseconds();
            for (int round = 0; round < rounds; round++) {
                for (int at = 0; at < kept; at++) {
                    sum += look_up(rules, &asked[at], values);
                }
            }
            printf("%f %ld\n", (nanoseconds() - start) / rounds / kept, sum);
        }
        fflush(stdout);
    }
    return 0;
}
