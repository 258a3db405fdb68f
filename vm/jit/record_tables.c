/* Recording what tables do without their metamethods.
 *
 * An array is pinned by a guard on its kind and by loads of its memory and its count. In a loop
 * those are invariant, so they happen once, before it. Whatever may move or grow the array is a
 * store or a call that writes AREA_ARRAY, after which the pin is taken again. */
#include "vm/jit/record.h"

enum {
    MAX_COPIED_FIELDS = 24,
    LEAST_INLINE_APPEND = 16, /* elements; a shorter array grows too often to be worth an exit */
};

#define TABLE(table, member, area) MEMBER(table, Table, member, area)

static Access field_access(Ref fields, const Shape *shape, uint32_t field) {
    uint32_t name = field < shape->count ? string_hash(shape->names->in_order[field]) : 0;
    return (Access){fields, 0, (int32_t)(field * sizeof(Value)), WIDTH_WORD,
                    place_of(AREA_FIELD, name)};
}

static Ref fields_of(Recorder *recorder, Operand table) {
    return load(recorder, TABLE(table.bits, fields, AREA_SHAPE));
}

static Ref count_of(Recorder *recorder, Operand table) {
    return load(recorder, TABLE(table.bits, count, AREA_ARRAY));
}

static const Shape *guard_shape(Recorder *recorder, Operand table) {
    const Shape *shape = table.seen.as.table->shape;
    guard(recorder, IF_EQUAL, load(recorder, TABLE(table.bits, shape, AREA_SHAPE)),
          address(recorder, shape));
    return shape;
}

/* Guards only that there is none, since the helpers serve either way. */
static bool lacks_hash(Recorder *recorder, Operand table) {
    if (table.seen.as.table->hash) {
        return false;
    }
    guard(recorder, IF_EQUAL, load(recorder, TABLE(table.bits, hash, AREA_HASH)),
          integer(recorder, 0));
    return true;
}

static Access element_access(Ref memory, ArrayKind kind, Ref offset) {
    static const Width widths[ARRAY_NONE + 1] = {
        [ARRAY_VALUES] = WIDTH_PAIR, [ARRAY_INT32] = WIDTH_I32, [ARRAY_BOOL] = WIDTH_U8};
    return (Access){memory, offset, 0, widths[kind], place_of(AREA_ELEMENT, kind)};
}

static Access pin_array(Recorder *recorder, Operand table, Ref offset) {
    static const neap_pin_elem elems[] = {[ARRAY_INT64] = NEAP_PIN_INT,
                                          [ARRAY_FLOAT] = NEAP_PIN_FLOAT,
                                          [ARRAY_INT32] = NEAP_PIN_INT_I32,
                                          [ARRAY_BOOL] = NEAP_PIN_BOOL};
    ArrayKind kind = table.seen.as.table->kind;
    Ref actual = load(recorder, TABLE(table.bits, kind, AREA_ARRAY));
    if (kind != ARRAY_VALUES && !ir_is_constant(recorder->ir, actual)) {
        note_pin(recorder, elems[kind]);
    }
    guard_pin(recorder, IF_EQUAL, actual, integer(recorder, kind));
    return element_access(load(recorder, TABLE(table.bits, array.memory, AREA_ARRAY)), kind,
                          offset);
}

Operand element_at(Recorder *recorder, Operand table, Ref offset, size_t seen) {
    Value element = table_element(table.seen.as.table, seen);
    Access access = pin_array(recorder, table, offset);
    guard_bounds(recorder, offset, count_of(recorder, table), table.seen.as.table->count);
    switch (table.seen.as.table->kind) {
    case ARRAY_VALUES:
        return load_value(recorder, access, element);
    case ARRAY_BOOL:
        return (Operand){load(recorder, access), integer(recorder, 0), element};
    default:
        return operand_of_tag(
            recorder, load_as(recorder, element.tag == TAG_FLOAT ? IR_FLOAT : IR_INT, access),
            element);
    }
}

