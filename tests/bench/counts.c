// Sweeps each count that a client controls, to show any cost that grows faster than the count.
//
// For each kind of thing and each count, it makes that many, runs a fixed program beside them, and
// then lets them go, oldest first.

#include "tests/bench/clock.h"

#include <neap/neap.h>

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OBJECTS = 20000000,
    LIST_LENGTH = 50,
    KEPT_LISTS = 1024,
    KEEP_ONE_IN = 8,
    PAUSE_MICROSECONDS = 1000,
};

typedef struct Cell {
    struct Cell *next;
    int64_t value;
} Cell;
NEAP_TYPE(cell_type, Cell, next);

typedef struct Run {
    neap_options options;
    neap_mutator *mutator;
    size_t count;
    size_t objects;     // that the program allocates
    neap_object **held; // an array in the heap, with a slot for each thing
    void **outside;     // and one outside it
    const neap_layout *with_drop;
    uint64_t longest_pause;
} Run;

typedef struct Kind {
    const char *name;
    size_t most;
    void (*add)(Run *run, size_t i);
    void (*remove)(Run *run, size_t i); // or null if it is enough to forget them
    void (*work)(Run *run);             // or null for the program on one thread
} Kind;

static void require(const Run *run, bool holds) {
    if (!holds) {
        errx(EXIT_FAILURE, "%s", neap_last_error(run->mutator)->message);
    }
}

static void *made(const Run *run, const void *thing) {
    require(run, thing != NULL);
    return (void *)thing;
}

static neap_mutator *open_heap(const neap_options *options) {
    neap_error error;
    neap_heap *heap = neap_heap_create(options, &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    return neap_heap_mutator(heap);
}

static void poll(Run *run) {
    if (run->options.pause_microseconds != 0 && neap_poll_wanted(run->mutator)) {
        const uint64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
        neap_poll(run->mutator);
        const uint64_t length = read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
        run->longest_pause = length > run->longest_pause ? length : run->longest_pause;
    } else {
        neap_poll(run->mutator);
    }
}

static Cell *new_cell(const Run *run, Cell *next) {
    return made(run, NEAP_NEW(run->mutator, cell_type, (Cell){next, 1}));
}

static void *new_array(const Run *run, size_t length) {
    neap_mutator *m = run->mutator;
    return made(run, neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_REFS), length));
}

// Builds lists, and keeps some for long enough to be promoted.
static void allocate(Run *run) {
    neap_mutator *m = run->mutator;
    Cell **kept = new_array(run, KEPT_LISTS);
    NEAP_ROOTS(m, &kept);
    for (size_t i = 0; i < run->objects / LIST_LENGTH; i++) {
        Cell *list = NULL;
        for (size_t length = 0; length < LIST_LENGTH; length++) {
            list = new_cell(run, list);
        }
        if (i % KEEP_ONE_IN == 0) {
            NEAP_STORE(m, kept[i / KEEP_ONE_IN % KEPT_LISTS], list);
        }
        poll(run);
        if (i % KEPT_LISTS == 0) {
            neap_finalizers_run(m, SIZE_MAX);
        }
    }
}

static Cell *hold(Run *run, size_t i, void *object) {
    NEAP_STORE(run->mutator, run->held[i], object);
    return object;
}

static void add_object(Run *run, size_t i) {
    hold(run, i, new_cell(run, NULL));
}

static void add_layout(Run *run, size_t i) {
    char name[32];
    snprintf(name, sizeof name, "counts.Type%zu", i);
    neap_layout_spec spec = neap_layout_object(name, NEAP_SHAPE_RECORD);
    spec.words = (const neap_repr[]){NEAP_REPR_REF, NEAP_REPR_REF};
    spec.word_count = 2;
    const neap_layout *layout = made(run, neap_layout_register(run->mutator, &spec));
    hold(run, i, made(run, neap_alloc(run->mutator, layout, 0)));
}

