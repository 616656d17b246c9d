#include "abi.h"

#include <dlfcn.h>
#include <link.h>

Abi abi;
Functions functions;

static void *library;
static const char *path;

/* That of MPICH, Intel MPI, MVAPICH and Cray MPICH. */
static const Abi MPICH_ABI = {
    .has_int_handles = true,
    .comm_world = 0x44000000, .comm_self = 0x44000001, .comm_null = 0x04000000,
    .byte = 0x4c00010d, .integer = 0x4c000405,
    .no_op = 0x5800000e, .in_place = -1,
    .root = -3, .thread_multiple = 3, .cartesian = 2, .graph = 1, .dist_graph = 3,
};

/* Its handles are addresses, which are looked up. */
static const Abi OPEN_MPI_ABI = {
    .is_open_mpi = true, .in_place = 1, .unweighted = 2,
    .root = -4, .thread_multiple = 3, .cartesian = 1, .graph = 2, .dist_graph = 3,
};

/* That of MPI 5.0. */
static const Abi STANDARD_ABI = {
    .comm_world = 0x101, .comm_self = 0x102, .comm_null = 0x100, .byte = 0x247, .integer = 0x209,
    .no_op = 0x3d, .in_place = 1, .unweighted = 10,
    .root = -4, .thread_multiple = 4096, .cartesian = 211, .graph = 212, .dist_graph = 213,
};

bool is_in_this_library(const void *address) {
    Dl_info own, other;
    return dladdr(&abi, &own) && dladdr(address, &other) && own.dli_fbase == other.dli_fbase;
}

/* It leaves no error for the program's next dlerror. */
static void *look_up(void *scope, const char *name) {
    void *found = dlsym(scope, name);
    if (!found) dlerror();
    return found && !is_in_this_library(found) ? found : NULL;
}

/* In a loaded object or in those that it needs. */
static void *look_up_from(const char *object, const char *name) {
    void *scope = dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
    if (!scope) {
        dlerror();
        return NULL;
    }
    void *found = look_up(scope, name);
    dlclose(scope);
    return found;
}

void *find_definition(const char *name, const void *caller) {
    void *found = look_up(RTLD_NEXT, name);
    // Python loads mpi4py, and MPI with it, outside the global scope.
    Dl_info info;
    if (!found && dladdr(caller, &info)) found = look_up_from(info.dli_fname, name);
    if (found || library) return found ? found : library_symbol(name);
    // After a tail call, or one through libffi, the caller is not the object that needs MPI.
    for (const struct link_map *object = _r_debug.r_map; object && !found; object = object->l_next) {
        if (object->l_name[0]) found = look_up_from(object->l_name, name);
    }
    return found;
}

void *library_symbol(const char *name) { return library ? look_up(library, name) : NULL; }

const char *library_path(void) { return path; }

/* A program may hold its own copy of a library's variable, which is then the one in use. */
static Word variable(const char *name) {
    const void *copy = look_up(RTLD_DEFAULT, name);
    return POINTER(copy ? copy : library_symbol(name));
}

static bool has_standard_abi(void) {
    const Function get_version = (Function)library_symbol("PMPI_Abi_get_version");
    int major = -1, minor = -1;
    if (get_version) invoke(get_version, (const Word[MAX_ARGUMENTS]){POINTER(&major), POINTER(&minor)});
    return major == 1;
}

static bool choose_abi(void) {
    if (library_symbol("MPIR_Dup_fn") && library_symbol("MPI_UNWEIGHTED")) {
        abi = MPICH_ABI;
        abi.unweighted = *(const Word *)variable("MPI_UNWEIGHTED");
    } else if (has_standard_abi()) {
        abi = STANDARD_ABI;
    } else if (library_symbol("ompi_mpi_comm_world")) {
        abi = OPEN_MPI_ABI;
        abi.comm_world = variable("ompi_mpi_comm_world");
        abi.comm_self = variable("ompi_mpi_comm_self");
        abi.comm_null = variable("ompi_mpi_comm_null");
        abi.byte = variable("ompi_mpi_byte");
        abi.integer = variable("ompi_mpi_int");
        abi.no_op = variable("ompi_mpi_op_no_op");
    } else {
        return false;
    }
    return true;
}

Adoption adopt_library(const void *caller) {
    // Another tool may define PMPI_Init, but hardly this.
    const void *function = find_definition("PMPI_Get_version", caller);
    Dl_info info;
    if (!function || !dladdr(function, &info)) return NOT_MPI;
    library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    path = info.dli_fname;
    if (!library || !choose_abi()) return UNKNOWN_ABI;
#define X(name)                                                                                                        \
    functions.name = (Function)library_symbol("PMPI_" #name);                                                          \
    if (!functions.name) return UNKNOWN_ABI;
    NEEDED_FUNCTIONS(X)
#undef X
    return KNOWN_ABI;
}
