/* As it stands, every way to give the root macros a variable. With MISTAKE defined as a statement,
 * one way that must not compile. It is both C and C++. */
#include <neap/neap.h>

struct cell {
    struct cell *next;
    int64_t value;
};

struct opaque;

typedef union boxed {
    double number;
    uint64_t bits;
} boxed;

typedef struct paired {
    neap_word word;
    neap_word tag;
} paired;

#define EIGHT(x) x, x, x, x, x, x, x, x

struct cell **place_of(int row, int column);
void use_roots(neap_mutator *m, neap_tracer *tracer, neap_repr repr, struct cell **out);

void use_roots(neap_mutator *m, neap_tracer *tracer, neap_repr repr, struct cell **out) {
    struct cell *cell = NULL;
    const struct cell *cells[2] = {NULL, NULL};
    struct opaque *opaque = NULL;
    neap_object *object = NULL;
    int64_t *number = NULL;
    char *text = NULL;
    neap_word word = 0;
    neap_word words[2] = {0, 0};
    boxed box = {0};
    paired pair = {0, 0};
    NEAP_ROOTS(m, &cell, &cells[1], &opaque, &object, &number, &text, out, out ? out : &cell);
    NEAP_ROOTS(m, place_of(1, 2));
    NEAP_ROOTS(m, EIGHT(&cell), EIGHT(&cell), EIGHT(&cell), EIGHT(&cell), EIGHT(&cell));
    NEAP_ROOTS_OF(m, NEAP_REPR_REF, &word, &cell);
    NEAP_ROOTS_OF(m, NEAP_REPR_NANBOX, &box, &box.number);
    NEAP_ROOTS_OF(m, NEAP_REPR_PAIRED, &pair, words, &words, &pair.word);
    NEAP_ROOTS_OF(m, repr, &word, &pair);
    neap_trace_ref(tracer, &cell);
    neap_trace_ref(tracer, &opaque);
    neap_trace_ref(tracer, &word);
    neap_trace_ref(tracer, words);
    neap_trace_ref(tracer, (void *)out);
    void (*const report)(neap_tracer *, void *) = neap_trace_ref;
    report(tracer, &object);
#ifdef MISTAKE
    MISTAKE;
#endif
}
