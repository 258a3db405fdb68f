/* Reads the options that are given as text, checks them all, and fills in their defaults. */
#ifndef GC_RUNTIME_OPTIONS_H
#define GC_RUNTIME_OPTIONS_H

#include <limits.h>
#include <neap/heap.h>
#include <neap/profile.h>

/* Part of an option's text, which lasts only while the heap is being made. */
struct option_text {
    const char *start;
    size_t length;
};

/* What only text can set. Zero is off, and a stride of N is every Nth legal point. */
struct settings {
    uint64_t zeal_evacuate;
    uint64_t zeal_minor;
    uint64_t zeal_full;
    uint64_t zeal_slice;
    uint64_t verify;
    uint64_t barrier;
    uint64_t audit;
    uint64_t quarantine; /* bytes */
    uint64_t balance;
    uint64_t fail;
    uint64_t fail_map;
    uint64_t seed;
    uint64_t effort;
    uint64_t backtrace; /* frames */
    uint64_t log;
    uint64_t slice; /* steps of marking in each slice, in place of the clock */
    struct option_text report;
    uint64_t sample; /* bytes */
    struct option_text profiles[NEAP_REPORT_COUNT];
};

/* Applies `options->text`, then NEAP_OPTIONS. Fails with NEAP_BAD_OPTION, in `error` too. */
neap_status options_resolve(neap_options *options, struct settings *settings, neap_error *error);

/* The file's name, with no quotes and with `~`, `%p` and `-` spelled out. Returns false, with errno
 * set, if it is too long. */
bool option_path(struct option_text path, char name[PATH_MAX]);
/* Opens the file that a path option names, to append to it. Returns -1 with errno set. */
int option_open(struct option_text path);

#endif
