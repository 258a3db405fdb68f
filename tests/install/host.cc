// A threaded C++ host whose malloc, exceptions and cancellation must be untouched by Neap.
//
// Built with -DLINKED it links the library. Otherwise it loads the one named by its argument, and
// unloads it while a thread that used it is still running.

#include <neap/neap.h>

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <stdexcept>
#include <thread>

namespace {

void check(bool condition, const char *fault) {
    if (!condition) {
        std::fprintf(stderr, "host: %s\n", fault);
        std::exit(EXIT_FAILURE);
    }
}

void check_provider(const char *symbol, const char *library) {
    Dl_info info;
    check(dladdr(dlsym(RTLD_DEFAULT, symbol), &info) != 0, symbol);
    if (std::strstr(info.dli_fname, library) == nullptr) {
        std::fprintf(stderr, "host: %s comes from %s, not %s\n", symbol, info.dli_fname, library);
        std::exit(EXIT_FAILURE);
    }
}

struct Guard {
    bool *destroyed;
    ~Guard() {
        *destroyed = true;
    }
};

void *wait_for_cancellation(void *destroyed) {
    Guard guard{static_cast<bool *>(destroyed)};
    for (;;) {
        pause();
    }
}

void *exit_early(void *destroyed) {
    Guard guard{static_cast<bool *>(destroyed)};
    pthread_exit(nullptr);
}

// Cancellation is deferred to `pause`, so the guard exists by then.
bool runs_destructor(void *(*body)(void *), bool cancel) {
    bool destroyed = false;
    pthread_t thread;
    check(pthread_create(&thread, nullptr, body, &destroyed) == 0, "no thread");
    if (cancel) {
        pthread_cancel(thread);
    }
    pthread_join(thread, nullptr);
    return destroyed;
}

void check_untouched() {
    check_provider("malloc", "/libc.so");
    check_provider("_Znwm", "/libstdc++"); // operator new
    check_provider("_Unwind_RaiseException", "/libgcc_s");
    check(runs_destructor(wait_for_cancellation, true), "pthread_cancel skipped a destructor");
    check(runs_destructor(exit_early, false), "pthread_exit skipped a destructor");
    bool destroyed = false;
    try {
        Guard guard{&destroyed};
        throw std::runtime_error("thrown");
    } catch (const std::runtime_error &) {
        check(destroyed, "an exception skipped a destructor");
    }
}

#ifdef LINKED
#define FIND(library, name) (static_cast<void>(library), &(name))
#else
#define FIND(library, name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))
#endif

void use(void *library) {
    neap_heap *heap = FIND(library, neap_heap_create_for_abi)(NEAP_ABI_VERSION, nullptr, nullptr);
    check(heap != nullptr, "no heap");
    FIND(library, neap_collect)(FIND(library, neap_heap_mutator)(heap), NEAP_COLLECT_FULL);
    FIND(library, neap_heap_destroy)(heap);
}

void use_then_unload(const char *path, int scope) {
    void *library = path != nullptr ? dlopen(path, RTLD_NOW | scope) : nullptr;
    check(path == nullptr || library != nullptr, "the library did not load");
    std::promise<void> used;
    std::promise<void> unloaded;
    std::thread user([&] {
        use(library);
        used.set_value();
        unloaded.get_future().wait();
    });
    used.get_future().wait();
    check_untouched();
    if (library != nullptr) {
        dlclose(library);
    }
    unloaded.set_value();
    user.join();
    check_untouched();
}

} // namespace

int main(int, char **argv) {
    use_then_unload(argv[1], RTLD_LOCAL);
    use_then_unload(argv[1], RTLD_GLOBAL);
}