/* Reads what a helper has found. A map's values are typed only when they are used. */
static Operand found(Recorder *recorder, Ref slot, Operand table, Operand key) {
    note_pin(recorder, NEAP_PIN_MAP);
    return load_untyped(recorder, (Access){.base = slot, .place = place_of(AREA_VOLATILE, 0)},
                        table_get(recorder->vm, table.seen.as.table, key.seen));
}

static Operand get_integer(Recorder *recorder, Operand table, Operand key) {
    uint64_t seen = key.seen.as.bits - 1;
    Ref offset = plus(recorder, key.bits, -1);
    if (!recorder->polymorphic && seen < table.seen.as.table->count) {
        return element_at(recorder, table, offset, seen);
    }
    if (!recorder->polymorphic && lacks_hash(recorder, table)) {
        guard(recorder, IF_NOT_BELOW, offset, count_of(recorder, table));
        return constant_operand(recorder, value_nil());
    }
    return found(recorder, CALL(recorder, FIND_INTEGER, table.bits, key.bits), table, key);
}

static bool is_name(const Recorder *recorder, Operand key) {
    return ir_is_constant(recorder->ir, key.bits) && !recorder->polymorphic;
}

/* An earlier search serves, unless a key may have been added since. */
static Ref find_string(Recorder *recorder, Ref table, Ref key) {
    const Ir *ir = recorder->ir;
    Ref reshaped = ir->last[IR_STORE];
    while (reshaped != 0 && place_area(ir->code[reshaped].place) != AREA_SHAPE) {
        reshaped = ir->code[reshaped].previous;
    }
    for (Ref ref = ir->last[IR_CALL]; ref > reshaped && helpers[ir->code[ref].k].writes == 0;
         ref = ir->code[ref].previous) {
        const Instruction *call = &ir->code[ref];
        if (call->k == HELPER_FIND_STRING && call->in[0] == table && call->in[1] == key) {
            return ref;
        }
    }
    return CALL(recorder, FIND_STRING, table, key);
}

static Operand get_string(Recorder *recorder, Operand table, Operand key) {
    const Table *seen = table.seen.as.table;
    uint32_t field =
        is_name(recorder, key) ? shape_find_text(seen->shape, key.seen.as.string) : NO_FIELD;
    if (field != NO_FIELD) {
        const Shape *shape = guard_shape(recorder, table);
        return load_value(recorder, field_access(fields_of(recorder, table), shape, field),
                          seen->fields[field]);
    }
    if (is_name(recorder, key) && lacks_hash(recorder, table)) {
        guard_shape(recorder, table);
        return constant_operand(recorder, value_nil());
    }
    return found(recorder, find_string(recorder, table.bits, key.bits), table, key);
}

static Operand normal_key(Recorder *recorder, Operand key) {
    int64_t whole = 0;
    return number_to_integer(key.seen, &whole) ? to_integer(recorder, key) : key;
}

Operand raw_get(Recorder *recorder, Operand table, Operand key) {
    key = normal_key(recorder, key);
    switch (key.seen.tag) {
    case TAG_INTEGER:
        return get_integer(recorder, table, key);
    case TAG_STRING:
        return get_string(recorder, table, key);
    default:
        return found(recorder, CALL(recorder, FIND, table.bits, key.bits, key.tag), table, key);
    }
}

/* Guards that an array of `kind` can hold the value, which it can in this run. */
static Operand fit_element(Recorder *recorder, ArrayKind kind, Operand value) {
    if (kind == ARRAY_VALUES) {
        return value;
    }
    if (kind == ARRAY_BOOL) {
        value.bits = value.tag;
        guard(recorder, IF_BELOW, value.tag, integer(recorder, TAG_TRUE + 1));
        return value;
    }
    value = typed(recorder, value);
    if (kind == ARRAY_INT32) {
        guard(recorder, IF_EQUAL, ir_unary(recorder->ir, IR_NARROW, IR_INT, value.bits),
              value.bits);
    }
    return value;
}

