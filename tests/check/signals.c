/* The host's own action for SIGSEGV and SIGBUS does the same with the checks on as without. */
#include <criterion/criterion.h>
#include <neap/neap.h>

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* What a process has seen. */
struct outcome {
    int status;
    int calls;
    int is_blocked;
    int is_mask_blocked;
    int is_on_stack;
    int restarts;
};

struct host {
    int number;
    void (*handler)(int number);
    int flags;
    bool sends; /* the signal, in place of making a fault */
};

static volatile struct outcome *seen;

TestSuite(signals, .timeout = 60);

/* It returns, so that a fault comes again, but not for ever. */
static void note(int number) {
    sigset_t blocked;
    stack_t stack;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigaltstack(NULL, &stack);
    seen->is_blocked = sigismember(&blocked, number);
    seen->is_mask_blocked = sigismember(&blocked, SIGUSR1);
    seen->is_on_stack = stack.ss_flags == SS_ONSTACK;
    if (++seen->calls == 3) {
        _exit(3);
    }
}

static _Noreturn void be_host(struct host host, const char *options) {
    static char stack[1 << 18];
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = host.handler, .sa_flags = host.flags};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(host.number, &action, NULL);
    if (neap_heap_create(&(neap_options){.text = options}, NULL) == NULL) {
        _exit(1);
    }
    sigaction(host.number, NULL, &action);
    seen->restarts = host.handler == note && (action.sa_flags & SA_RESTART);
    if (host.sends) {
        raise(host.number);
        raise(host.number);
        _exit(0);
    }
    /* A page past the end of its file is a bus error. */
    const int rights = host.number == SIGBUS ? PROT_READ : PROT_NONE;
    _exit(*(volatile char *)mmap(NULL, 1, rights, MAP_SHARED, memfd_create("empty", 0), 0));
}

static struct outcome outcome_of(struct host host, const char *options) {
    *seen = (struct outcome){0};
    const pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        be_host(host, options);
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    seen->status = status;
    return *seen;
}

static void expect_the_same(struct host host) {
    const struct outcome plain = outcome_of(host, "");
    const struct outcome checked = outcome_of(host, "verify");
    cr_expect_eq(plain.calls != 0, host.handler == note);
    cr_expect_arr_eq(&checked, &plain, sizeof plain, "signal %d, flags %#x, sent %d: %d calls",
                     host.number, host.flags, host.sends, checked.calls);
}

Test(signals, the_checks_honour_every_action) {
    static const int flags[] = {0, (int)SA_RESETHAND, SA_NODEFER, SA_ONSTACK, SA_RESTART};
    unsetenv("NEAP_OPTIONS");
    seen = mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(seen, MAP_FAILED);
    for (int variant = 0; variant < 4; variant++) {
        const int number = variant % 2 ? SIGBUS : SIGSEGV;
        const bool sends = variant / 2;
        expect_the_same((struct host){number, SIG_DFL, 0, sends});
        expect_the_same((struct host){number, SIG_IGN, 0, sends});
        for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
            expect_the_same((struct host){number, note, flags[i], sends});
        }
    }
}
