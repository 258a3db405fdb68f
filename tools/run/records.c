/* Each record is written whole, but those of different processes come in any order. */
#include "records.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "../common/system.h"

static const char *const count_keys[COUNT_KINDS] = {
    [COUNT_POINTS] = " points=",     [COUNT_BARRIER_POINTS] = " barrier_points=",
    [COUNT_OBJECTS] = " objects=",   [COUNT_WATCHED] = " watched=",
    [COUNT_VERIFIED] = " verified=", [COUNT_AUDITED] = " audited=",
    [COUNT_ZEALOUS] = " zealous=",   [COUNT_QUARANTINED] = " quarantined=",
    [COUNT_UNSEEN] = " unseen=",
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static uint64_t number_after(const char *record, const char *key) {
    const char *const at = strstr(record, key);
    return at != NULL ? strtoull(at + strlen(key), NULL, 10) : 0;
}

char *record_next_value(const char **at) {
    const char *from = *at + strcspn(*at, "=\n");
    if (*from++ != '=') {
        return NULL;
    }
    *at = from + strcspn(from, " \n");
    char *const value = must_allocate((size_t)(*at - from) + 1);
    for (char *to = value; from < *at; to++) {
        if (*from == '%' && *at - from >= 3) {
            *to = (char)strtol((const char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 3;
        } else {
            *to = *from++;
        }
    }
    return value;
}

/* The latest, since the system uses an id again. */
static process *find_process(const account *read, long id) {
    for (size_t at = read->process_count; at-- > 0;) {
        if (read->processes[at].id == id) {
            return &read->processes[at];
        }
    }
    return NULL;
}

static char *line_from(const char *record, const char *key) {
    const char *const at = strstr(record, key);
    return at != NULL ? must_format("%.*s", (int)strcspn(at, "\n"), at) : must_format("%s", "");
}

static process *add_process(account *read, long id, const char *record) {
    read->processes = must_extend(read->processes, read->process_count, sizeof *read->processes);
    process *const added = &read->processes[read->process_count++];
    *added = (process){.id = id,
                       .options = line_from(record, " options="),
                       .command = line_from(record, " folder="),
                       .is_forked = number_after(record, " forked=") != 0};
    return added;
}

static void read_heap(account *read, const char *record) {
    const long id = (long)number_after(record, " process=");
    char *const command = line_from(record, " folder=");
    process *maker = find_process(read, id);
    if (maker == NULL || strcmp(maker->command, command) != 0) {
        maker = add_process(read, id, record);
    }
    maker->open_heaps++;
    read->open_heaps++;
    free(command);
}

static void read_end(account *read, const char *record) {
    process *const maker = find_process(read, (long)number_after(record, " process="));
    if (maker != NULL && maker->open_heaps != 0 && number_after(record, " heaps=") != 0) {
        maker->open_heaps--;
        read->open_heaps--;
    }
    for (int kind = 0; kind < COUNT_KINDS; kind++) {
        read->counts[kind] += number_after(record, count_keys[kind]);
    }
}

/* Whether the number at `at` is one that differs each time the same mistake is made. */
static bool is_accidental(const char *start, const char *at) {
    static const char *const before[] = {"element ", "entry ", "(frame ", "with ", "for "};
    bool found = starts_with(at, "0x");
    for (size_t i = 0; i < sizeof before / sizeof *before; i++) {
        const size_t length = strlen(before[i]);
        found |= (size_t)(at - start) >= length && starts_with(at - length, before[i]);
    }
    return found && isdigit((unsigned char)*at);
}

/* The first line, without its addresses and what the slot happened to hold. Where the program
 * itself tripped, and not a check at some later point, the function that did counts too. */
static char *signature_of(const char *text) {
    static const char *const values[] = {" was set to ", " refers to ", " holds "};
    static const char found_at[] = "\n  found at:\n";
    const char *end = text + strcspn(text, "\n");
    const char *const trace = strstr(text, found_at);
    const char *const trip = strstr(text, ": the program is ");
    const char *const place =
        trace != NULL && trip != NULL && trip < end ? trace + strlen(found_at) : "";
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        const char *const value = strstr(text, values[i]);
        end = value != NULL && value < end ? value : end;
    }
    char *const kept = must_allocate((size_t)(end - text) + 1);
    char *to = kept;
    for (const char *at = text; at < end;) {
        if (is_accidental(text, at)) {
            at += strspn(at, "0123456789abcdefx");
        } else {
            *to++ = *at++;
        }
    }
    const size_t named = strcspn(place, starts_with(place, "    ? ") ? "\n" : "(\n");
    char *const signature = must_format("%s%.*s", kept, (int)named, place);
    free(kept);
    return signature;
}

static void read_fault(account *read, const char *record) {
    const long id = (long)number_after(record, "\n  in process ");
    process *culprit = find_process(read, id);
    culprit = culprit != NULL ? culprit : add_process(read, id, "");
    read->faults = must_extend(read->faults, read->fault_count, sizeof *read->faults);
    const char *const text = record + strlen("fault ");
    read->faults[read->fault_count++] =
        (fault){must_format("%s", text), signature_of(text), (size_t)(culprit - read->processes)};
}

account account_read(const char *report) {
    account read = {0};
    while (*report != '\0') {
        const char *end = report;
        do {
            end += strcspn(end, "\n");
            end += *end == '\n';
        } while (*end == ' ');
        char *const record = must_format("%.*s", (int)(end - report), report);
        if (starts_with(record, "heap ")) {
            read_heap(&read, record);
        } else if (starts_with(record, "end ")) {
            read_end(&read, record);
        } else if (starts_with(record, "fault ")) {
            read_fault(&read, record);
        }
        read.injections += starts_with(record, "injected");
        free(record);
        report = end;
    }
    return read;
}

size_t account_find(const account *read, const char *command, const process **found) {
    size_t count = 0;
    for (size_t at = 0; at < read->process_count; at++) {
        if (strcmp(read->processes[at].command, command) == 0) {
            count++;
            if (found != NULL) {
                *found = &read->processes[at];
            }
        }
    }
    return count;
}

void account_free(account *read) {
    for (size_t at = 0; at < read->process_count; at++) {
        free(read->processes[at].options);
        free(read->processes[at].command);
    }
    for (size_t at = 0; at < read->fault_count; at++) {
        free(read->faults[at].text);
        free(read->faults[at].signature);
    }
    free(read->processes);
    free(read->faults);
    *read = (account){0};
}
