/* The tree of shapes. Its memory lies outside the heap, and its names are made immortal. */
#include "vm/shape.h"

#include <neap/address.h>
#include <stdlib.h>

enum {
    /* The bytes that names in the source may bring about. They are never freed, so past the least,
     * which is also what computed names get, the heap has to be in proportion. */
    LEAST_BUDGET = 1 << 20,
    MOST_BUDGET = 8 << 20,
    HEAP_PER_BUDGET = 4,
    BOOKKEEPING_BYTES = 96, /* for each shape, in malloc's and libneap's tables */
    MAX_NAME_LENGTH = 128,
    MAX_COMPUTED_FIELDS = 64,
    MAX_FORESIGHT = 16,  /* fields that a table makes room for before it has them */
    FIRST_DOUBT = 8,     /* growths after which a shape forgets what it expects, */
    DOUBT_PERIOD = 4096, /* and again */
    FIRST_BUCKETS = 512,
    NAME_IS_IMMORTAL = 1, /* a client bit of the string's header */
};

struct Shapes {
    Shape empty;
    Shape sealed;
    Names no_names;
    NameBucket no_bucket;
    Shape **buckets; /* every other shape, by its parent and name */
    size_t bucket_count;
    size_t count;
    size_t spent[2]; /* by NameOrigin */
    Names *names;
};

const Shape shape_none;

void shapes_create(Vm *vm) {
    Shapes *shapes = calloc(1, sizeof *shapes);
    vm->shapes = shapes;
    if (!shapes || !(shapes->buckets = calloc(FIRST_BUCKETS, sizeof *shapes->buckets))) {
        vm_out_of_memory(vm);
    }
    shapes->bucket_count = FIRST_BUCKETS;
    shapes->no_names.buckets = &shapes->no_bucket;
    shapes->empty = (Shape){.names = &shapes->no_names, .index_field = NO_FIELD};
    shapes->sealed = shapes->empty;
    vm->empty_shape = &shapes->empty;
}

void shapes_destroy(Vm *vm) {
    Shapes *shapes = vm->shapes;
    if (!shapes) {
        return;
    }
    for (size_t i = 0; i < shapes->bucket_count; i++) {
        while (shapes->buckets[i]) {
            Shape *shape = shapes->buckets[i];
            shapes->buckets[i] = shape->next_in_bucket;
            free(shape);
        }
    }
    while (shapes->names) {
        Names *names = shapes->names;
        shapes->names = names->next;
        free(names->buckets);
        free(names);
    }
    free(shapes->buckets);
    free(shapes);
}

const Shape *shape_sealed(const Vm *vm) {
    return &vm->shapes->sealed;
}

static Shape **bucket_of(const Shapes *shapes, const Shape *parent, const String *name) {
    size_t code = (uintptr_t)parent / 16 * 31 + (name->hash >> 1);
    return &shapes->buckets[code & (shapes->bucket_count - 1)];
}

static void link_shape(Shapes *shapes, Shape *shape) {
    Shape **bucket = bucket_of(shapes, shape->parent, shape->name);
    shape->next_in_bucket = *bucket;
    *bucket = shape;
}

/* Without the memory, chains just get longer. */
static void grow_buckets(Shapes *shapes) {
    Shape **old = shapes->buckets;
    size_t old_count = shapes->bucket_count;
    Shape **buckets = calloc(4 * old_count, sizeof *buckets);
    if (!buckets) {
        return;
    }
    shapes->buckets = buckets;
    shapes->bucket_count = 4 * old_count;
    for (size_t i = 0; i < old_count; i++) {
        while (old[i]) {
            Shape *shape = old[i];
            old[i] = shape->next_in_bucket;
            link_shape(shapes, shape);
        }
    }
    free(old);
}

static void names_append(Names *names, String *name) {
    uint32_t at = string_hash(name);
    while (names->buckets[at & names->mask].name) {
        at++;
    }
    names->buckets[at & names->mask] = (NameBucket){name, string_hash(name), names->count};
    names->in_order[names->count++] = name;
}

/* Gives `names` the first `count` of `from`, which may be itself, and room for one more. */
static bool names_refill(Names *names, const Names *from, uint32_t count, size_t *spent) {
    uint32_t room = 4;
    while (room <= count) {
        room *= 2;
    }
    size_t bytes = room * (2 * sizeof(NameBucket) + sizeof(String *));
    NameBucket *buckets = calloc(1, bytes);
    if (!buckets) {
        return false;
    }
    *spent += bytes;
    Names filled = {buckets, 2 * room - 1, 0, (String **)(buckets + 2 * room), names->next};
    for (uint32_t i = 0; i < count; i++) {
        names_append(&filled, from->in_order[i]);
    }
    free(names->buckets);
    *names = filled;
    return true;
}

