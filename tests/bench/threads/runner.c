// Runs one threaded workload on the collector that it was compiled for, and prints what it measured
// as JSON. compare.py chooses the arguments.

#include "tests/bench/threads/collector.h"
#include "tests/bench/workloads/server.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CACHE_ENTRIES = 16384,
    RECENT_DOCUMENTS = 256,
    // An operation takes a microsecond or two, so a longer gap than this is a pause.
    LEAST_PAUSE_NANOSECONDS = 20000,
    MOST_PAUSES = 1 << 22,
};

typedef struct Job {
    Setup setup;
    size_t live;
    size_t operations;
    bool lists_pauses;
} Job;

// Every request trades a branch, and every other one's document replaces one of the table's.
static uint64_t update(Heap *heap, Vector *table, Random *random) {
    void *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
    trade(heap, table, random);
    if (random_below(random, 2) == 0) {
        STORE(heap, table->items[random_below(random, table->length)], document);
    }
    return consume(document, DOCUMENT_DEPTH, NULL);
}

// How long the thread has been without a processor, give or take a constant.
static int64_t time_off_core(void) {
    const uint64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return (int64_t)(now() - used);
}

// A pause is listed as its start and its length, in nanoseconds.
static uint64_t run_pauses(Heap *heap, Job job, bool allocates) {
    static uint64_t pauses[MOST_PAUSES][2];
    Random random = {1};
    Vector *table = build_table(heap, job.live, &random);
    ROOTS(heap, &table);
    Site *site = site_new(heap, "request", false);
    uint64_t checksum = 0;
    size_t count = 0;
    const uint64_t collections = full_collections(heap);
    const uint64_t start = now();
    uint64_t last = start;
    int64_t off_core = time_off_core();
    int64_t longest_on_core = 0;
    for (size_t left = job.operations; left > 0 && count < MOST_PAUSES; left--) {
        if (allocates) {
            frame_enter(heap, site);
            checksum = mix(checksum, update(heap, table, &random));
            frame_leave(heap);
        } else {
            checksum = mix(checksum, consume(any_document(table, &random), DOCUMENT_DEPTH, NULL));
        }
        const uint64_t time = now();
        if (time - last >= LEAST_PAUSE_NANOSECONDS) {
            pauses[count][0] = last - start;
            pauses[count++][1] = time - last;
            const int64_t off_before = off_core;
            off_core = time_off_core();
            const int64_t on_core = (int64_t)(time - last) - (off_core - off_before);
            longest_on_core = on_core > longest_on_core ? on_core : longest_on_core;
        }
        last = time;
    }
    printf("\"longest_on_core\": %" PRId64 ", ", longest_on_core);
    printf("\"nanoseconds\": %" PRIu64 ", \"collections\": %" PRIu64 ", \"pauses\": [",
           last - start, full_collections(heap) - collections);
    for (size_t i = 0; job.lists_pauses && i < count; i++) {
        printf("%s[%" PRIu64 ",%" PRIu64 "]", i != 0 ? "," : "", pauses[i][0], pauses[i][1]);
    }
    printf("]");
    return mix(checksum, digest(table));
}

static uint64_t run_mark(Heap *heap, Job job) {
    Random random = {1};
    Vector *table = build_table(heap, job.live, &random);
    ROOTS(heap, &table);
    uint64_t best = UINT64_MAX;
    for (size_t left = job.operations; left > 0; left--) {
        const uint64_t start = now();
        collect(heap);
        const uint64_t length = now() - start;
        best = length < best ? length : best;
    }
    printf("\"nanoseconds\": %" PRIu64, best);
    return digest(table);
}

typedef struct Worker {
    pthread_t thread;
    Heap *first;
    Vector *cache; // stable, or null if nothing escapes
    size_t operations;
    uint64_t seed;
    uint64_t sum;
    uint64_t *latencies; // for large requests, one for each
} Worker;

// Each piece is read once, by whoever evicts it, so the total does not depend on the schedule.
static uint64_t serve(Heap *heap, Vector *cache, Random *random) {
    Element *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
    if (cache == NULL || random_below(random, 4) != 0) {
        return consume(document, DOCUMENT_DEPTH, NULL);
    }
    Element *piece = descend(document, 1, random);
    void *evicted = exchange(heap, &cache->items[random_below(random, cache->length)], piece);
    return consume(document, DOCUMENT_DEPTH, piece) +
           (evicted != NULL ? consume(evicted, 1, NULL) : 0);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Heap *heap = mutator_open(worker->first);
    Site *site = site_new(heap, "request", false);
    Random random = {worker->seed};
    uint64_t sum = 0;
    for (size_t left = worker->operations; left > 0; left--) {
        frame_enter(heap, site);
        sum += serve(heap, worker->cache, &random);
        frame_leave(heap);
    }
    worker->sum = sum;
    mutator_close(heap);
    return NULL;
}