static void add_function(Run *run, size_t i) {
    run->outside[i] = made(run, neap_function_named(run->mutator, "counted", NEAP_HINT_NONE));
    require(run, neap_frame_enter(run->mutator, run->outside[i]) == NEAP_OK);
    new_cell(run, NULL);
    neap_frame_leave(run->mutator);
}

static void remove_function(Run *run, size_t i) {
    neap_function_release(run->outside[i]);
}

static void add_fiber(Run *run, size_t i) {
    neap_mutator *m = run->mutator;
    if (i == 0) {
        const neap_function_spec spec = {.name = "body",
                                         .locals = neap_layout_at(m, NEAP_BUILTIN_REFS)};
        run->outside[0] = made(run, neap_function_register(m, &spec));
    }
    neap_fiber *first = neap_fiber_current(m);
    neap_fiber_switch(m, (neap_fiber *)hold(run, i, made(run, neap_fiber_new(m))));
    require(run, neap_frame_push(m, run->outside[0], 0, 1) == NEAP_OK);
    m->stack[0] = 0;
    const Cell *local = new_cell(run, NULL);
    m->stack[0] = (neap_word)local;
    neap_fiber_switch(m, first);
}

static void add_handle(Run *run, size_t i) {
    run->outside[i] = made(run, neap_handle_new(run->mutator, new_cell(run, NULL)));
}

static void remove_handle(Run *run, size_t i) {
    neap_handle_free(run->mutator, run->outside[i]);
}

static void add_global(Run *run, size_t i) {
    const neap_slots slot = neap_slots_of(&run->outside[i], 1, NEAP_REPR_REF);
    require(run, neap_global_add(run->mutator, slot) == NEAP_OK);
    NEAP_STORE(run->mutator, run->outside[i], new_cell(run, NULL));
}

static void remove_global(Run *run, size_t i) {
    require(run, neap_global_remove(run->mutator, &run->outside[i]) == NEAP_OK);
}

static void trace_slot(neap_tracer *tracer, void *slot) {
    neap_trace_slots(tracer, neap_slots_of(slot, 1, NEAP_REPR_REF));
}

static void add_callback(Run *run, size_t i) {
    require(run, neap_roots_add(run->mutator, trace_slot, &run->outside[i]) == NEAP_OK);
    run->outside[i] = new_cell(run, NULL);
}

static void remove_callback(Run *run, size_t i) {
    require(run, neap_roots_remove(run->mutator, trace_slot, &run->outside[i]) == NEAP_OK);
}

// Each is to the one before.
static void add_weak(Run *run, size_t i) {
    hold(run, i, made(run, neap_weak_new(run->mutator, i != 0 ? run->held[i - 1] : NULL)));
}

static void add_ephemeron(Run *run, size_t i) {
    neap_object *key = i != 0 ? run->held[i - 1] : NULL;
    hold(run, i, made(run, neap_ephemeron_new(run->mutator, key, new_cell(run, NULL))));
}

static void finalize(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator, (void)object, (void)context;
}

static void add_finalizer(Run *run, size_t i) {
    Cell *cell = hold(run, i, new_cell(run, NULL));
    require(run, neap_finalizer_attach(run->mutator, cell, finalize, NULL) == NEAP_OK);
}

static void drop(neap_object *object) {
    (void)object;
}

static void add_drop(Run *run, size_t i) {
    if (i == 0) {
        neap_layout_spec spec = neap_layout_object("counts.Owner", NEAP_SHAPE_RECORD);
        spec.word_count = 2;
        spec.operations.drop = drop;
        run->with_drop = made(run, neap_layout_register(run->mutator, &spec));
    }
    hold(run, i, made(run, neap_alloc(run->mutator, run->with_drop, 0)));
}

static void add_pin(Run *run, size_t i) {
    run->outside[i] = new_cell(run, NULL);
    require(run, neap_pin(run->mutator, run->outside[i]) == NEAP_OK);
}

static void remove_pin(Run *run, size_t i) {
    require(run, neap_unpin(run->mutator, run->outside[i]) == NEAP_OK);
}

