/* Walks over values, driven by layouts: equality, order, hashes and text.
 *
 * A value is a layout and the address of its words: the fields of a Struct, or a variable that
 * holds a reference. For an object of any layout, pass NEAP_BUILTIN_REF's and `&object`.
 *
 * A walk sees a value as the tree that it unfolds to, so sharing makes no difference and cycles
 * are allowed. It uses no recursion, and time that follows the objects reached and not the paths
 * to them. It never collects. It fails for room if its own stack cannot grow, and returns
 * NEAP_BAD_ARGUMENT for another heap's layout, and NEAP_CORRUPT for an enum or a box that names no
 * case or layout. docs/values.md has the rules. */
#ifndef NEAP_VALUE_H
#define NEAP_VALUE_H

#include <neap/layout.h>

NEAP_BEGIN_DECLS

NEAP_API neap_status neap_value_equals(neap_mutator *mutator, const neap_layout *layout,
                                       const void *left, const void *right, bool *equal);

/* Sets `order` to -1, 0 or 1. The order is total, agrees with equality, survives moves, and is
 * lexicographic for values without cycles. Returns NEAP_BAD_LAYOUT on meeting unequal values whose
 * layout has an `equals` operation and no `compare`. */
NEAP_API neap_status neap_value_compare(neap_mutator *mutator, const neap_layout *layout,
                                        const void *left, const void *right, int *order);

/* Equal values of one heap hash alike, wherever they move. */
NEAP_API neap_status neap_value_hash(neap_mutator *mutator, const neap_layout *layout,
                                     const void *value, uint64_t *hash);

/* Writes as snprintf does, and sets `length`, which may be null, to that of the whole text. An
 * object that is reached twice is written once, as `#1=...`, and is `#1#` from then on. */
NEAP_API neap_status neap_value_render(neap_mutator *mutator, const neap_layout *layout,
                                       const void *value, char *text, size_t capacity,
                                       size_t *length);

/* Members and Entries are walked in the order in which they lie, so keep them sorted. This sorts
 * one by its members or keys, or an Elements by its elements, stably and with the barrier. It
 * returns NEAP_BAD_ARGUMENT for another shape. A failure changes nothing. */
NEAP_API neap_status neap_value_sort(neap_mutator *mutator, neap_object *object);

/* Searches such an object for `key`, a value of its element layout. Sets `index` to the first place
 * whose key is not less, and `found` to whether that is equal. */
NEAP_API neap_status neap_value_search(neap_mutator *mutator, const neap_object *object,
                                       const void *key, uint32_t *index, bool *found);

NEAP_END_DECLS

#endif
