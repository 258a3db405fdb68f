/* Checks a heap's options, and fills in their defaults. */
#include "gc/heap/options.h"

enum {
    DEFAULT_MAX_FRAMES = 2000000,
    MOST_FRAMES = 8000000, /* a frame's state counts the way to its lane in 23 bits */
    DEFAULT_MAX_STACK_WORDS = 64 << 20,
};

neap_status options_resolve(neap_options *options, neap_error *error) {
    options->step = options->step != 0 ? options->step : NEAP_STEP_STABLE;
    options->max_frames = options->max_frames != 0 ? options->max_frames : DEFAULT_MAX_FRAMES;
    if (options->max_stack_words == 0) {
        options->max_stack_words = DEFAULT_MAX_STACK_WORDS;
    }
    if ((unsigned)options->step > NEAP_STEP_FRAMES) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'step' must be 1, 2 or 3"};
    } else if (options->max_frames > MOST_FRAMES) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'max_frames' must be at most 8000000"};
    }
    return error->status;
}
