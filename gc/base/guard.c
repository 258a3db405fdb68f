/* The sanitizer is reached through weak symbols, so an ordinary libneap serves a sanitized client.
 * Signals belong to the process, so the listeners are the one list that heaps share. */
#include "gc/base/guard.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#define WEAK __attribute__((weak, visibility("default")))
WEAK void __asan_poison_memory_region(const volatile void *start, size_t bytes);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);
WEAK void __asan_set_error_report_callback(void (*callback)(const char *report));
WEAK void *__asan_get_report_address(void);

/* The general registers come first in a signal's context, on x86-64 and on AArch64. */
enum {
    CONTEXT_WORDS = 32
};

static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trap_listener *listeners;

/* What the host had asked for a signal. */
static struct previous {
    struct sigaction action;
    bool is_spent; /* it has SA_RESETHAND, and has run */
} previous_segv, previous_bus;

void os_poison(const void *start, size_t bytes) {
    if (__asan_poison_memory_region != NULL) {
        __asan_poison_memory_region(start, bytes);
    }
}

void os_unpoison(const void *start, size_t bytes) {
    if (__asan_unpoison_memory_region != NULL) {
        __asan_unpoison_memory_region(start, bytes);
    }
}

/* The thread that faulted may hold the lock. */
static void tell_listeners(const struct trap *trap) {
    const bool locked = pthread_mutex_trylock(&listeners_lock) == 0;
    for (struct trap_listener *listener = listeners; listener != NULL; listener = listener->next) {
        listener->notify(listener, trap);
    }
    if (locked) {
        pthread_mutex_unlock(&listeners_lock);
    }
}

static void on_sanitizer_report(const char *report) {
    (void)report;
    const struct trap trap = {.address = (uintptr_t)__asan_get_report_address()};
    if (trap.address != 0) {
        tell_listeners(&trap);
    }
}

static bool is_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static bool takes_signal(struct previous *previous) {
    return is_handler(&previous->action) &&
           !((previous->action.sa_flags & SA_RESETHAND) &&
             __atomic_exchange_n(&previous->is_spent, true, __ATOMIC_RELAXED));
}

static void on_signal(int number, siginfo_t *info, void *context) {
    struct previous *const previous = number == SIGSEGV ? &previous_segv : &previous_bus;
    const bool was_sent = info->si_code <= 0;
    if (!was_sent) {
        const uintptr_t *const registers = (uintptr_t *)&((ucontext_t *)context)->uc_mcontext;
        tell_listeners(&(struct trap){(uintptr_t)info->si_addr, registers,
                                      info->si_code == SI_KERNEL ? CONTEXT_WORDS : 0,
                                      __builtin_return_address(0)});
    }
    if (takes_signal(previous)) {
        if (previous->action.sa_flags & SA_SIGINFO) {
            previous->action.sa_sigaction(number, info, context);
        } else {
            previous->action.sa_handler(number);
        }
    } else if (!was_sent) {
        /* The instruction faults again. A fault kills even a process that ignores its signal. */
        signal(number, SIG_DFL);
    } else if (previous->action.sa_handler != SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

/* With the mask and the flags of the host's handler, so that the kernel prepares the call as it
 * would have for that one. SA_RESETHAND is left out, since it would end the checks too. */
static void install_handler(int number, struct previous *previous) {
    sigaction(number, NULL, &previous->action);
    const int flags =
        is_handler(&previous->action) ? previous->action.sa_flags : SA_ONSTACK | SA_RESTART;
    const struct sigaction action = {
        .sa_sigaction = on_signal,
        .sa_mask = previous->action.sa_mask,
        .sa_flags = SA_SIGINFO | (flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER)),
    };
    sigaction(number, &action, NULL);
}

static void install_handlers(void) {
    install_handler(SIGSEGV, &previous_segv);
    install_handler(SIGBUS, &previous_bus);
    if (__asan_set_error_report_callback != NULL) {
        __asan_set_error_report_callback(on_sanitizer_report);
    }
}

void os_listen(struct trap_listener *listener) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    pthread_mutex_lock(&listeners_lock);
    listener->next = listeners;
    listeners = listener;
    pthread_mutex_unlock(&listeners_lock);
}

void os_stop_listening(struct trap_listener *listener) {
    pthread_mutex_lock(&listeners_lock);
    struct trap_listener **link = &listeners;
    while (*link != listener) {
        link = &(*link)->next;
    }
    *link = listener->next;
    pthread_mutex_unlock(&listeners_lock);
}

struct stack_bounds os_stack_bounds(void) {
    struct stack_bounds bounds = {0};
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *end = NULL;
        pthread_attr_getstack(&attributes, &end, &bounds.bytes);
        pthread_attr_destroy(&attributes);
        bounds.end = end;
    }
    return bounds;
}
