/* Each function has both its names. The Fortran bindings of Open MPI, and some of MPICH's, call PMPI_Send and not
 * MPI_Send, so they need no wrappers of their own. Each name leads on to the next definition of the same name, so other
 * tools still see their calls. */
#include "intercept.h"

#include "cartesian.h"
#include "collectives.h"
#include "counting.h"
#include "graphs.h"
#include "lifetime.h"
#include "point_to_point.h"
#include "state.h"
#include "withdraw.h"

/* An error in every ABI. */
enum { NO_SUCH_FUNCTION = 16 };

typedef struct {
    const char *name;
    Treatment treatment;
    _Atomic Function real;
} Entry;

/* A call that is counted may come back here: from another tool, or where MPI builds one function from another. Only the
 * outermost counts. Other calls leave this clear, since their callbacks may send the program's own messages. */
static _Thread_local bool is_counting;

static int intercept(Entry *entry, Word *arguments, const void *caller) {
    const Treatment *treatment = &entry->treatment;
    Call call = {.arguments = arguments, .treatment = treatment, .caller = caller};
    call.real = atomic_load_explicit(&entry->real, memory_order_relaxed);
    if (!call.real) {
        call.real = (Function)find_definition(entry->name, caller);
        if (!call.real) return NO_SUCH_FUNCTION;
        // Another caller may have a serial stand-in for MPI.
        if (treatment->around != initialises) entry->real = call.real;
    }
    if (!treatment->count) return treatment->around(&call);
    if (is_counting) return proceed(&call);
    is_counting = true;
    const int result = treatment->around(&call);
    is_counting = false;
    return result;
}

/* These two do what `intercept` does for a timed function, which is on the path of every message. The caller makes the
 * real call between them, with its arguments still in their registers. NULL leaves the call to `intercept`. */
static __attribute__((noinline)) Function before_timed_call(const Entry *entry, Word *arguments) {
    const Function real = atomic_load_explicit(&entry->real, memory_order_relaxed);
    if (!real || is_counting || !state.records) return NULL;
    is_counting = entry->treatment.count;
    begin_call(&(Call){.arguments = arguments, .treatment = &entry->treatment});
    return real;
}

static __attribute__((noinline)) int after_timed_call(const Entry *entry, Word *arguments, int result) {
    end_call(&(Call){.arguments = arguments, .treatment = &entry->treatment}, result);
    is_counting = false;
    return result;
}

#define LIST_1(type) type a0
#define LIST_2(type) LIST_1(type), type a1
#define LIST_3(type) LIST_2(type), type a2
#define LIST_4(type) LIST_3(type), type a3
#define LIST_5(type) LIST_4(type), type a4
#define LIST_6(type) LIST_5(type), type a5
#define LIST_7(type) LIST_6(type), type a6
#define LIST_8(type) LIST_7(type), type a7
#define LIST_9(type) LIST_8(type), type a8
#define LIST_10(type) LIST_9(type), type a9
#define LIST_11(type) LIST_10(type), type a10
#define LIST_12(type) LIST_11(type), type a11
#define LIST_13(type) LIST_12(type), type a12

#define SYMBOL(name, arity, around, count, is_large)                                                                   \
    static Entry entry_##name = {#name, {around, count, arity, is_large}, NULL};                                       \
    __attribute__((visibility("default"))) int name(LIST_##arity(Word)) {                                              \
        Word arguments[] = {LIST_##arity()};                                                                           \
        const Function real = around == timed ? before_timed_call(&entry_##name, arguments) : NULL;                    \
        int (*const own)(LIST_##arity(Word)) = (void *)real;                                                           \
        if (real) return after_timed_call(&entry_##name, arguments, own(LIST_##arity()));                              \
        return intercept(&entry_##name, arguments, __builtin_return_address(0));                                       \
    }
#include "functions.def"
#undef SYMBOL

static const Entry *const ENTRIES[] = {
#define SYMBOL(name, arity, around, count, is_large) &entry_##name,
#include "functions.def"
#undef SYMBOL
};

void withdraw_missing_functions(void) {
    withdraw_from_loaded_objects();
    for (size_t index = 0; index < sizeof ENTRIES / sizeof *ENTRIES; index++) {
        if (!library_symbol(ENTRIES[index]->name)) withdraw_symbol(ENTRIES[index]->name);
    }
}
