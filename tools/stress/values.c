/* Operations on walks over values. They check the laws that tie the walks to each other, to copies
 * and to collections, on whatever graphs the program has built. Laws cannot show a walk that is
 * wrong in a consistent way, so tails and operations are also checked against known answers. */
#include <string.h>

#include "places.h"

enum {
    FIRST_WALK_OPERATION = 3, /* of `lone_operations` */
    MAX_GUESTS = 24,
    MAX_TAIL = 5,
};

/* A walk takes as long as a verification, and so is put off in the same way. */
static bool may_walk(void) {
    return world.position >= world.next_verification;
}

static outcome compare_objects(void) {
    const uint32_t left = any_register();
    const uint32_t right = any_register();
    if (!may_walk() || fetch(left) == NULL || fetch(right) == NULL) {
        return SKIPPED;
    }
    PERFORM(walks_agree(r[left], r[right]), NUM(left), NUM(right));
    return DONE;
}

static outcome clone_object(void) {
    const uint32_t from = any_register();
    const uint32_t reg = (from + 1) % world.plan.register_count;
    node *const original = fetch(from);
    if (original == NULL || !family_is_plain(original->family) || original->count > SCRATCH_WORDS) {
        return SKIPPED;
    }
    const family *const kind = original->family;
    node *const clone = object_new(kind, original->len);
    memcpy(clone->cells, original->cells, original->count * sizeof(cell));
    registers_spill(from, from);
    PERFORM(r[reg] = neap_alloc_copy(m, layouts[kind->slot], original->len, r[from]), NUM(reg),
            NUM(kind->slot), NUM(original->len), NUM(from));
    safepoint_end();
    if (receive(reg, clone) == REFUSED) {
        return REFUSED;
    }
    if (may_walk()) {
        PERFORM(expect(walks_agree(r[from], r[reg]) != 0, "a copy is not equal to its original"),
                NUM(from), NUM(reg));
    }
    if (may_walk() && kind->kind == FAMILY_PAIR) {
        write_plain((place){clone, 1, reg}, scalar_datum(NEAP_REPR_BITS));
        PERFORM(expect(walks_agree(r[from], r[reg]) != 1, "different values are equal"), NUM(from),
                NUM(reg));
    }
    store_somewhere(reg);
    return DONE;
}

static outcome hash_across_collection(void) {
    const uint32_t reg = any_register();
    if (!may_walk() || fetch(reg) == NULL) {
        return SKIPPED;
    }
    registers_spill(reg, reg);
    PERFORM(hash_survives_collection(&r[reg]), NUM(reg));
    safepoint_end();
    return DONE;
}

static bool is_sortable(const node *object) {
    const family *const kind = object->family;
    return family_is_plain(kind) && kind->shape >= NEAP_SHAPE_ELEMENTS &&
           kind->shape <= NEAP_SHAPE_ENTRIES && object->len > 1 && object->len <= MAX_SORTED &&
           !object->is_storage;
}

static outcome sort_object(void) {
    uint32_t reg = 0;
    node *const object = may_walk() ? fetch_where(is_sortable, &reg) : NULL;
    if (object == NULL) {
        return SKIPPED;
    }
    PERFORM(sort_elements(r[reg]), NUM(reg));
    const uint32_t stride = object->family->element_words;
    const cell *const before = object->cells;
    object->cells = model_take(object->count * sizeof(cell));
    for (uint32_t i = 0; i < object->len; i++) {
        memcpy(object->cells + i * stride, before + sorted_from[i] * stride, stride * sizeof(cell));
    }
    return DONE;
}

/* Registers an inline layout of one word and one operation as `guest`. */
static outcome register_guest(neap_shape shape, neap_repr repr, uint32_t index) {
    if (world.guest_count == MAX_GUESTS) {
        return SKIPPED;
    }
    PERFORM(new_spec = neap_layout_object("stress.Guest", shape), SHAPE(shape));
    if (shape == NEAP_SHAPE_WORD) {
        PERFORM(new_spec.repr = repr, REPR(repr));
    } else if (shape == NEAP_SHAPE_STRUCT) {
        PERFORM(new_spec.word_count = 1);
    } else {
        PERFORM(new_cases[0] = ((neap_case){"Only", NULL, 0}));
        PERFORM(new_spec.cases = new_cases);
        PERFORM(new_spec.case_count = 1);
    }
    PERFORM(new_spec.operations = lone_operations[index], NUM(index));
    PERFORM(guest = neap_layout_register(m, &new_spec));
    world.guest_count += guest != NULL;
    return guest != NULL ? DONE : REFUSED;
}

