/* Reads what the library wrote to the report file, from all the processes of one run. */
#ifndef RUN_RECORDS_H
#define RUN_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A process that made a heap, or used one of its parent's. */
typedef struct process {
    long id;
    char *options; /* its NEAP_OPTIONS, encoded as in the record */
    char *command; /* the record's words for its folder and its arguments */
    bool is_forked;
    uint64_t open_heaps; /* that gave no account of themselves */
} process;

typedef struct fault {
    char *text;      /* the lines of its report */
    char *signature; /* the same wherever the same mistake shows */
    size_t process;
} fault;

/* The counts of the `end` records. */
typedef enum count_kind {
    COUNT_POINTS,
    COUNT_BARRIER_POINTS,
    COUNT_OBJECTS,
    COUNT_WATCHED,
    COUNT_VERIFIED,
    COUNT_AUDITED,
    COUNT_ZEALOUS,
    COUNT_QUARANTINED,
    COUNT_UNSEEN,
    COUNT_KINDS,
} count_kind;

typedef struct account {
    process *processes;
    size_t process_count;
    fault *faults;
    size_t fault_count;
    uint64_t counts[COUNT_KINDS];
    uint64_t open_heaps;
    uint64_t injections;
} account;

account account_read(const char *report);
void account_free(account *read);

/* How many of the processes ran `command`, and the last of them, if `found` is not null. */
size_t account_find(const account *read, const char *command, const process **found);

/* Decodes the value of the next `key=value` word at or after `*at`, and moves past it. Returns null
 * at the end of the line. Free it. */
char *record_next_value(const char **at);

#endif
