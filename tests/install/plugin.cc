// The C++ plugin of plugin_host.c, whose operator new and unwinder must be the C++ library's.

#include <pthread.h>

#include <cstddef>
#include <new>

namespace {

struct Guard {
    bool *destroyed;
    ~Guard() {
        *destroyed = true;
    }
};

void *exit_early(void *destroyed) {
    Guard guard{static_cast<bool *>(destroyed)};
    pthread_exit(nullptr);
}

} // namespace

extern "C" bool failed_new_throws() {
    try {
        volatile std::size_t bytes = std::size_t{1} << 60;
        void *volatile block = ::operator new(bytes);
        ::operator delete(block);
        return false;
    } catch (const std::bad_alloc &) {
        return true;
    }
}

extern "C" bool thread_exit_runs_destructors() {
    bool destroyed = false;
    pthread_t thread;
    return pthread_create(&thread, nullptr, exit_early, &destroyed) == 0 &&
           pthread_join(thread, nullptr) == 0 && destroyed;
}

#ifdef WHOLE_PROGRAM
#include <neap/neap.h>

int main() {
    neap_heap *heap = neap_heap_create(nullptr, nullptr);
    const bool passed = heap != nullptr && failed_new_throws() && thread_exit_runs_destructors();
    neap_heap_destroy(heap);
    return passed ? 0 : 1;
}
#endif
