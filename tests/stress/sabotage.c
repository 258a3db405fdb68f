/* Preloaded in front of libneap, this makes it a faulty collector in the way that SABOTAGE says. */
#include <dlfcn.h>
#include <neap/neap.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static bool is_chosen(const char *fault) {
    const char *const chosen = getenv("SABOTAGE");
    return chosen != NULL && strcmp(chosen, fault) == 0;
}

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

void neap_store_slow(neap_mutator *mutator, neap_word *slot, neap_word word, neap_repr repr) {
    if (is_chosen("barrier")) {
        *slot = word;
    } else {
        REAL(neap_store_slow)(mutator, slot, word, repr);
    }
}

neap_status neap_unpin(neap_mutator *mutator, neap_object *object) {
    if (is_chosen("crash")) {
        raise(SIGILL);
    }
    for (volatile bool spins = is_chosen("hang"); spins;) {
    }
    return REAL(neap_unpin)(mutator, object);
}
