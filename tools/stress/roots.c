/* Roots of every kind, and the operations that add, write and remove them. */
#include <string.h>

#include "places.h"

typedef enum root_kind {
    ROOT_GLOBAL,
    ROOT_FRAME,
    ROOT_OUTER_FRAME,
    ROOT_HANDLE,
    ROOT_SCOPE,
    ROOT_OWN,
    ROOT_WEAK,
    ROOT_KIND_COUNT,
} root_kind;

/* A representation that the program keeps for one of its roots. */
static neap_repr repr_for(uint32_t purpose) {
    const dice outer = dice_borrow(world.plan.seed ^ (uint64_t)purpose << 56);
    const neap_repr repr = any_reference_repr();
    current_dice = outer;
    return repr;
}

static uint32_t values_in_row(neap_repr repr) {
    return repr == NEAP_REPR_PAIRED ? ROW_WORDS / 2 : 3;
}

node *global_at(uint32_t row) {
    if (world.globals[row] == NULL) {
        world.globals[row] = root_new(NODE_GLOBAL, globals[row], "globals[%u]", row);
        memset(globals[row], 0, sizeof globals[row]);
    }
    node *const root = world.globals[row];
    if (root->count == 0) {
        const neap_repr repr = row == 0 ? NEAP_REPR_REF : repr_for(row);
        const uint32_t count = values_in_row(repr);
        PERFORM(answer = neap_global_add(m, neap_slots_of(globals[row], count, repr)), NUM(row),
                NUM(count), REPR(repr));
        root_fill(root, answer == NEAP_OK ? count * neap_repr_stride(repr) : 0, repr, ROLE_STRONG);
    }
    return root->count > 0 ? root : NULL;
}

static node *handle_at(uint32_t row) {
    if (world.handles[row] == NULL) {
        world.handles[row] = root_new(NODE_HANDLE, NULL, "words(handles[%u])", row);
    }
    node *const root = world.handles[row];
    if (root->count == 0) {
        const uint32_t reg = any_register();
        neap_object *const object = held(reg) != NULL ? r[reg] : NULL;
        PERFORM(handles[row] = neap_handle_new(m, object), NUM(row),
                TEXT(object, object != NULL ? textf("r[%u]", reg) : "NULL"));
        root->base = words(handles[row]);
        root_fill(root, handles[row] != NULL, NEAP_REPR_REF, ROLE_STRONG);
        root->cells[0].object = held(reg);
    }
    return root->count > 0 ? root : NULL;
}

bool anchor_is_wanted(anchor which) {
    return trait_of(TRAIT_ANCHOR) && world.anchors[which] == NULL;
}

outcome anchor_to(anchor which, uint32_t reg) {
    PERFORM(anchors[which] = neap_handle_new(m, r[reg]), NUM(which), NUM(reg));
    if (anchors[which] == NULL) {
        return REFUSED;
    }
    node *const root = root_new(NODE_LOCALS, anchors[which], "words(anchors[%u])", which);
    root_fill(root, 1, NEAP_REPR_REF, ROLE_FIXED);
    root->cells[0].object = held(reg);
    world.anchors[which] = root;
    return DONE;
}

static node *own_stack(void) {
    if (world.own->count == 0) {
        const neap_repr repr = repr_for(GLOBAL_COUNT);
        PERFORM(memset(own, 0, sizeof own));
        PERFORM(answer = neap_roots_add(m, trace_own, (void *)repr), REPR(repr));
        root_fill(world.own, answer == NEAP_OK ? ROW_WORDS : 0, repr, ROLE_STRONG);
    }
    return world.own;
}

static node *weak_row(void) {
    if (world.weak_roots->count == 0) {
        const neap_repr repr = repr_for(GLOBAL_COUNT + 1);
        memset(weak_roots, 0, sizeof weak_roots);
        PERFORM(answer = neap_roots_add(m, trace_weak_roots, (void *)repr), REPR(repr));
        root_fill(world.weak_roots, answer == NEAP_OK ? ROW_WORDS : 0, repr, ROLE_WEAK);
    }
    return world.weak_roots;
}

node *scope_of_frame(frame_id frame) {
    const uint32_t count = world.scope_count;
    return count > 0 && frame_same(world.scopes[count - 1].frame, frame)
               ? world.scopes[count - 1].locals
               : NULL;
}

static outcome open_root_scope(void) {
    const neap_repr repr = any_reference_repr();
    const uint32_t count = 1 + below(2);
    const uint32_t row = world.scope_count;
    if (row == SCOPE_COUNT) {
        return SKIPPED;
    }
    open_scope *const opened = &world.scopes[world.scope_count++];
    if (opened->locals == NULL) {
        opened->locals = root_new(NODE_LOCALS, scopes[row].locals, "scopes[%u].locals", row);
    }
    opened->frame = frame_current();
    opened->serial = ++world.serial;
    PERFORM(scope_open(&scopes[row], count, repr), NUM(row), NUM(count), REPR(repr));
    root_fill(opened->locals, count * neap_repr_stride(repr), repr, ROLE_STRONG);
    return DONE;
}

