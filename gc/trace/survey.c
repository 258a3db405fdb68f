/* Finds out whether an evacuation would copy much, and moves nothing.
 *
 * The survivors that it has seen are grey, and listed in the staging region, which is empty between
 * evacuations. */
#include "gc/trace/copier.h"

struct survey {
    neap_tracer tracer;
    struct local *local;
    const struct marks *from;
    neap_word **seen;
    size_t count;
    size_t bytes;
    size_t most;
};

static void survey_slots(neap_tracer *tracer, neap_slots slots) {
    struct survey *const survey = (struct survey *)tracer;
    struct young *const young = &survey->local->young;
    struct span *const staging = &young->regions[REGION_STAGING].span;
    for (size_t i = 0; i < slots.count && survey->bytes <= survey->most; i++) {
        const uintptr_t target =
            reported_target(tracer, slots.words + i * neap_repr_stride(slots.repr), slots.repr);
        neap_word *const header = (neap_word *)(target - NEAP_HEADER_BYTES);
        survey->local->stats.slots_scanned++;
        if (!young_is_above(young, header, survey->from) || *header & HEADER_GREY) {
            continue;
        }
        const size_t listed = (survey->count + 1) * sizeof *survey->seen;
        if (listed > staging->charged &&
            !span_charge(survey->local->spaces->memory, staging, listed, URGENCY_SPARE)) {
            survey->bytes = SIZE_MAX;
            return;
        }
        survey->bytes += 8 * object_words(tracer->layouts, *header);
        survey->seen[survey->count++] = header;
        *header |= HEADER_GREY;
    }
}

static void pass_over(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    (void)tracer;
    (void)slot;
    (void)weakness;
}

static const struct tracer_class surveying = {.slots = survey_slots, .weak = pass_over};

bool evacuation_is_within(struct local *local, const struct evacuation *plan, size_t most) {
    const struct young *const young = &local->young;
    struct survey survey = {.tracer = tracer_for(local, &surveying),
                            .local = local,
                            .from = &plan->from,
                            .seen = (neap_word **)young->regions[REGION_STAGING].span.base,
                            .most = most};
    evacuation_trace_roots(local, plan, &survey.tracer);
    for (uint32_t at = plan->from.log;
         plan->reads_log && at < young->log.count && survey.bytes <= most; at++) {
        local->stats.log_entries_read++;
        if (!log_holder_is_above(local, young->log.entries[at], &plan->from, plan->bp)) {
            trace_entry(&survey.tracer, young->log.entries[at]);
        }
    }
    for (size_t at = 0; at < survey.count && survey.bytes <= most; at++) {
        trace_object(&survey.tracer, survey.seen[at] + 1);
    }
    for (size_t at = 0; at < survey.count; at++) {
        *survey.seen[at] &= ~(uint64_t)HEADER_GREY;
    }
    return survey.bytes <= most;
}
