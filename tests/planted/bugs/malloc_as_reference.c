/* A field that points to malloc memory is declared a reference.
 *
 * Diagnosis: bad-reference: field 'name' of 'struct symbol' .* outside this heap
 */
#include "tests/planted/planted.h"

#include <string.h>

struct symbol {
    char *name;
    struct cell *value;
};

NEAP_TYPE(wrong_type, struct symbol, name, value);
NEAP_TYPE(symbol_type, struct symbol, value);

CLIENT(malloc_as_reference, NEAP_STEP_STABLE) {
    struct symbol *symbol =
        must(m, mended ? NEAP_ALLOC(m, symbol_type, 0) : NEAP_ALLOC(m, wrong_type, 0));
    NEAP_ROOTS(m, &symbol);
    symbol->name = strdup("answer");
    symbol->value = cons(m, 42, NULL);
    print_list(symbol->value);
    free(symbol->name);
}
