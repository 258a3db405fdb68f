/* What a heap takes from the system and gives back: address space, resident memory and mappings.
 * A sanitizer's shadow memory would drown these figures, so they are left out under one. */
#include "support.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#if !SANITIZED

TestSuite(memory, .timeout = TEST_SECONDS);

/* A figure of /proc/self/status, in bytes. */
static size_t process_bytes(const char *name) {
    FILE *const file = fopen("/proc/self/status", "r");
    char line[256];
    while (fgets(line, sizeof line, file) != NULL && strncmp(line, name, strlen(name)) != 0) {
    }
    fclose(file);
    return strtoul(line + strlen(name), NULL, 10) * KIB;
}

static size_t resident(void) {
    return process_bytes("RssAnon:");
}

static size_t mappings(void) {
    FILE *const file = fopen("/proc/self/maps", "r");
    size_t lines = 0;
    for (int byte; (byte = getc(file)) != EOF;) {
        lines += byte == '\n';
    }
    fclose(file);
    return lines;
}

Test(memory, a_heap_works_in_256_mib_of_address_space) {
    const size_t bytes = process_bytes("VmSize:") + 240 * MIB;
    expect_eq(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        neap_mutator *const mutator = open_heap((neap_options){.step = step});
        neap_handle *const list = neap_handle_new(mutator, new_list(mutator, 500000));
        shake(mutator);
        expect_list(list->object, 500000);
        close_heap(mutator);
    }
}

Test(memory, under_a_limit_on_addresses_heaps_take_them_only_as_they_grow) {
    const size_t bytes = process_bytes("VmSize:") + 240 * MIB;
    expect_eq(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
    neap_mutator *mutators[20];
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        mutators[i] = open_heap((neap_options){.step = (neap_step)(1 + i % 3)});
        new_list(mutators[i], 10);
    }
    for (size_t i = 0; i < 3; i++) {
        neap_handle *const list = neap_handle_new(mutators[i], NULL);
        for (size_t made = 0; made < 128 * MIB; made += CELL_BYTES, neap_poll(mutators[i])) {
            neap_handle_set(mutators[i], list, new_cell(mutators[i], list->object, 0));
        }
        neap_handle_free(mutators[i], list);
        neap_collect(mutators[i], NEAP_COLLECT_FULL);
    }
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        close_heap(mutators[i]);
    }
}

static void expect_room_beside(size_t count, size_t limit) {
    static neap_mutator *mutators[20000];
    const size_t writable = process_bytes("VmData:");
    for (size_t i = 0; i < count; i++) {
        mutators[i] = open_heap((neap_options){.step = (neap_step)(1 + i % 3), .limit = limit});
        enter_with_locals(mutators[i], 1);
        set_local(mutators[i], 0, new_list(mutators[i], 10));
        neap_collect(mutators[i], NEAP_COLLECT_FULL);
    }
    expect_le(mappings(), 56000);
    expect_le(process_bytes("VmSize:"), (size_t)112 << 40);
    expect_le(process_bytes("VmData:"), writable + count * MIB);
    /* The last is still a whole heap. */
    neap_mutator *const last = mutators[count - 1];
    expect_ok(neap_heap_set_limit(last, 256 * MIB));
    neap_handle *const list = neap_handle_new(last, new_list(last, 500000));
    shake(last);
    expect_list(list->object, 500000);
    expect_list(local(last, 0), 10);
    for (size_t i = 0; i < count; i++) {
        neap_heap_destroy(neap_mutator_heap(mutators[i]));
    }
}

Test(memory, thousands_of_heaps_leave_addresses_and_mappings_to_spare) {
    expect_room_beside(5000, 0);
    expect_room_beside(20000, MIB);
}

TestEachStep(memory, a_large_zeroed_object_is_resident_only_where_it_is_written) {
    const size_t before = resident();
    for (int round = 0; round < 3; round++) {
        char *bytes = new_object(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 256 * MIB);
        NEAP_ROOTS(mutator, &bytes);
        for (size_t at = 0; at < 256 * MIB; at += 64 * MIB - 1) {
            expect_eq(bytes[at]++, 0);
        }
        neap_collect(mutator, NEAP_COLLECT_FULL);
        expect_le(resident(), before + 40 * MIB);
    }
}

TestEachStep(memory, the_commit_charge_falls_even_below_a_survivor) {
    const size_t before = process_bytes("VmData:");
    struct cell **array = new_array(mutator, 16 * MIB);
    NEAP_ROOTS(mutator, &array);
    struct cell **late = new_array(mutator, 10000);
    NEAP_ROOTS(mutator, &late);
    array = NULL;
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_le(process_bytes("VmData:"), before + 32 * MIB);
    array = new_array(mutator, 8 * MIB);
    NEAP_STORE(mutator, array[8 * MIB - 1], new_list(mutator, 100000));
    shake(mutator);
    expect_list(array[8 * MIB - 1], 100000);
}

