/* What every table starts with: the encodings of references, and the built-in layouts. */
#include "gc/layout/validate.h"

static neap_status set_encoding(struct registrar registrar, neap_repr repr, const char *name,
                                neap_encoding encoding, neap_encoding standard,
                                uint64_t may_strip) {
    if (encoding.mask == 0 && encoding.value == 0 && encoding.strip == 0) {
        encoding = standard;
    }
    if (encoding.strip == 0 && repr != NEAP_REPR_PAIRED) {
        encoding.strip = encoding.mask;
    }
    if ((encoding.value & ~encoding.mask) != 0) {
        return error_set(registrar.error, NEAP_BAD_OPTION,
                         "the %s encoding has bits in its value that its mask lacks", name);
    }
    if ((encoding.strip & ~may_strip) != 0) {
        return error_set(registrar.error, NEAP_BAD_OPTION,
                         "the %s encoding strips bits that belong to the address", name);
    }
    registrar.table->decodings[repr] =
        (struct decoding){encoding.mask, encoding.value, ~encoding.strip};
    return NEAP_OK;
}

static bool set_encodings(struct registrar registrar, const neap_options *options) {
    const uint64_t top14 = ~(uint64_t)0 << 50;
    struct decoding *const decodings = registrar.table->decodings;
    decodings[NEAP_REPR_REF] = (struct decoding){0, 0, ~(uint64_t)0};
    decodings[NEAP_REPR_FOREIGN] = decodings[NEAP_REPR_REF];
    return set_encoding(registrar, NEAP_REPR_TAGGED, "tagged", options->tagged,
                        (neap_encoding){7, 0, 0}, 7) == NEAP_OK &&
           set_encoding(registrar, NEAP_REPR_NANBOX, "nanbox", options->nanbox,
                        (neap_encoding){top14, top14, 0}, ~(uint64_t)0 << 48) == NEAP_OK &&
           set_encoding(registrar, NEAP_REPR_PAIRED, "paired", options->paired,
                        (neap_encoding){1, 1, 0}, 0) == NEAP_OK;
}

neap_status layouts_start(struct registrar registrar, struct memory *memory,
                          const neap_options *options) {
    static const neap_repr paired[] = {NEAP_REPR_PAIRED, NEAP_REPR_TAG};
    struct layout_table *const table = registrar.table;
    table->memory = memory;
    table->capacity = (uint32_t)address_map_layout_rows(&memory->map);
    table->plans = (struct plan *)memory->map.starter_layouts;
    table->layouts = (struct layout **)(table->plans + STARTER_LAYOUTS);
    if (!set_encodings(registrar, options)) {
        return NEAP_BAD_OPTION;
    }
    plan_runs(table);
    neap_layout_spec specs[NEAP_BUILTIN_COUNT] = {
        [NEAP_BUILTIN_FREE] = neap_layout_free(),
        [NEAP_BUILTIN_INT] = neap_layout_word("Int", NEAP_REPR_INT),
        [NEAP_BUILTIN_FLOAT] = neap_layout_word("Float", NEAP_REPR_FLOAT),
        [NEAP_BUILTIN_BOOL] = neap_layout_word("Bool", NEAP_REPR_BOOL),
        [NEAP_BUILTIN_REF] = neap_layout_word("Ref", NEAP_REPR_REF),
        [NEAP_BUILTIN_FOREIGN] = neap_layout_word("Foreign", NEAP_REPR_FOREIGN),
        [NEAP_BUILTIN_TAGGED] = neap_layout_word("Tagged", NEAP_REPR_TAGGED),
        [NEAP_BUILTIN_NANBOX] = neap_layout_word("NanBox", NEAP_REPR_NANBOX),
        [NEAP_BUILTIN_PAIRED] = neap_layout_inline("Paired", NEAP_SHAPE_STRUCT, paired, 2),
        [NEAP_BUILTIN_STR] = neap_layout_object("Str", NEAP_SHAPE_STR),
        [NEAP_BUILTIN_BYTES] = neap_layout_object("Bytes", NEAP_SHAPE_PACKED8),
        [NEAP_BUILTIN_REFS] = neap_layout_object("Refs", NEAP_SHAPE_ELEMENTS),
        [NEAP_BUILTIN_BOX] = neap_layout_object("Box", NEAP_SHAPE_BOXED),
    };
    for (uint32_t id = 0; id < NEAP_BUILTIN_COUNT; id++) {
        if (id == NEAP_BUILTIN_REFS) {
            specs[id].element = layout_at(registrar.table, NEAP_BUILTIN_REF);
        }
        if (layouts_add(registrar, &specs[id]) == NULL) {
            return registrar.error->status;
        }
    }
    return NEAP_OK;
}