static void add_heap(Run *run, size_t i) {
    run->outside[i] = open_heap(&run->options);
    new_cell(&(Run){.mutator = run->outside[i]}, NULL);
}

static void remove_heap(Run *run, size_t i) {
    neap_heap_destroy(neap_mutator_heap(run->outside[i]));
}

static void add_mutator(Run *run, size_t i) {
    neap_mutator_step_out(run->mutator);
    neap_error error;
    neap_mutator *other = neap_mutator_attach(neap_mutator_heap(run->mutator), "other", &error);
    if (other == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    new_cell(&(Run){.mutator = other}, NULL);
    neap_mutator_step_out(other);
    run->outside[i] = other;
    neap_mutator_step_in(run->mutator);
}

static void remove_mutator(Run *run, size_t i) {
    neap_mutator_step_in(run->outside[i]);
    neap_mutator_detach(run->outside[i]);
}

typedef struct Worker {
    pthread_t thread;
    pthread_barrier_t *start;
    Run run;
} Worker;

// What is kept does not grow with the number of threads.
static void *allocate_on_thread(void *argument) {
    Worker *worker = argument;
    pthread_barrier_wait(worker->start);
    neap_mutator_step_in(worker->run.mutator);
    for (size_t i = 0; i < worker->run.objects / LIST_LENGTH; i++) {
        Cell *list = NULL;
        for (size_t length = 0; length < LIST_LENGTH; length++) {
            list = new_cell(&worker->run, list);
        }
        neap_poll(worker->run.mutator);
    }
    neap_mutator_step_out(worker->run.mutator);
    return NULL;
}

static void allocate_on_threads(Run *run) {
    Worker *workers = calloc(run->count, sizeof *workers);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)run->count);
    neap_mutator_step_out(run->mutator);
    for (size_t i = 0; i < run->count; i++) {
        workers[i].start = &start;
        workers[i].run = (Run){.mutator = run->outside[i], .objects = run->objects / run->count};
        if (pthread_create(&workers[i].thread, NULL, allocate_on_thread, &workers[i]) != 0) {
            errx(EXIT_FAILURE, "could not start a thread");
        }
    }
    for (size_t i = 0; i < run->count; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    neap_mutator_step_in(run->mutator);
    pthread_barrier_destroy(&start);
    free(workers);
}

static const Kind kinds[] = {
    {"objects", 1000000, add_object, NULL, NULL},
    {"layouts", 1000000, add_layout, NULL, NULL},
    {"functions", 1000000, add_function, remove_function, NULL},
    {"fibers", 1000000, add_fiber, NULL, NULL},
    {"handles", 1000000, add_handle, remove_handle, NULL},
    {"globals", 1000000, add_global, remove_global, NULL},
    {"callbacks", 1000000, add_callback, remove_callback, NULL},
    {"weak", 1000000, add_weak, NULL, NULL},
    {"ephemerons", 1000000, add_ephemeron, NULL, NULL},
    {"finalizers", 1000000, add_finalizer, NULL, NULL},
    {"drops", 1000000, add_drop, NULL, NULL},
    {"pins", 1000000, add_pin, remove_pin, NULL},
    {"heaps", 5000, add_heap, remove_heap, NULL},
    {"mutators", 1000, add_mutator, remove_mutator, NULL},
};

typedef struct Times {
    double add; // in nanoseconds for each thing, or each object
    double work;
    double remove;
    double longest_pause; // in milliseconds
} Times;

static double since(uint64_t start, size_t count) {
    return (double)(now() - start) / (double)count;
}

// With a target, a cycle is seen through however little the program's own garbage calls for it.
static void collect(Run *run) {
    if (run->options.pause_microseconds == 0) {
        neap_collect(run->mutator, NEAP_COLLECT_FULL);
        return;
    }
    for (int cycles = 0; cycles < 2;) {
        const uint64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
        cycles += neap_collect_step(run->mutator, 600 * (uint64_t)PAUSE_MICROSECONDS);
        const uint64_t length = read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
        run->longest_pause = length > run->longest_pause ? length : run->longest_pause;
    }
}

