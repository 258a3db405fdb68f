/* Large objects whose layout lets them be born young. */
#include "support.h"

enum {
    LONG_BYTES = 100000
};

static const neap_layout *long_bytes(neap_mutator *mutator, uint32_t flags) {
    neap_layout_spec spec = neap_layout_object("Long", NEAP_SHAPE_PACKED8);
    spec.flags = flags;
    return registered(mutator, spec);
}

static bool is_all(const unsigned char *bytes, unsigned char byte) {
    return bytes[0] == byte && memcmp(bytes, bytes + 1, neap_object_len(bytes) - 1) == 0;
}

TestFrames(large_young, die_with_their_frames_and_start_zero) {
    const neap_layout *const layout = long_bytes(mutator, NEAP_LAYOUT_LARGE_YOUNG);
    for (int call = 0; call < 1000; call++) {
        enter(mutator);
        unsigned char *const bytes = new_object(mutator, layout, LONG_BYTES);
        expect(is_all(bytes, 0));
        memset(bytes, 0xdb, LONG_BYTES);
        neap_frame_leave(mutator);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(1000 * LONG_BYTES, stats.bytes_reset);
    expect_eq(stats.minor_collections + stats.full_collections, 0);
}

TestMoving(large_young, keep_their_contents_and_hashes_as_they_move) {
    const neap_layout *const layout =
        long_bytes(mutator, NEAP_LAYOUT_LARGE_YOUNG | NEAP_LAYOUT_ALIGN16);
    const size_t lengths[] = {NEAP_MAX_INLINE_BYTES - 8, NEAP_MAX_INLINE_BYTES,
                              NEAP_MAX_INLINE_BYTES + 8, 10 * 4096 - 16, LONG_BYTES};
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        unsigned char *bytes = new_object(mutator, layout, lengths[i / 2]);
        NEAP_ROOTS(mutator, &bytes);
        expect(neap_object_is_young(mutator, bytes));
        memset(bytes, 7, lengths[i / 2]);
        const uint32_t hash = i % 2 != 0 ? neap_identity_hash(mutator, bytes) : 0;
        shake(mutator);
        expect(!neap_object_is_young(mutator, bytes));
        expect_eq((uintptr_t)bytes % 16, 0);
        expect(is_all(bytes, 7));
        expect(i % 2 == 0 || neap_identity_hash(mutator, bytes) == hash);
    }
    expect_eq(survivors(mutator, layout), 0);
}

TestMoving(large_young, are_stable_past_a_mib_or_a_share_of_the_room, .limit = 2 * MIB) {
    const neap_layout *const layout = long_bytes(mutator, NEAP_LAYOUT_LARGE_YOUNG);
    expect(neap_object_is_young(mutator, new_object(mutator, layout, 40 * KIB)));
    expect(!neap_object_is_young(mutator, new_object(mutator, layout, 400 * KIB)));
    expect_ok(neap_heap_set_limit(mutator, 256 * MIB));
    expect(neap_object_is_young(mutator, new_object(mutator, layout, 400 * KIB)));
    expect(!neap_object_is_young(mutator, new_object(mutator, layout, MIB)));
}

TestMoving(large_young, cannot_take_a_layout_that_promises_to_stay) {
    const neap_layout *const plain = long_bytes(mutator, 0);
    neap_object *bytes =
        new_object(mutator, long_bytes(mutator, NEAP_LAYOUT_LARGE_YOUNG), LONG_BYTES);
    NEAP_ROOTS(mutator, &bytes);
    expect_eq(neap_object_set_layout(mutator, bytes, plain), NEAP_BAD_ARGUMENT);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "young");
    shake(mutator);
    expect_ok(neap_object_set_layout(mutator, bytes, plain));
}