static void *work_on_large(void *argument) {
    Worker *worker = argument;
    Heap *heap = mutator_open(worker->first);
    Site *site = site_new(heap, "request", false);
    Random random = {worker->seed};
    {
        Vector *cache = worker->cache;
        Vector *recent = vector_new(heap, RECENT_DOCUMENTS);
        ROOTS(heap, &cache, &recent);
        for (size_t i = 0; i < worker->operations; i++) {
            const uint64_t start = now();
            frame_enter(heap, site);
            Element *kept = frame_return(heap, respond(heap, &cache, &random, &worker->sum));
            STORE(heap, recent->items[random_below(&random, RECENT_DOCUMENTS)], kept);
            worker->latencies[i] = now() - start;
        }
    }
    mutator_close(heap);
    return NULL;
}

// Runs a worker like `model` on each of the other mutators, and returns the sum of their sums.
static uint64_t run_crew(Heap *heap, Job job, Worker model, void *(*function)(void *)) {
    Worker crew[MOST_MUTATORS];
    const size_t count = job.setup.mutators - 1;
    const uint64_t start = now();
    step_out(heap);
    for (size_t i = 0; i < count; i++) {
        crew[i] = model;
        crew[i].operations = job.operations / count;
        crew[i].seed = i + 1;
        crew[i].latencies =
            model.latencies != NULL ? &model.latencies[i * crew[i].operations] : NULL;
        if (pthread_create(&crew[i].thread, NULL, function, &crew[i]) != 0) {
            errx(EXIT_FAILURE, "could not start a thread");
        }
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        pthread_join(crew[i].thread, NULL);
        sum += crew[i].sum;
    }
    step_in(heap);
    printf("\"nanoseconds\": %" PRIu64, now() - start);
    return sum;
}

static uint64_t run_large_requests(Heap *heap, Job job) {
    Vector *cache = build_table(heap, job.live, &(Random){1});
    ROOTS(heap, &cache);
    uint64_t *latencies = calloc(job.operations, sizeof *latencies);
    const uint64_t sum = run_crew(
        heap, job, (Worker){.first = heap, .cache = cache, .latencies = latencies}, work_on_large);
    printf(", \"resident\": %zu, \"latencies\": [", peak_resident());
    for (size_t i = 0; i < job.operations; i++) {
        printf("%s%" PRIu64, i != 0 ? "," : "", latencies[i]);
    }
    printf("]");
    free(latencies);
    return sum;
}

static uint64_t run_server(Heap *heap, Job job, bool shares) {
    Vector *cache = vector_new(heap, CACHE_ENTRIES);
    ROOTS(heap, &cache);
    collect(heap);
    uint64_t sum =
        run_crew(heap, job, (Worker){.first = heap, .cache = shares ? cache : NULL}, work);
    for (size_t i = 0; i < cache->length; i++) {
        sum += cache->items[i] != NULL ? consume(cache->items[i], 1, NULL) : 0;
    }
    return sum;
}

static uint64_t run(const char *workload, Job job) {
    Heap *heap = collector_open(job.setup);
    if (strcmp(workload, "pauses") == 0 || strcmp(workload, "noise") == 0) {
        return run_pauses(heap, job, strcmp(workload, "pauses") == 0);
    }
    if (strcmp(workload, "shared") == 0 || strcmp(workload, "private") == 0) {
        return run_server(heap, job, strcmp(workload, "shared") == 0);
    }
    if (strcmp(workload, "server") == 0) {
        return run_large_requests(heap, job);
    }
    if (strcmp(workload, "mark") != 0) {
        errx(EXIT_FAILURE, "no workload is named '%s'", workload);
    }
    return run_mark(heap, job);
}

int main(int argc, char **argv) {
    if (argc < 8 || argc > 9 || strtoul(argv[5], NULL, 10) >= MOST_MUTATORS) {
        errx(EXIT_FAILURE,
             "usage: %s WORKLOAD LIVE LIMIT OPERATIONS WORKERS MARKERS PAUSE_US [list]", argv[0]);
    }
    const Job job = {.live = strtoull(argv[2], NULL, 10),
                     .operations = strtoull(argv[4], NULL, 10),
                     .lists_pauses = argc == 9,
                     .setup = {.limit = strtoull(argv[3], NULL, 10),
                               .mutators = (uint32_t)strtoul(argv[5], NULL, 10) + 1,
                               .markers = (uint32_t)strtoul(argv[6], NULL, 10),
                               .pause_microseconds = (uint32_t)strtoul(argv[7], NULL, 10)}};
    printf("{");
    printf(", \"checksum\": %" PRIu64 "}\n", run(argv[1], job));
    // What is still live is left to the system, which a leak checker at exit would report.
    _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
