// Repeats one operation for instructions.sh to count: `instructions OPERATION TIMES`. Each
// operation has a twin that does everything else, whose count is taken away.

#define BENCH_STEP 3
#include "tests/bench/bench.h"

typedef struct Point {
    size_t x;
    size_t y;
} Point;
LEAF_TYPE(point_type, Point);

typedef struct Scene {
    Site *site;
    neap_fiber *fibers[2];
} Scene;

// Not static, so that each stays a whole function with the usual calling convention.
typedef size_t Operation(Heap *heap, const Scene *scene, size_t serial);
Operation in_frame, without_frame, switch_fiber, without_switch;

// The frame's body is a call, as it would be in a real program, so nothing is kept across it that
// the compiler would otherwise have to load.
__attribute__((noinline)) static size_t make_garbage(Heap *heap, size_t serial) {
    const volatile Point *point = NEW(heap, point_type, (Point){serial, serial});
    return point->x;
}

size_t in_frame(Heap *heap, const Scene *scene, size_t serial) {
    frame_enter(heap, scene->site);
    size_t result = make_garbage(heap, serial);
    frame_leave(heap);
    return result + 1;
}

size_t without_frame(Heap *heap, const Scene *scene, size_t serial) {
    (void)scene;
    return make_garbage(heap, serial) + 1;
}

size_t switch_fiber(Heap *heap, const Scene *scene, size_t serial) {
    neap_fiber_switch(heap, scene->fibers[serial % 2]);
    return 0;
}

size_t without_switch(Heap *heap, const Scene *scene, size_t serial) {
    (void)heap;
    return scene->fibers[serial % 2] == NULL;
}

static Operation *operation_named(const char *name) {
    static const struct {
        const char *name;
        Operation *operation;
    } known[] = {{"frame", in_frame},
                 {"no-frame", without_frame},
                 {"switch", switch_fiber},
                 {"no-switch", without_switch}};
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (strcmp(name, known[i].name) == 0) {
            return known[i].operation;
        }
    }
    errx(EXIT_FAILURE, "no operation is named '%s'", name);
}

// The only function inside which callgrind counts.
void repeat(Operation *operation, Heap *heap, const Scene *scene, size_t count);
__attribute__((noinline)) void repeat(Operation *operation, Heap *heap, const Scene *scene,
                                      size_t count) {
    for (size_t serial = 0; serial < count; serial++) {
        operation(heap, scene, serial);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        errx(EXIT_FAILURE, "usage: %s OPERATION TIMES", argv[0]);
    }
    Heap *heap = heap_open((size_t)64 << 20, 0);
    Scene scene = {.site = site_new(heap, "thin", true)};
    ROOTS(heap, &scene.fibers[0]);
    scene.fibers[0] = required(heap, neap_fiber_new(heap));
    scene.fibers[1] = neap_fiber_current(heap);
    Operation *operation = operation_named(argv[1]);
    // Once each way beforehand, so that first uses are not counted.
    operation(heap, &scene, 0);
    operation(heap, &scene, 1);
    repeat(operation, heap, &scene, strtoull(argv[2], NULL, 10));
    return EXIT_SUCCESS;
}
