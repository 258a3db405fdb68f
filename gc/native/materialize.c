/* Pushes the frames of inlined calls. Their marks are the tops as they stand now, and not as they
 * stood when each call began: no barrier ran between the inlined frames, so only the head frame
 * can own what they allocated. */
#include "gc/runtime/heap.h"

neap_status neap_frames_materialize(neap_mutator *mutator, uint64_t head_resume_ip,
                                    const neap_inlined_frame *chain, uint32_t count) {
    const size_t head_bp = mutator->frame->bp;
    for (uint32_t i = 0; i < count; i++) {
        const neap_frame described = {.function = chain[i].function};
        const uint32_t bp = (uint32_t)size_min(head_bp + chain[i].base, UINT32_MAX);
        const neap_status status =
            frame_has_locals(&described)
                ? neap_frame_push(mutator, chain[i].function, bp, chain[i].local_count)
                : neap_frame_enter(mutator, chain[i].function);
        if (status != NEAP_OK) {
            mutator->frame -= i;
            return status;
        }
        mutator->frame->wide_ip = chain[i].ip;
        mutator->frame->client = chain[i].client;
    }
    (mutator->frame - count)->wide_ip = head_resume_ip;
    return NEAP_OK;
}
