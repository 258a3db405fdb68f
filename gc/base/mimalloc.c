/* Gives the shared library mimalloc. The installed archive leaves this file out.
 *
 * mimalloc exports malloc and operator new, and any library that is linked lends its names to the
 * host and to the host's plugins. So it is loaded here, with its names kept local. */
#include "config.h"

#include "gc/base/os.h"

#include <dlfcn.h>

static bool adopt(void *library) {
    const struct os_allocator found = {dlsym(library, "mi_realloc"), dlsym(library, "mi_free"),
                                       dlsym(library, "mi_collect")};
    if (found.reallocate == NULL || found.release == NULL || found.trim == NULL) {
        return false;
    }
    os_allocator = found;
    return true;
}

/* A host's own mimalloc comes first, since the calls inside a second copy would be bound to it.
 * The library is never closed: a thread that has used it runs its code on exit. */
__attribute__((constructor)) static void load_mimalloc(void) {
    if (!adopt(RTLD_DEFAULT)) {
        void *const library = dlopen(MIMALLOC_SONAME, RTLD_NOW | RTLD_LOCAL);
        if (library != NULL) {
            adopt(library);
        }
    }
    dlerror(); /* leaves the host no error that it did not cause */
}
