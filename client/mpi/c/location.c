#include "location.h"

#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/utsname.h>

/* The lowest CPU in one of the lists that the kernel keeps for a CPU, or -1. */
static int first_in_list(int cpu, const char *list) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/%s", cpu, list);
    glob_t paths;
    if (glob(pattern, 0, NULL, &paths) != 0) return -1;
    FILE *file = fopen(paths.gl_pathv[0], "re");
    globfree(&paths);
    int first = -1;
    if (!file) return -1;
    if (fscanf(file, "%d", &first) != 1) first = -1;
    fclose(file);
    return first;
}

/* The socket, NUMA node or cache that holds all of these CPUs, or -1. */
static int part_with(const cpu_set_t *cpus, const char *list) {
    int part = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        const int own = first_in_list(cpu, list);
        if (own < 0 || (part >= 0 && own != part)) return -1;
        part = own;
    }
    return part;
}

void write_location(FILE *out) {
    struct utsname host = {0};
    cpu_set_t cpus;
    uname(&host);
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) CPU_ZERO(&cpus);
    const char *node = getenv("SLURMD_NODENAME");
    fprintf(out, "member %s %s %d %d %d\n", host.nodename, node && node[0] ? node : host.nodename,
            part_with(&cpus, "topology/core_siblings_list"), part_with(&cpus, "node*/cpulist"),
            part_with(&cpus, "cache/index3/shared_cpu_list"));
}
