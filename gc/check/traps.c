/* Explains a crash, if it was the quarantine or a failed allocation that led to it. */
#include "gc/check/state.h"

enum {
    NEAR_NULL = 64 * KIB /* an address below this is a field of a null reference */
};

/* The word of this heap whose poison the program has tried to follow, or zero. */
static uintptr_t followed_poison(const struct address_map *map, const struct trap *trap) {
    uintptr_t source = poison_source(trap->address);
    for (size_t i = 0; i < trap->register_count && !address_is_in_heap(map, (void *)source); i++) {
        source = poison_source(trap->registers[i]);
    }
    return address_is_in_heap(map, (void *)source) ? source : 0;
}

void checker_on_trap(struct trap_listener *listener, const struct trap *trap) {
    struct checker *const checker =
        (struct checker *)((char *)listener - offsetof(struct checker, listener));
    const struct address_map *const map = map_of(checker->reporter.m);
    struct fault fault = {.target = followed_poison(map, trap)};
    checker->reporter.trap_entry = trap->entry;
    if (address_is_in_heap(map, (void *)trap->address)) {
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