static void store_element(Recorder *recorder, Access access, Operand value) {
    if (access.width == WIDTH_PAIR) {
        store_value(recorder, access, value);
    } else {
        store(recorder, access, value.bits);
    }
}

/* Storing nil to the last element shortens the array. Numbers cannot have one in the middle. */
static bool clear_element(Recorder *recorder, Operand table, Operand key) {
    const Table *seen = table.seen.as.table;
    bool is_last = key.seen.as.bits == seen->count;
    if (key.seen.as.bits - 1 >= seen->count || (!is_last && !array_holds_nil(seen->kind))) {
        return false;
    }
    Ref offset = plus(recorder, key.bits, -1);
    Access access = pin_array(recorder, table, offset);
    guard(recorder, IF_BELOW, offset, count_of(recorder, table));
    guard_as(recorder, is_last, IF_EQUAL, key.bits, count_of(recorder, table));
    if (array_holds_nil(seen->kind)) {
        store_element(recorder, access,
                      fit_element(recorder, seen->kind, constant_operand(recorder, value_nil())));
    }
    if (is_last) {
        store(recorder, TABLE(table.bits, count, AREA_ARRAY), offset);
    }
    return true;
}

/* Returns false, having stored nothing, if it takes a helper. */
static bool set_element(Recorder *recorder, Operand table, Operand key, Operand value) {
    const Table *seen = table.seen.as.table;
    uint64_t at = key.seen.as.bits - 1;
    if (value_is_nil(value.seen)) {
        return guard_nil(recorder, value) && clear_element(recorder, table, key);
    }
    bool appends = at == seen->count && at < table_capacity(seen) && at >= LEAST_INLINE_APPEND &&
                   recorder->variant == 0;
    if ((at >= seen->count && !appends) ||
        array_kind_join(seen->kind, array_kind_of(value.seen)) != seen->kind) {
        return false;
    }
    Ref offset = plus(recorder, key.bits, -1);
    Access access = pin_array(recorder, table, offset);
    if (appends) {
        guard(recorder, IF_EQUAL, offset, count_of(recorder, table));
        guard(recorder, IF_BELOW, offset, object_length(recorder, access.base));
    } else {
        guard_bounds(recorder, offset, count_of(recorder, table), table.seen.as.table->count);
    }
    if (array_holds_nil(seen->kind)) {
        guard_nil(recorder, value);
    }
    store_element(recorder, access, fit_element(recorder, seen->kind, value));
    if (appends) {
        store(recorder, TABLE(table.bits, count, AREA_ARRAY), key.bits);
    }
    return true;
}

/* As table_add_field, which decides how much room a table gets. */
static bool add_field(Recorder *recorder, Operand table, String *name, Operand value) {
    const Table *seen = table.seen.as.table;
    const Shape *shape =
        seen->hash ? NULL : shape_extend(recorder->vm, seen->shape, name, NAME_CONSTANT);
    uint32_t last = seen->shape->count;
    if (!shape || shape->expected > MAX_COPIED_FIELDS) {
        return false;
    }
    guard_shape(recorder, table);
    lacks_hash(recorder, table);
    Ref fields = fields_of(recorder, table);
    Access capacity = TABLE(table.bits, field_capacity, AREA_SHAPE);
    const Instruction *room = &recorder->ir->code[load(recorder, capacity)];
    /* A table that this trace has made may have other room than its twin in the interpreter. */
    bool fits = last < (room->op == IR_CONSTANT ? room->k : seen->field_capacity);
    if (!guard_as(recorder, fits, IF_BELOW, integer(recorder, last), load(recorder, capacity))) {
        Ref grown =
            allocate(recorder, LAYOUT_VALUES, shape->expected, shape->expected * sizeof(Value));
        for (uint32_t i = 0; i < shape->expected; i++) {
            if (i != last) {
                store_value(recorder, field_access(grown, shape, i),
                            i < last ? load_untyped(recorder, field_access(fields, shape, i),
                                                    seen->fields[i])
                                     : constant_operand(recorder, value_nil()));
            }
        }
        store_value(recorder, field_access(grown, shape, last), value);
        store_pointer(recorder, TABLE(table.bits, fields, AREA_SHAPE), grown);
        store(recorder, capacity, integer(recorder, shape->expected));
    } else {
        store_value(recorder, field_access(fields, shape, last), value);
    }
    store(recorder, TABLE(table.bits, shape, AREA_SHAPE), address(recorder, shape));
    return true;
}