static void finalize_nothing(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)object;
    (void)context;
}

TestEachStep(memory, tables_shrink_again) {
    enum {
        COUNT = 200000
    };
    static neap_handle *handles[COUNT];
    memset(handles, 0, sizeof handles);
    const size_t before = resident();
    for (size_t i = 0; i < COUNT; i++, neap_poll(mutator)) {
        handles[i] = neap_handle_new(mutator, neap_fiber_new(mutator));
        expect_ok(neap_finalizer_attach(mutator, handles[i]->object, finalize_nothing, NULL));
        expect_ok(neap_pin(mutator, handles[i]->object));
    }
    for (size_t i = 1; i < COUNT; i++) {
        expect_ok(neap_unpin(mutator, handles[i]->object));
        neap_handle_free(mutator, handles[i]);
    }
    for (int i = 0; i < 2; i++) {
        neap_collect(mutator, NEAP_COLLECT_FULL);
        neap_finalizers_run(mutator, SIZE_MAX);
    }
    expect_le(resident(), before + 12 * MIB);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(neap_heap_stats(mutator).footprint, MIB);
    expect_ok(neap_unpin(mutator, handles[0]->object));
}

Test(memory, a_thousand_heaps_are_small_and_apart) {
    static neap_mutator *mutators[1000];
    static struct cell *lists[COUNT_OF(mutators)];
    const size_t before = resident();
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        mutators[i] = open_heap((neap_options){.step = (neap_step)(1 + i % 3)});
        lists[i] = new_list(mutators[i], 1 + (int64_t)i % 7);
    }
    expect_le(resident(), before + COUNT_OF(mutators) * 256 * KIB);
    for (size_t i = 0; i < COUNT_OF(mutators); i++) {
        expect_list(lists[i], 1 + i % 7);
        close_heap(mutators[i]);
    }
}

Test(memory, destroyed_heaps_leave_nothing) {
    size_t resident_before = 0;
    size_t mapped_before = 0;
    for (int i = 0; i < 3000; i++) {
        neap_mutator *const mutator = open_heap((neap_options){.step = (neap_step)(1 + i % 3)});
        enter_with_locals(mutator, 1);
        set_local(mutator, 0, new_list(mutator, 10));
        close_heap(mutator);
        if (i == 100) {
            resident_before = resident();
            mapped_before = process_bytes("VmSize:");
        }
    }
    expect_le(resident(), resident_before + 128 * KIB);
    expect_le(process_bytes("VmSize:"), mapped_before + 128 * KIB);
}