static Times measure(const Kind *kind, Run *run) {
    Times times;
    NEAP_ROOTS(run->mutator, &run->held);
    run->held = new_array(run, run->count);
    uint64_t start = now();
    for (size_t i = 0; i < run->count; i++) {
        kind->add(run, i);
        poll(run);
    }
    times.add = since(start, run->count);
    // The first run grows the heap to its size.
    for (int runs = 0; runs < 2; runs++) {
        start = now();
        (kind->work != NULL ? kind->work : allocate)(run);
        times.work = since(start, run->objects);
    }
    collect(run);
    start = now();
    for (size_t i = 0; kind->remove != NULL && i < run->count; i++) {
        kind->remove(run, i);
    }
    run->held = NULL;
    collect(run);
    neap_finalizers_run(run->mutator, SIZE_MAX);
    times.remove = since(start, run->count);
    collect(run);
    times.longest_pause = (double)run->longest_pause / 1e6;
    return times;
}

static Times run_once(const Kind *kind, neap_options options, size_t count, size_t objects) {
    options.max_mutators = kind->add == add_mutator ? (uint32_t)count + 1 : 0;
    Run run = {.options = options,
               .mutator = open_heap(&options),
               .count = count,
               .objects = objects,
               .outside = calloc(count, sizeof(void *))};
    const Times times = measure(kind, &run);
    neap_heap_destroy(neap_mutator_heap(run.mutator));
    free(run.outside);
    return times;
}

static void sweep(const Kind *kind, size_t divisor) {
    for (size_t count = kind->most / 1000; count <= kind->most / divisor; count *= 10) {
        printf("%-11s%8zu", kind->name, count);
        for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
            const Times times =
                run_once(kind, (neap_options){.step = step}, count, OBJECTS / divisor);
            printf(" |%7.0f%6.1f%7.0f", times.add, times.work, times.remove);
        }
        const neap_options sliced = {.step = NEAP_STEP_FRAMES,
                                     .pause_microseconds = PAUSE_MICROSECONDS,
                                     .loads_weak_slots = true};
        printf(" |%7.2f\n", run_once(kind, sliced, count, OBJECTS / divisor).longest_pause);
        fflush(stdout);
    }
}

// The same work in all, divided among more and more threads.
static void sweep_threads(size_t divisor) {
    const Kind threads = {"threads", 0, add_mutator, remove_mutator, allocate_on_threads};
    static const size_t counts[] = {1, 2, 8, 64, 640};
    for (size_t i = 0; i < sizeof counts / sizeof *counts && counts[i] <= 640 / divisor; i++) {
        printf("%-11s%8zu", threads.name, counts[i]);
        for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
            const size_t objects = 50 * (size_t)OBJECTS / divisor / divisor;
            printf(" |%7s%6.2f%7s", "",
                   run_once(&threads, (neap_options){.step = step}, counts[i], objects).work, "");
        }
        printf(" |\n");
        fflush(stdout);
    }
}

int main(int argc, char **argv) {
    const bool is_quick = argc > 1 && strcmp(argv[1], "--quick") == 0;
    const char *only = argv[1 + is_quick];
    size_t swept = 0;
    printf("Nanoseconds to add each, for each object that the program allocates, and to remove\n"
           "each. Then the longest pause in ms of processor time, with a target of 1 ms.\n\n"
           "%19s |%20s |%20s |%20s |%7s\n",
           "", "step 1", "step 2", "step 3", "pause");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (only == NULL || strcmp(only, kinds[i].name) == 0) {
            sweep(&kinds[i], is_quick ? 100 : 1);
            swept++;
        }
    }
    if (only == NULL || strcmp(only, "threads") == 0) {
        sweep_threads(is_quick ? 100 : 1);
    } else if (swept == 0) {
        errx(EXIT_FAILURE, "usage: %s [--quick] [KIND]: no kind is named '%s'", argv[0], only);
    }
}