void scopes_forget_to(uint32_t count) {
    while (world.scope_count > count) {
        world.scopes[--world.scope_count].locals->count = 0;
    }
}

void scopes_close_to(uint32_t count) {
    for (uint32_t row = world.scope_count; row-- > count;) {
        PERFORM(neap_scope_close(&scopes[row].scope), NUM(row));
    }
    scopes_forget_to(count);
}

static outcome close_root_scope(void) {
    if (world.scope_count == 0) {
        return SKIPPED;
    }
    scopes_close_to(world.scope_count - 1);
    return DONE;
}

static place place_of_kind(root_kind kind) {
    switch (kind) {
    case ROOT_FRAME:
        return place_in_frame();
    case ROOT_OUTER_FRAME:
        return place_among(world.stack, 0);
    case ROOT_HANDLE:
        return place_among(handle_at(below(HANDLE_COUNT)), 0);
    case ROOT_SCOPE:
        if (scope_of_frame(frame_current()) == NULL) {
            open_root_scope();
        }
        return place_among(scope_of_frame(frame_current()), 0);
    case ROOT_OWN:
        return place_among(own_stack(), 0);
    case ROOT_WEAK:
        return place_among(weak_row(), 0);
    default:
        return place_among(global_at(one_in(2) ? 0 : below(GLOBAL_COUNT)), 0);
    }
}

place place_in_roots(void) {
    const dice outer = dice_fork();
    place found = NOWHERE;
    for (uint32_t tried = 0; tried < 2 * ROOT_KIND_COUNT && found.holder == NULL; tried++) {
        const root_kind kind = one_in(3) ? ROOT_FRAME : (root_kind)below(ROOT_KIND_COUNT);
        if (world.plan.root_kinds >> kind & 1) {
            found = place_of_kind(kind);
        }
    }
    current_dice = outer;
    return found;
}

/* The first root is the registers. */
place any_root_object(void) {
    node *const anchored = world.anchors[one_in(4) ? ANCHOR_TABLE : ANCHOR_ARRAY];
    if (anchored != NULL && one_in(2)) {
        return (place){anchored, 0, 0};
    }
    for (uint32_t tried = 0; tried < 16; tried++) {
        node *const candidates[] = {
            world.stack,
            world.stack,
            world.globals[0],
            world.globals[below(GLOBAL_COUNT)],
            world.handles[below(HANDLE_COUNT)],
            world.scope_count > 0 ? world.scopes[world.scope_count - 1].locals : world.own,
            world.own,
            world.roots[1 + below(world.root_count - 1)],
        };
        const uint32_t choice = below(sizeof candidates / sizeof *candidates);
        node *const root = candidates[choice];
        place found = choice == 0 ? place_in_frame() : NOWHERE;
        if (choice > 0 && root != NULL && (root->base != NULL || root == world.stack)) {
            found = place_with_object(root, 0);
        }
        if (found.holder != NULL && cell_at(found)->object != NULL &&
            cell_at(found)->role != ROLE_DEAD && (root != world.fibers || one_in(4))) {
            return found;
        }
    }
    return NOWHERE;
}

static outcome store_root(void) {
    const place to = place_in_roots();
    if (to.holder == NULL) {
        return SKIPPED;
    }
    store(to, any_datum(cell_at(to)->repr));
    return DONE;
}

static outcome remove_global(void) {
    const uint32_t row = below(GLOBAL_COUNT);
    if (world.globals[row] == NULL || world.globals[row]->count == 0) {
        return SKIPPED;
    }
    PERFORM(answer = neap_global_remove(m, globals[row]), NUM(row));
    CHECK(answer == NEAP_OK, "a global could not be removed");
    PERFORM(memset(globals[row], 0, sizeof globals[row]), NUM(row));
    world.globals[row]->count = 0;
    return DONE;
}

static outcome free_handle(void) {
    const uint32_t row = below(HANDLE_COUNT);
    if (world.handles[row] == NULL || world.handles[row]->count == 0) {
        return SKIPPED;
    }
    PERFORM(neap_handle_free(m, handles[row]), NUM(row));
    world.handles[row]->count = 0;
    return DONE;
}

static outcome remove_callback(void) {
    if (world.own->count == 0) {
        return SKIPPED;
    }
    const neap_repr repr = world.own->cells[0].repr;
    PERFORM(answer = neap_roots_remove(m, trace_own, (void *)repr), REPR(repr));
    CHECK(answer == NEAP_OK, "a root callback could not be removed");
    world.own->count = 0;
    world.own_depth = NO_DEPTH;
    return DONE;
}

const operation root_operations[] = {
    {"store a root", store_root, 300, true},
    {"open a scope", open_root_scope, 10, false},
    {"close a scope", close_root_scope, 20, false},
    {"remove a global", remove_global, 5, false},
    {"free a handle", free_handle, 20, false},
    {"remove a callback", remove_callback, 2, false},
    {0},
};
