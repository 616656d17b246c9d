/* Lets Slurm's cli_filter hand an srun over to rankwise, before srun has done anything. Lua cannot replace a process.
 *
 * A filter that only set srun's options could neither drop --nodes, which srun refuses beside a list of hosts, nor see
 * the step end. */
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* rankwise sets this for each srun that it starts. */
static const char UNHOOKED[] = "RANKWISE_UNHOOKED";

static int word_count;
static char **words;

/* glibc gives the program's arguments to every library that is loaded. */
__attribute__((constructor)) static void keep_arguments(int argc, char **argv) {
    word_count = argc;
    words = argv;
}

/* A debugger finds a step's tasks in the memory of the srun that it started. */
static bool may_be_debugged(void) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return true;
    char line[256];
    int tracer = -1;
    while (fgets(line, sizeof line, status)) {
        if (sscanf(line, "TracerPid: %d", &tracer) == 1) break;
    }
    fclose(status);
    return tracer != 0;
}

static bool find_srun(char path[PATH_MAX]) {
    const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length <= 0) return false;
    path[length] = '\0';
    return strcmp(basename(path), "srun") == 0;
}

/* That of this library, which has a link to the command too. */
static bool find_folder(char folder[PATH_MAX]) {
    Dl_info library;
    if (!dladdr(UNHOOKED, &library)) return false;
    snprintf(folder, PATH_MAX, "%s", library.dli_fname);
    char *slash = strrchr(folder, '/');
    if (slash) *slash = '\0';
    return slash;
}

static void become_rankwise(char *folder, char *srun) {
    char *first[] = {"rankwise", "hook-start", folder, srun};
    const size_t first_count = sizeof first / sizeof *first;
    char command[PATH_MAX + sizeof "/rankwise"];
    snprintf(command, sizeof command, "%s/rankwise", folder);
    char **all = calloc(first_count + word_count, sizeof *all);
    if (!all) return;
    memcpy(all, first, sizeof first);
    memcpy(all + first_count, words + 1, (word_count - 1) * sizeof *all);

    /* Some versions of srun have blocked signals by now. */
    sigset_t none, blocked;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, &blocked);
    execv(command, all);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    free(all);
}

/* A Lua function with no arguments and no results. It returns only if srun is to go on as it is. */
__attribute__((visibility("default"))) int rankwise_take_over(const void *lua_state) {
    (void)lua_state;
    char srun[PATH_MAX], folder[PATH_MAX];
    if (getenv(UNHOOKED)) {
        unsetenv(UNHOOKED);
        return 0;
    }
    const bool is_step = getenv("SLURM_JOB_ID") && word_count > 1 && find_srun(srun);
    if (is_step && !may_be_debugged() && find_folder(folder)) become_rankwise(folder, srun);
    return 0;
}
