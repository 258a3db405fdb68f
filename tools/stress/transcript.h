/* Runs a statement and, when asked, also writes it down as C.
 *
 *     PERFORM(r[to] = neap_alloc(m, layouts[slot], len), NUM(to), NUM(slot), NUM(len));
 *
 * The statement may use what client.h declares, and any other name that it binds. So a reproducer
 * is made of the very statements that ran. Each is written before it runs, and so survives a crash.
 */
#ifndef STRESS_TRANSCRIPT_H
#define STRESS_TRANSCRIPT_H

#include <neap/neap.h>

enum {
    TRANSCRIPT_BYTES = 16 << 20
};

typedef struct transcript {
    size_t length;
    char text[TRANSCRIPT_BYTES];
} transcript;

/* The text that stands for a name in a statement. */
typedef struct binding {
    const char *name;
    const char *text;
} binding;

/* Where statements are written, or null. */
extern transcript *recording;

/* Formats into a buffer that lasts for the next few dozen calls. */
__attribute__((format(printf, 1, 2))) const char *textf(const char *format, ...);
const char *repr_name(neap_repr repr);
const char *shape_name(neap_shape shape);

/* Writes one statement. `bindings` ends at one with no name. */
void transcript_say(const char *statement, const binding *bindings);

static inline size_t transcript_mark(void) {
    return recording == NULL ? 0 : recording->length;
}

static inline void transcript_retract(size_t mark) {
    if (recording != NULL) {
        recording->length = mark;
    }
}

#define TEXT(name, text) ((binding){#name, text})
#define NUM(name) ((binding){#name, textf("%llu", (unsigned long long)(name))})
#define HEX(name) ((binding){#name, textf("%#llx", (unsigned long long)(name))})
#define REPR(name) ((binding){#name, textf("NEAP_REPR_%s", repr_name(name))})
#define SHAPE(name) ((binding){#name, textf("NEAP_SHAPE_%s", shape_name(name))})
#define STRING(name) ((binding){#name, textf("\"%s\"", name)})

/* Writes a statement down without running it. */
#define SAY(text, ...)                                                                             \
    (NEAP_UNLIKELY(recording != NULL)                                                              \
         ? transcript_say(text, (const binding[]){{NULL, NULL}, ##__VA_ARGS__, {NULL, NULL}} + 1)  \
         : (void)0)

#define PERFORM(statement, ...) (SAY(#statement, ##__VA_ARGS__), (void)(statement))

/* Ends the program unless the condition, which has no effects, holds. Only a check that fails
 * stays in the transcript. */
#define CHECK(condition, fault, ...)                                                               \
    do {                                                                                           \
        const size_t before_check = transcript_mark();                                             \
        SAY("expect(" #condition ", " #fault ")", ##__VA_ARGS__);                                  \
        if (NEAP_UNLIKELY(!(condition))) {                                                         \
            expect(false, fault);                                                                  \
        }                                                                                          \
        transcript_retract(before_check);                                                          \
    } while (0)

#endif