static void set_string(Recorder *recorder, Operand table, Operand key, Operand value,
                       NameOrigin origin) {
    String *name = key.seen.as.string;
    uint32_t field =
        is_name(recorder, key) ? shape_find_text(table.seen.as.table->shape, name) : NO_FIELD;
    if (field != NO_FIELD) {
        const Shape *shape = guard_shape(recorder, table);
        store_value(recorder, field_access(fields_of(recorder, table), shape, field), value);
    } else if (origin == NAME_COMPUTED) {
        note_pin(recorder, NEAP_PIN_MAP);
        CALL(recorder, STORE_STRING, table.bits, key.bits,
             find_string(recorder, table.bits, key.bits), value.bits, value.tag);
    } else if (!add_field(recorder, table, name, value)) {
        CALL(recorder, STORE_FIELD, table.bits, address(recorder, recorder->pc), value.bits,
             value.tag);
    }
}

/* A loop that has the helper keeps it, so one that fills an array is not made from an iteration
 * that grows it. */
static void avoid_growing_loop(Recorder *recorder, const Table *table, uint64_t offset) {
    if (recorder->draft.parent) {
        recorder->may_loop = false;
    } else if (recorder->loop_end && !recorder->insists && offset >= LEAST_INLINE_APPEND &&
               offset == table_capacity(table)) {
        record_abort(recorder, ABORT_GROWTH);
    }
}

void raw_set(Recorder *recorder, Operand table, Operand key, Operand value, NameOrigin origin) {
    key = normal_key(recorder, key);
    if (key.seen.tag == TAG_STRING) {
        set_string(recorder, table, key, value, origin);
    } else if (value_is_nil(key.seen) || (key.seen.tag == TAG_FLOAT && isnan(key.seen.as.number))) {
        record_stop(recorder, ABORT_ERROR);
    } else if (key.seen.tag != TAG_INTEGER) {
        note_pin(recorder, NEAP_PIN_MAP);
        CALL(recorder, STORE, table.bits, key.bits, key.tag, value.bits, value.tag);
    } else if (recorder->polymorphic || !set_element(recorder, table, key, value)) {
        avoid_growing_loop(recorder, table.seen.as.table, key.seen.as.bits - 1);
        CALL(recorder, STORE_INTEGER, table.bits, key.bits, value.bits, value.tag);
    }
}

Operand raw_length(Recorder *recorder, Operand table) {
    const Table *seen = table.seen.as.table;
    Value length = value_integer(table_length(seen));
    bool is_plain = !seen->hash && seen->count > 0 && length.as.integer == seen->count;
    if (!is_plain || recorder->variant > 0 || recorder->polymorphic) {
        return operand_of_tag(recorder, CALL(recorder, LENGTH, table.bits), length);
    }
    lacks_hash(recorder, table);
    Ref count = count_of(recorder, table);
    if (array_holds_nil(seen->kind)) {
        guard(recorder, IF_NOT_EQUAL, count, integer(recorder, 0));
        Access last = pin_array(recorder, table, plus(recorder, count, -1));
        last.offset = seen->kind == ARRAY_VALUES ? offsetof(Value, tag) : 0;
        guard(recorder, IF_NOT_EQUAL, load(recorder, last), integer(recorder, TAG_NIL));
    } else {
        Ref kind = load(recorder, TABLE(table.bits, kind, AREA_ARRAY));
        guard(recorder, IF_BELOW, plus(recorder, kind, -ARRAY_INT64),
              integer(recorder, ARRAY_BOOL - ARRAY_INT64));
    }
    return operand_of_tag(recorder, count, length);
}