TestEachStep(memory, it_follows_the_live_data_down) {
    const size_t before = resident();
    struct cell **chunks = new_array(mutator, 2000);
    NEAP_ROOTS(mutator, &chunks);
    for (size_t i = 0; i < 2000; i++) {
        NEAP_STORE(mutator, chunks[i], new_list(mutator, 1500));
        neap_poll(mutator);
    }
    expect_le(before + 90 * MIB, resident());
    for (size_t i = 20; i < 2000; i++) {
        NEAP_STORE(mutator, chunks[i], NULL);
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    churn(mutator, 16 * MIB);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_le(resident(), before + 24 * MIB);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(resident(), before + 6 * MIB);
}

TestEachStep(memory, a_very_deep_call_gives_its_stack_back) {
    const size_t before = resident();
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    for (int depth = 0; depth < 500000; depth++) {
        expect_ok(neap_frame_call(mutator, function, 8, NULL, 0));
    }
    expect_le(before + 40 * MIB, resident());
    while (neap_frame_depth(mutator) != 0) {
        neap_frame_leave(mutator);
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_le(neap_heap_stats(mutator).footprint, 8 * MIB);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(resident(), before + 8 * MIB);
}

static void replace(neap_mutator *mutator, struct cell ***table, size_t index, size_t length) {
    expect_ok(neap_poll_room(mutator, length + NEAP_HEADER_BYTES));
    neap_object *const bytes = new_object(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), length);
    NEAP_STORE(mutator, (*table)[index], bytes);
}

TestEachStep(memory, freeing_every_other_object_splits_no_mapping) {
    struct cell **table = new_array(mutator, 1000);
    NEAP_ROOTS(mutator, &table);
    const size_t before = mappings();
    for (size_t i = 0; i < 1000; i++) {
        replace(mutator, &table, i, i % 4 < 2 ? 30000 : 70000);
    }
    for (size_t i = 0; i < 1000; i += 2) {
        NEAP_STORE(mutator, table[i], NULL);
    }
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(mappings(), before + 16);
}

TestEachStep(memory, sizes_that_shift_upwards_fit_the_limit, .limit = 16 * MIB) {
    const size_t before = resident();
    const size_t live = 4 * MIB;
    struct cell **table = new_array(mutator, live / 64);
    NEAP_ROOTS(mutator, &table);
    for (size_t length = 64; length <= MIB; length *= 4) {
        const size_t count = live / length;
        for (size_t i = 0; i < 2 * count; i++) {
            const size_t index = i < count ? i : next_random() % count;
            for (size_t old = 1; old < 4 && length > 64; old++) {
                NEAP_STORE(mutator, table[index + old * count], NULL);
            }
            replace(mutator, &table, index, length);
        }
        expect_le(resident(), before + 16 * MIB);
    }
}

/* Each phase keeps every other object while it lasts, and leaves a few scattered ones for good. */
TestEachStep(memory, sizes_that_change_by_phase_fill_the_limit, .limit = 5 * MIB) {
    static const size_t lengths[] = {2, 9, 3, 30, 5, 40, 1, 14, 60, 4};
    const size_t live = 4 * MIB;
    neap_object **lasting = NULL;
    neap_object **present = NULL;
    NEAP_ROOTS(mutator, &lasting, &present);
    for (size_t phase = 0; phase < COUNT_OF(lengths); phase++) {
        present = NULL;
        for (size_t i = 0; i < 2 * live / (8 + 8 * lengths[phase]); i++) {
            neap_object **const object =
                new_object(mutator, builtin(mutator, NEAP_BUILTIN_REFS), lengths[phase]);
            neap_object ***const list = i % 2 != 0 ? &present : i % 1000 == 0 ? &lasting : NULL;
            if (list != NULL) {
                object[0] = *list;
                *list = object;
            }
            neap_poll(mutator);
        }
        expect_sound(mutator);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 5 * MIB);
}

static bool write_file(const char *path, const char *text) {
    FILE *const file = fopen(path, "w");
    return file != NULL && fputs(text, file) >= 0 && fclose(file) == 0;
}

/* Hides the control groups behind an empty folder, for this process alone. */
static bool mock_control_groups(void) {
    char user[32];
    char group[32];
    snprintf(user, sizeof user, "0 %u 1", getuid());
    snprintf(group, sizeof group, "0 %u 1", getgid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/uid_map", user) &&
           write_file("/proc/self/gid_map", group) &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("mock", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0;
}

/* The default limit while the file holds `text`, or zero on any failure. */
static size_t limit_under(const char *path, const char *text) {
    neap_heap *const heap = write_file(path, text) ? neap_heap_create(NULL, NULL) : NULL;
    const size_t limit = heap != NULL ? neap_heap_stats(neap_heap_mutator(heap)).limit : 0;
    neap_heap_destroy(heap);
    unlink(path);
    return limit;
}

/* Which versions of control groups apply depends on the system. */
static bool is_in_group(const char *kind) {
    char groups[4096] = "";
    FILE *const file = fopen("/proc/self/cgroup", "r");
    expect(file != NULL && fread(groups, 1, sizeof groups - 1, file) != 0);
    fclose(file);
    return strstr(groups, kind) != NULL;
}

/* Only a process with one thread may enter a user namespace, so a child takes the readings. */
Test(memory, the_default_limit_respects_the_container) {
    size_t *const limits =
        mmap(NULL, 4 * sizeof *limits, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(limits != MAP_FAILED);
    const pid_t child = fork();
    if (child == 0) {
        if (!mock_control_groups()) {
            _exit(EXIT_FAILURE);
        }
        limits[0] = limit_under("/sys/fs/cgroup/memory.max", "max\n");
        limits[1] = limit_under("/sys/fs/cgroup/memory.max", "67108864\n");
        limits[3] = limit_under("/sys/fs/cgroup/memory.high", "67108864\n");
        mkdir("/sys/fs/cgroup/memory", 0700);
        limits[2] = limit_under("/sys/fs/cgroup/memory/memory.limit_in_bytes", "33554432\n");
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    expect(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == EXIT_FAILURE) {
        cr_skip_test("this system allows no private mount namespace");
    }
    expect_le(64 * MIB, limits[0]);
    expect_le(limits[0], (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE));
    expect_eq(limits[1], is_in_group("::/") ? 48 * MIB : limits[0]);
    expect_eq(limits[3], limits[1]);
    expect_eq(limits[2], is_in_group(":memory:") ? 24 * MIB : limits[0]);
}

#endif
