/* The model heap's memory, its nodes, and the search for what is reachable. */
#include "model.h"

#include <string.h>

#include "../common/system.h"

enum {
    MODEL_BYTES = 128 << 20,
    STEP_BYTES = 32 << 20, /* more than any one step takes */
};

model world;
dice current_dice;

static char *memory;
static size_t memory_used;

void model_reset(const plan *chosen) {
    if (memory == NULL) {
        memory = must_allocate(MODEL_BYTES);
    }
    memory_used = 0;
    memset(&world, 0, sizeof world);
    world.plan = *chosen;
    world.epoch = 1;
    world.own_depth = NO_DEPTH;
}

bool model_is_full(void) {
    return memory_used > MODEL_BYTES - STEP_BYTES;
}

void *model_take(size_t bytes) {
    char *const taken = memory + memory_used;
    memory_used += (bytes + 7) & ~(size_t)7;
    return memset(taken, 0, bytes);
}

node *node_new(node_kind kind, uint32_t count) {
    node *const made = model_take(sizeof(node) + count * sizeof(cell));
    made->kind = kind;
    made->count = count;
    made->cells = (cell *)(made + 1);
    return made;
}

void node_fill(node *holder, uint32_t first, neap_repr repr, role part) {
    for (uint32_t i = first; i < holder->count; i++) {
        const bool is_tag = repr == NEAP_REPR_PAIRED && (i - first) % 2 == 1;
        holder->cells[i] = is_tag ? (cell){.repr = NEAP_REPR_TAG, .role = ROLE_FIXED}
                                  : (cell){.repr = repr, .role = part};
    }
}

node *root_new(node_kind kind, void *base, const char *name, uint32_t row) {
    node *const root = node_new(kind, ROW_WORDS);
    root->count = 0;
    root->base = base;
    root->name = name;
    root->row = row;
    world.roots[world.root_count++] = root;
    return root;
}

void root_fill(node *root, uint32_t count, neap_repr repr, role part) {
    root->count = count;
    node_fill(root, 0, repr, part);
}

neap_word *node_slots(const node *holder, neap_object *object) {
    switch (holder->kind) {
    case NODE_BUFFER:
        return table_of(object)->slots;
    case NODE_STACK:
        return holder == world.stack ? m->stack : neap_fiber_stack(m, object);
    default:
        return holder->name != NULL ? holder->base : object;
    }
}

const char *node_text(const node *holder, const char *object) {
    switch (holder->kind) {
    case NODE_BUFFER:
        return textf("table_of(%s)->slots", object);
    case NODE_STACK:
        return holder == world.stack ? "m->stack" : textf("neap_fiber_stack(m, %s)", object);
    default:
        return holder->name != NULL ? textf(holder->name, holder->row) : textf("words(%s)", object);
    }
}

bool is_about_to_clear(const cell *word, const neap_word *slot) {
    if (word->role < ROLE_WEAK || word->role > ROLE_VALUE || !trait_of(TRAIT_WEAK_LOADS)) {
        return false;
    }
    const neap_word *const weak = slot - (word->role == ROLE_VALUE) * neap_repr_stride(word->repr);
    return *weak != 0 &&
           neap_weak_load(m, weak, &weaknesses[word->role != ROLE_WEAK][word->repr]) == 0;
}

typedef struct search {
    reach level;
    node *pending;
    node *with_keys; /* the nodes that hold ephemerons */
    survey found;
} search;

static void search_add(search *state, node *target) {
    if (target != NULL && reach_of(target) == REACH_NONE) {
        target->reached_in = world.verification;
        target->reach = state->level;
        target->next = state->pending;
        state->pending = target;
    }
}

static void search_node(search *state, node *holder) {
    state->found.objects += holder->kind <= NODE_FIBER && !holder->is_static;
    state->found.tables += holder->family != NULL && holder->family->kind == FAMILY_TABLE;
    state->found.words += holder->count + 1;
    search_add(state, holder->annex);
    for (uint32_t i = 0; i < holder->count; i++) {
        if (holder->cells[i].role <= ROLE_FIXED) {
            search_add(state, holder->cells[i].object);
        }
    }
    if (holder->count > 0 && holder->cells[0].role == ROLE_KEY) {
        holder->next = state->with_keys;
        state->with_keys = holder;
    }
}

static void search_values(search *state, const node *holder) {
    const size_t stride = neap_repr_stride(holder->cells[0].repr);
    for (size_t i = 0; i < holder->count; i += 2 * stride) {
        const node *const key = holder->cells[i].object;
        if (key != NULL && reach_of(key) != REACH_NONE) {
            search_add(state, holder->cells[i + stride].object);
        }
    }
}

static void search_finish(search *state) {
    while (state->pending != NULL) {
        while (state->pending != NULL) {
            node *const holder = state->pending;
            state->pending = holder->next;
            search_node(state, holder);
        }
        for (const node *holder = state->with_keys; holder != NULL; holder = holder->next) {
            search_values(state, holder);
        }
    }
}

survey model_survey(void) {
    world.verification++;
    search state = {.level = REACH_STRONG};
    for (uint32_t i = 0; i < world.root_count; i++) {
        search_add(&state, world.roots[i]);
    }
    search_finish(&state);
    state.level = REACH_KEPT;
    for (uint32_t i = 0; i < world.attachment_count; i++) {
        search_add(&state, world.attachments[i]);
    }
    search_finish(&state);
    return state.found;
}
