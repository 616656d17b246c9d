/* The MPI library of this process, whichever ABI it has. No mpi.h is needed to build. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Linux's 64-bit calling conventions give each integer, pointer and handle a whole register or stack slot. So a call
 * can be passed on as words, whatever its types. Only the low half of an int's word is defined. */
typedef intptr_t Word;

/* MPI_Rget_accumulate has the most. A callee ignores those that it does not take. */
enum { MAX_ARGUMENTS = 13 };

typedef int (*Function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

static inline int invoke(Function function, const Word a[MAX_ARGUMENTS]) {
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

/* The functions that this library calls itself. */
#define NEEDED_FUNCTIONS(X)                                                                                            \
    X(Bcast) X(Cart_shift) X(Cartdim_get) X(Comm_create_keyval) X(Comm_free) X(Comm_get_parent)                        \
    X(Comm_group) X(Comm_rank) X(Comm_remote_group) X(Comm_set_attr) X(Comm_size) X(Comm_split) X(Comm_test_inter)     \
    X(Dist_graph_create_adjacent) X(Dist_graph_neighbors) X(Dist_graph_neighbors_count) X(Gather) X(Gatherv)           \
    X(Graph_neighbors) X(Graph_neighbors_count) X(Group_free) X(Group_size) X(Group_translate_ranks) X(Iscatter)       \
    X(Query_thread) X(Scatterv) X(Test) X(Topo_test) X(Type_size_x) X(Win_get_group)

typedef struct {
    bool has_int_handles, is_open_mpi;
    Word comm_world, comm_self, comm_null, byte, integer, no_op;
    Word in_place, unweighted;
    int root, thread_multiple, cartesian, graph, dist_graph;
} Abi;

typedef struct {
#define X(name) Function name;
    NEEDED_FUNCTIONS(X)
#undef X
} Functions;

extern Abi abi;
extern Functions functions;

/* True if the call succeeded. */
#define MPI(name, ...) (invoke(functions.name, (const Word[MAX_ARGUMENTS]){__VA_ARGS__}) == 0)
#define POINTER(pointer) ((Word)(pointer))

/* The definition of a symbol that `caller` would have had without this library, or NULL. */
void *find_definition(const char *name, const void *caller);

/* A symbol of the MPI library that `adopt_library` chose, or NULL. */
void *library_symbol(const char *name);

typedef enum { NOT_MPI, UNKNOWN_ABI, KNOWN_ABI } Adoption;

/* Chooses the library that `caller` uses, and fills `abi` and `functions`. A serial stand-in for MPI is NOT_MPI. */
Adoption adopt_library(const void *caller);

/* NULL until a library is adopted. */
const char *library_path(void);

bool is_in_this_library(const void *address);

static inline Word handle(Word argument) { return abi.has_int_handles ? (int)argument : argument; }

static inline Word handle_at(Word array, size_t index) {
    return abi.has_int_handles ? ((const int *)array)[index] : ((const Word *)array)[index];
}

/* Room for a handle that MPI writes. */
typedef union {
    int narrow;
    Word wide;
} Handle;

static inline Word value_of(Handle own) { return abi.has_int_handles ? own.narrow : own.wide; }