static Ref new_array(Recorder *recorder, ArrayKind kind, const Operand *elements, uint32_t count) {
    static const struct {
        Layout layout;
        size_t size;
    } forms[] = {[ARRAY_VALUES] = {LAYOUT_VALUES, sizeof(Value)},
                 [ARRAY_INT64] = {LAYOUT_SCALARS64, 8},
                 [ARRAY_FLOAT] = {LAYOUT_SCALARS64, 8},
                 [ARRAY_INT32] = {LAYOUT_SCALARS32, 4},
                 [ARRAY_BOOL] = {LAYOUT_SCALARS8, 1}};
    Ref memory =
        allocate(recorder, forms[kind].layout, count, (count * forms[kind].size + 7) & ~(size_t)7);
    for (uint32_t i = 0; i < count; i++) {
        store_element(recorder, element_access(memory, kind, integer(recorder, i)), elements[i]);
    }
    return memory;
}

void record_new_table(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t field_count = pc->op == OP_NEW_TABLE ? pc->b : 0;
    uint32_t count = pc->op == OP_NEW_TABLE ? pc->c : 0;
    if (field_count + count > MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    Operand values[MAX_STAGED] = {0};
    ArrayKind kind = ARRAY_NONE;
    for (uint32_t i = 0; i < field_count + count; i++) {
        values[i] = read_slot(recorder, slot_of(recorder, instruction_list(pc)[i]));
        kind = i < field_count ? kind : array_kind_join(kind, array_kind_of(values[i].seen));
    }
    for (uint32_t i = field_count; i < field_count + count; i++) {
        values[i] = fit_element(recorder, kind, values[i]);
    }
    const Shape *shape = field_count > 0 ? pc[1].shape : recorder->vm->empty_shape;
    Ref none = integer(recorder, 0);
    Ref fields = none;
    if (field_count > 0) {
        fields = allocate(recorder, LAYOUT_VALUES, field_count, field_count * sizeof(Value));
    }
    for (uint32_t i = 0; i < field_count; i++) {
        store_value(recorder, field_access(fields, shape, i), values[i]);
    }
    Ref memory = count > 0 ? new_array(recorder, kind, values + field_count, count) : none;
    Ref table = allocate(recorder, LAYOUT_TABLE, 0, sizeof(Table));
    recorder->ir->code[table].flags = pc->op == OP_NEW_EMPTY ? IS_UNREAD : 0;
    store(recorder, TABLE(table, shape, AREA_SHAPE), address(recorder, shape));
    store(recorder, TABLE(table, count, AREA_ARRAY), integer(recorder, count));
    store(recorder, TABLE(table, kind, AREA_ARRAY), integer(recorder, kind));
    store(recorder, TABLE(table, flags, AREA_METATABLE), none);
    store(recorder, TABLE(table, field_capacity, AREA_SHAPE), integer(recorder, field_count));
    store_pointer(recorder, TABLE(table, fields, AREA_SHAPE), fields);
    store_pointer(recorder, TABLE(table, array.memory, AREA_ARRAY), memory);
    store(recorder, TABLE(table, metatable, AREA_METATABLE), none);
    store(recorder, TABLE(table, hash, AREA_HASH), none);
    write_slot(recorder, slot_of(recorder, pc->a),
               operand_of_tag(recorder, table, value_table(NULL)));
}

void record_set_list(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t first = slot_of(recorder, pc->b);
    uint32_t count = pc->c == CODE_OPEN ? recorder->top - first : pc->c;
    if (count > MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    for (uint32_t i = 0; i < count; i++) {
        store_value(recorder, staged(recorder, i), read_slot(recorder, first + i));
    }
    CALL(recorder, STORE_LIST, read_assured(recorder, slot_of(recorder, pc->a)).bits,
         address(recorder, pc), integer(recorder, count));
}
