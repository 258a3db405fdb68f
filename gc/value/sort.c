/* Sorting and searching the runs of Members, Entries and Elements. */
#include "gc/value/node.h"

#include <stdlib.h>

struct sorting {
    neap_mutator *mutator;
    const neap_layout *layout;
    neap_status status;
};

/* The object's layout, or null with NEAP_BAD_ARGUMENT if it has no keys. */
static const neap_layout *keyed_layout(neap_mutator *mutator, const neap_object *object) {
    const neap_layout *const layout = object != NULL ? neap_object_layout(mutator, object) : NULL;
    if (layout == NULL || layout->spec.element == NULL || layout->spec.shape == NEAP_SHAPE_RECORD) {
        fail(inner(mutator), NEAP_BAD_ARGUMENT, "'%.120s' is not Members, Entries or Elements",
             layout != NULL ? layout->spec.name : "null");
        return NULL;
    }
    return layout;
}

/* Compares the addresses of two elements. The earlier wins a tie, which makes the sort stable. */
static int compare_keys(const void *left, const void *right, void *context) {
    struct sorting *const sorting = context;
    const char *const first = *(const char *const *)left;
    const char *const second = *(const char *const *)right;
    int order = 0;
    if (sorting->status == NEAP_OK) {
        sorting->status = neap_value_compare(sorting->mutator, sorting->layout->spec.element, first,
                                             second, &order);
    }
    return order != 0 ? order : (first > second) - (first < second);
}

neap_status neap_value_sort(neap_mutator *mutator, neap_object *object) {
    struct sorting sorting = {mutator, keyed_layout(mutator, object), NEAP_OK};
    if (sorting.layout == NULL) {
        return NEAP_BAD_ARGUMENT;
    }
    const size_t count = neap_object_len(object);
    const size_t stride = sorting.layout->stride_bytes;
    if (count < 2) {
        return NEAP_OK;
    }
    /* The object stays as it is until the end, since its keys may lead back to it. */
    const size_t bytes = count * (sizeof(char *) + stride);
    const char **const elements = table_new(tables_of(inner(mutator)), bytes);
    if (elements == NULL) {
        return fail_no_table(inner(mutator), "a sort");
    }
    for (size_t i = 0; i < count; i++) {
        elements[i] = (const char *)object + i * stride;
    }
    qsort_r(elements, count, sizeof *elements, compare_keys, &sorting);
    if (sorting.status == NEAP_OK) {
        char *const sorted = (char *)(elements + count);
        for (size_t i = 0; i < count; i++) {
            memcpy(sorted + i * stride, elements[i], stride);
        }
        if (neap_layout_may_hold_refs(sorting.layout)) {
            neap_store_whole(mutator, object);
        }
        memcpy(object, sorted, count * stride);
    }
    table_free(tables_of(inner(mutator)), elements, bytes);
    return sorting.status;
}

neap_status neap_value_search(neap_mutator *mutator, const neap_object *object, const void *key,
                              uint32_t *index, bool *found) {
    const neap_layout *const layout = keyed_layout(mutator, object);
    if (layout == NULL) {
        return NEAP_BAD_ARGUMENT;
    }
    *index = 0;
    *found = false;
    for (uint32_t end = neap_object_len(object); *index < end;) {
        const uint32_t middle = *index + (end - *index) / 2;
        const char *const element = (const char *)object + (size_t)middle * layout->stride_bytes;
        int order = 0;
        const neap_status status =
            neap_value_compare(mutator, layout->spec.element, element, key, &order);
        if (status != NEAP_OK) {
            return status;
        }
        if (order < 0) {
            *index = middle + 1;
        } else {
            end = middle;
            *found = order == 0;
        }
    }
    return NEAP_OK;
}
