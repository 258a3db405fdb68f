/* Explains a crash, if it was the quarantine or a failed allocation that led to it. */
#include "gc/check/state.h"

enum {
    NEAR_NULL = 64 * KIB /* an address below this is a field of a null reference */
};

/* The word of this heap whose poison the program has tried to follow, or zero. */
static uintptr_t followed_poison(const struct space *space, const struct trap *trap) {
    uintptr_t source = poison_source(trap->address);
    for (size_t i = 0; i < trap->register_count && !space_holds(space, (void *)source); i++) {
        source = poison_source(trap->registers[i]);
    }
    return space_holds(space, (void *)source) ? source : 0;
}

void checker_on_trap(struct trap_listener *listener, const struct trap *trap) {
    struct checker *const checker =
        (struct checker *)((char *)listener - offsetof(struct checker, listener));
    const struct space *const space = &checker->reporter.m->heap->space;
    struct fault fault = {.target = followed_poison(space, trap)};
    checker->reporter.trap_entry = trap->entry;
    if (space_holds(space, (void *)trap->address)) {
        fault.target = trap->address;
        fault_set(&fault, FAULT_STALE_USE, "the program is using");
    } else if (fault.target != 0) {
        fault_set(&fault, FAULT_STALE_USE, "the program is following what it read from");
    } else if (checker->failed != NULL && trap->address + NEAP_HEADER_BYTES < NEAR_NULL &&
               trap->register_count == 0) {
        fault_set(&fault, FAULT_IGNORED_FAILURE,
                  "the program is using a null pointer, after an allocation of a '%.80s' failed: "
                  "its result was not checked",
                  checker->failed->spec.name);
        report_fault(&checker->reporter, &fault, checker->failed_at);
    }
    checker_stop_on(checker, &fault);
}
