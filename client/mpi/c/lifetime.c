#include "lifetime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "cartesian.h"
#include "groups.h"
#include "intercept.h"
#include "listener.h"
#include "state.h"
#include "timer.h"

State state = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* AddressSanitizer would end a program in which another library is loaded before its own. */
__attribute__((visibility("default"))) const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* False in a spawned process, which is no rank of the job. */
static bool describe_world(void) {
    Handle parent, group;
    int level;
    const bool is_described = MPI(Comm_get_parent, POINTER(&parent)) && value_of(parent) == abi.comm_null &&
                              MPI(Comm_rank, abi.comm_world, POINTER(&state.rank)) &&
                              MPI(Comm_size, abi.comm_world, POINTER(&state.size)) &&
                              MPI(Comm_group, abi.comm_world, POINTER(&group)) && MPI(Query_thread, POINTER(&level));
    if (!is_described) return false;
    state.world_group = value_of(group);
    state.has_threads = level == abi.thread_multiple;
    return true;
}

static void send_record(void) {
    int64_t run, in_mpi;
    if (!read_timer(&run, &in_mpi)) state.fault = CALL_DID_NOT_RETURN;
    Text record;
    if (!open_text(&record)) return;
    fprintf(record.out, "nanoseconds %" PRId64 " %" PRId64 "\n", run, in_mpi);
    struct utsname host;
    if (uname(&host) == 0) fprintf(record.out, "host %s\n", host.nodename);
    if (abi.is_open_mpi) fputs("open-mpi\n", record.out);
    if (state.fault) fprintf(record.out, "fault %d\n", (int)state.fault);
    write_partners(record.out);
    write_grids(record.out);
    if (close_text(&record)) free(ask_listener("finish", record.bytes, record.length));
    free(record.bytes);
}

static int copy_nothing(Word comm, Word key, Word extra, Word value, Word copy, int *is_copied) {
    (void)comm, (void)key, (void)extra, (void)value, (void)copy;
    *is_copied = false;
    return 0;
}

static int at_finalize(void) {
    if (state.records) send_record();
    state.records = state.reorders = false;
    return 0;
}

/* MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF, the oldest last. So the record also has what the
 * program's own callbacks send there. */
static void arrange_finish(void) {
    int key;
    if (!MPI(Comm_create_keyval, POINTER(copy_nothing), POINTER(at_finalize), POINTER(&key), 0)) return;
    (void)MPI(Comm_set_attr, abi.comm_self, key, 0);
}

static char *send_line(const char *kind, const char *word, const char *value) {
    char line[512];
    snprintf(line, sizeof line, "%s %.400s\n", word, value);
    return ask_listener(kind, line, strlen(line));
}

/* Reordering takes collective calls, which would hang if one rank lacked this library. The listener says "all" once
 * every rank has announced itself. */
static void announce(Wishes wishes) {
    const char *job = getenv("PMIX_NAMESPACE");
    char *reply = send_line("start", "job", job ? job : "");
    if (!reply) return;
    state.records = wishes.records;
    state.reorders = wishes.reorders && strcmp(reply, "all\n") == 0;
    free(reply);
    arrange_finish();
    start_timer();
}

int initialises(Call *call) {
    if (library_path()) return proceed(call);
    const Adoption adoption = adopt_library(call->caller);
    if (adoption != NOT_MPI) withdraw_missing_functions();
    const int result = proceed(call);
    Wishes wishes;
    if (result != 0 || adoption == NOT_MPI || !find_listener(&wishes)) return result;
    if (adoption == UNKNOWN_ABI) {
        free(send_line("unknown", "library", library_path()));
    } else if (describe_world()) {
        announce(wishes);
    }
    return result;
}

/* The groups of a session must not be mixed with that of MPI_COMM_WORLD. */
int starts_session(Call *call) {
    state.fault = USES_SESSIONS;
    return proceed(call);
}
