/* plugin_host PLUGIN [LIBNEAP]: a C host that uses Neap, and then loads plugin.cc.
 *
 * Built with -DLINKED it links the library. Otherwise it loads LIBNEAP, with RTLD_GLOBAL. With
 * MIMALLOC set to that library's name, it also requires that Neap has allocated from it. */
#include <neap/neap.h>

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#define FIND(library, name) (__extension__(__typeof__(&(name))) find(library, #name))

bool failed_new_throws(void);
bool thread_exit_runs_destructors(void);
bool mi_is_in_heap_region(const void *address);

static void *load(const char *path, int flags) {
    void *const library = dlopen(path, RTLD_NOW | flags);
    if (library == NULL) {
        errx(EXIT_FAILURE, "%s is not loaded", path);
    }
    return library;
}

static void *find(void *library, const char *name) {
    void *const address = dlsym(library, name);
    if (address == NULL) {
        errx(EXIT_FAILURE, "there is no %s", name);
    }
    return address;
}

int main(int argc, char **argv) {
    (void)argc;
#ifdef LINKED
    neap_heap *const heap = neap_heap_create(NULL, NULL);
#else
    neap_heap *const heap =
        FIND(load(argv[2], RTLD_GLOBAL), neap_heap_create_for_abi)(NEAP_ABI_VERSION, NULL, NULL);
#endif
    if (heap == NULL) {
        errx(EXIT_FAILURE, "no heap");
    }
    const char *const mimalloc = getenv("MIMALLOC");
    if (mimalloc != NULL && *mimalloc != '\0' &&
        !FIND(load(mimalloc, RTLD_NOLOAD), mi_is_in_heap_region)(heap)) {
        errx(EXIT_FAILURE, "the heap's tables are not mimalloc's");
    }
    void *const plugin = load(argv[1], RTLD_LOCAL);
    if (!FIND(plugin, failed_new_throws)() || !FIND(plugin, thread_exit_runs_destructors)()) {
        errx(EXIT_FAILURE, "the plugin is not as it would be without Neap");
    }
    return EXIT_SUCCESS;
}