/* The parent's own names if it is the first to extend them, or else a copy. Either has room. */
static Names *names_for_child(Shapes *shapes, const Shape *parent, size_t *spent) {
    Names *names = parent->names;
    if (parent->count == 0 || names->count != parent->count) {
        names = calloc(1, sizeof *names);
        if (!names) {
            return NULL;
        }
        names->next = shapes->names;
        shapes->names = names;
    } else if (2 * names->count <= names->mask) {
        return names;
    }
    return names_refill(names, parent->names, parent->count, spent) ? names : NULL;
}

/* A table that has outgrown its fields teaches the shapes that it came through. Now and then a
 * shape forgets, so that a few large tables do not inflate all that begin as they did. */
uint32_t shape_forecast(const Shape *grown) {
    Shape *shape = (Shape *)grown;
    uint32_t growths = ++shape->growths;
    if (growths == FIRST_DOUBT || growths % DOUBT_PERIOD == 0) {
        shape->expected = shape->count;
    }
    Shape *earlier = (Shape *)shape->parent;
    for (int step = 0; earlier->count > 0 && step < MAX_FORESIGHT; step++) {
        earlier->expected = earlier->expected < shape->count ? shape->count : earlier->expected;
        earlier = (Shape *)earlier->parent;
    }
    return shape->expected;
}

static bool keep_name(Vm *vm, String *name) {
    if (neap_object_bits(name) != NAME_IS_IMMORTAL) {
        if (neap_object_make_immortal(vm->mutator, name) != NEAP_OK) {
            return false;
        }
        neap_object_set_bits(name, NAME_IS_IMMORTAL);
        string_note_kept(vm, name);
    }
    return true;
}

static const Shape *shape_create(Vm *vm, const Shape *parent, String *name, size_t *spent) {
    Shapes *shapes = vm->shapes;
    Names *names = keep_name(vm, name) ? names_for_child(shapes, parent, spent) : NULL;
    Shape *shape = names ? malloc(sizeof *shape) : NULL;
    if (!shape) {
        return NULL;
    }
    *spent += sizeof *shape + name->length + BOOKKEEPING_BYTES;
    names_append(names, name);
    *shape = (Shape){
        .filter = parent->filter | name_bit(name),
        .parent = parent,
        .names = names,
        .events = parent->events,
        .count = parent->count + 1,
        .index_field = name == vm->events[EVENT_INDEX] ? parent->count : parent->index_field,
        .expected = parent->count + 1,
        .name = name,
    };
    for (int event = 0; name->bytes[0] == '_' && event < EVENT_COUNT; event++) {
        shape->events |= (uint32_t)(name == vm->events[event]) << event;
    }

    if (++shapes->count > shapes->bucket_count) {
        grow_buckets(shapes);
    }
    link_shape(shapes, shape);
    return shape;
}

static bool can_afford(const Vm *vm, NameOrigin origin) {
    const size_t spent = vm->shapes->spent[origin];
    return spent < LEAST_BUDGET ||
           (origin == NAME_CONSTANT && spent < MOST_BUDGET &&
            spent * HEAP_PER_BUDGET < neap_heap_stats(vm->mutator).bytes_in_use);
}

const Shape *shape_extend(Vm *vm, const Shape *shape, String *name, NameOrigin origin) {
    Shapes *shapes = vm->shapes;
    const bool is_in_a_shape = neap_object_bits(name) == NAME_IS_IMMORTAL;
    for (const Shape *child = is_in_a_shape ? *bucket_of(shapes, shape, name) : NULL; child;
         child = child->next_in_bucket) {
        if (child->parent == shape && child->name == name) {
            return child;
        }
    }
    bool computed = origin == NAME_COMPUTED;
    /* No cache may cover __mode, since a store to it has to be noticed. */
    if (shape == &shapes->sealed || name == vm->events[EVENT_MODE] ||
        name->length > MAX_NAME_LENGTH ||
        shape->count >= (computed ? MAX_COMPUTED_FIELDS : MAX_FIELDS) || !can_afford(vm, origin)) {
        return NULL;
    }
    return shape_create(vm, shape, name, &shapes->spent[origin]);
}