static outcome walk_by_operation(void) {
    const uint32_t reg = any_register();
    const neap_repr repr = one_in(2) ? NEAP_REPR_REF : (neap_repr)below(NEAP_REPR_PAIRED);
    const uint32_t index = FIRST_WALK_OPERATION + below(OPERATION_COUNT - FIRST_WALK_OPERATION);
    const outcome made =
        fetch(reg) != NULL ? register_guest(NEAP_SHAPE_WORD, repr, index) : SKIPPED;
    if (made == DONE) {
        PERFORM(expect(walk_obeys(guest, (neap_word)r[reg]), "a walk skipped a word's operation"),
                NUM(reg));
    }
    return made;
}

static void describe_holder(neap_shape shape) {
    PERFORM(new_spec = neap_layout_object("stress.Holder", shape), SHAPE(shape));
    if (shape == NEAP_SHAPE_ENTRIES) {
        PERFORM(new_spec.element = neap_layout_at(m, NEAP_BUILTIN_INT));
        PERFORM(new_spec.value = guest);
    } else if (shape == NEAP_SHAPE_ELEMENTS) {
        PERFORM(new_spec.element = guest);
    } else {
        PERFORM(new_fields[0] = ((neap_field){"guest", 8, NEAP_REPR_BITS, guest}));
        PERFORM(new_cases[0] = ((neap_case){"Some", new_fields, 1}));
        if (shape == NEAP_SHAPE_ENUM) {
            PERFORM(new_spec.cases = new_cases);
            PERFORM(new_spec.case_count = 1);
        } else {
            PERFORM(new_spec.fields = new_fields);
            PERFORM(new_spec.field_count = 1);
        }
    }
}

/* Offers a layout with one of the collector's operations to a place that would never run it. */
static outcome nest_operation(void) {
    static const neap_shape holders[] = {NEAP_SHAPE_STRUCT, NEAP_SHAPE_ENUM, NEAP_SHAPE_RECORD,
                                         NEAP_SHAPE_ELEMENTS, NEAP_SHAPE_ENTRIES};
    const uint32_t holder_count = sizeof holders / sizeof *holders;
    const uint32_t route = below(holder_count + 2);
    const neap_shape shape = NEAP_SHAPE_WORD + below(3);
    const neap_repr repr = (neap_repr)below(NEAP_REPR_PAIRED);
    const outcome made = register_guest(shape, repr, below(FIRST_WALK_OPERATION));
    if (made != DONE) {
        return made;
    }
    if (route < holder_count) {
        describe_holder(holders[route]);
        PERFORM(expect(neap_layout_register(m, &new_spec) == NULL, "a layout hid an operation"));
    } else if (route == holder_count) {
        PERFORM(expect(neap_alloc_box(m, guest, &stamp) == NULL, "a box hid an operation"));
    } else {
        PERFORM(new_function = ((neap_function_spec){.name = "holder", .locals = guest}));
        PERFORM(
            expect(neap_function_register(m, &new_function) == NULL, "a frame hid an operation"));
    }
    if (neap_last_error(m)->status == NEAP_OUT_OF_MEMORY ||
        neap_last_error(m)->status == NEAP_RETRY) {
        return REFUSED;
    }
    CHECK(strstr(neap_last_error(m)->message, "stress.Guest") != NULL,
          "a refusal does not name the layout");
    return DONE;
}

/* A heap knows a descriptor by its address, so one holds for the whole program. */
static void describe_tailed(void) {
    const dice outer = dice_borrow(~world.plan.seed);
    const uint32_t offset = 1 + below(24);
    const uint32_t size = offset + below(16);
    const uint32_t stride = 1 << below(5);
    PERFORM(
        tailed = ((neap_descriptor){
            .name = "stress.Tailed", .size = size, .tail_offset = offset, .tail_stride = stride}),
        NUM(size), NUM(offset), NUM(stride));
    world.has_tailed = true;
    current_dice = outer;
}

static outcome compare_tails(void) {
    char left[MAX_TAIL + 1] = "";
    char right[MAX_TAIL + 1] = "";
    for (uint32_t i = 0; i < MAX_TAIL; i++) {
        left[i] = "\0aabb"[below(5)];
        right[i] = "\0aabb"[below(5)];
    }
    if (!world.has_tailed) {
        describe_tailed();
    }
    allocation_begin();
    SAY("tails_sort_as_texts(left, right)", STRING(left), STRING(right));
    const bool had_room = tails_sort_as_texts(left, right);
    allocation_end();
    /* Retrying would never end where there is room for just one of two like objects. */
    return had_room ? DONE : SKIPPED;
}

const operation value_operations[] = {
    {"compare values", compare_objects, 5, false},
    {"clone", clone_object, 20, false},
    {"hash a value", hash_across_collection, 2, false},
    {"sort", sort_object, 20, false},
    {"compare tails", compare_tails, 4, false},
    {"walk by an operation", walk_by_operation, 2, false},
    {"nest an operation", nest_operation, 2, false},
    {0},
};
