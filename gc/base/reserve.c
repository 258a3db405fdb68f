/* Ranges of addresses that a heap may grow into.
 *
 * A limit on address space counts a reservation in full, so under one a range is only claimed: it
 * lies far from where the system puts mappings, and just what is open is mapped. A page at each
 * multiple of CLAIM_BYTES keeps other heaps away. */
#include "gc/base/bits.h"
#include "gc/base/os.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define CLAIM_BYTES (4 * GIB)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

enum {
    CLAIMS_TRIED = 256
};

/* If the host has a leak checker, it must look in the heap for the pointers to what objects own. */
__attribute__((weak, visibility("default"))) void __lsan_register_root_region(const void *start,
                                                                              size_t bytes);
__attribute__((weak, visibility("default"))) void __lsan_unregister_root_region(const void *start,
                                                                                size_t bytes);

/* Where the system began to put mappings, or zero if that is not known. */
static uintptr_t first_mapping(void) {
    return getauxval(AT_BASE) != 0 ? getauxval(AT_BASE) : getauxval(AT_SYSINFO_EHDR);
}

size_t os_address_space(void) {
    return (size_t)1 << (64 - __builtin_clzll(size_max(first_mapping(), getauxval(AT_RANDOM))));
}

size_t os_addresses_before(struct reservation reservation) {
    const uintptr_t start = (uintptr_t)reservation.start;
    return reservation.is_claim || first_mapping() == 0
               ? 0
               : size_max(size_less(first_mapping(), start + reservation.bytes),
                          size_less(start, first_mapping()));
}

static struct reservation announce(struct reservation reservation) {
    if (__lsan_register_root_region != NULL) {
        __lsan_register_root_region(reservation.start, reservation.bytes);
    }
    return reservation;
}

struct reservation os_reserve(size_t bytes, size_t lead) {
    char *const mapped = mmap(NULL, lead + bytes + HUGE_PAGE_BYTES, PROT_NONE, ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
        return (struct reservation){0};
    }
    const size_t before = -(uintptr_t)(mapped + lead) % HUGE_PAGE_BYTES;
    if (before != 0) {
        munmap(mapped, before);
    }
    munmap(mapped + before + lead + bytes, HUGE_PAGE_BYTES - before);
    madvise(mapped + before, lead + bytes, MADV_NOHUGEPAGE);
    return announce((struct reservation){mapped + before, lead + bytes, false});
}

/* Fails with EEXIST if any of the range is mapped. An old system takes the address for a hint. */
static bool map_at(char *start, size_t bytes, int protection) {
    char *const mapped = mmap(start, bytes, protection, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (mapped == start) {
        madvise(start, bytes, MADV_NOHUGEPAGE);
    } else if (mapped != MAP_FAILED) {
        munmap(mapped, bytes);
        errno = EEXIST;
    }
    return mapped == start;
}

static bool claim_at(char *start, size_t bytes) {
    size_t at = 0;
    while (at < bytes && map_at(start + at, os_page_bytes(), PROT_NONE)) {
        at += CLAIM_BYTES;
    }
    const bool is_whole = at >= bytes;
    for (; !is_whole && at != 0; at -= CLAIM_BYTES) {
        munmap(start + at - CLAIM_BYTES, os_page_bytes());
    }
    return is_whole;
}

struct reservation os_claim(size_t bytes, size_t lead) {
    const size_t eighth = os_address_space() / 8;
    const size_t whole = HUGE_PAGE_BYTES + bytes;
    const size_t places = eighth / round_up(whole, CLAIM_BYTES);
    for (int tried = 0; places != 0 && tried < CLAIMS_TRIED; tried++) {
        const size_t place = (bits_mix(os_nanoseconds() + (uint64_t)tried) >> 32) % places;
        char *const start = (char *)(4 * eighth + place * round_up(whole, CLAIM_BYTES));
        if (claim_at(start, whole)) {
            return announce(
                (struct reservation){start + HUGE_PAGE_BYTES - lead, lead + bytes, true});
        }
    }
    return (struct reservation){0};
}

void os_unreserve(struct reservation reservation) {
    if (__lsan_unregister_root_region != NULL) {
        __lsan_unregister_root_region(reservation.start, reservation.bytes);
    }
    const size_t before = reservation.is_claim ? (uintptr_t)reservation.start % CLAIM_BYTES : 0;
    munmap(reservation.start - before, reservation.bytes + before);
}

/* Whole pages, of which some may not be mapped. */
static bool open_pages(char *start, size_t bytes) {
    if (mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0 ||
        map_at(start, bytes, PROT_READ | PROT_WRITE)) {
        return true;
    }
    const size_t half = bytes / os_page_bytes() / 2 * os_page_bytes();
    return errno == EEXIST && half != 0 && open_pages(start, half) &&
           open_pages(start + half, bytes - half);
}

bool os_open(char *start, size_t bytes) {
    const size_t before = (uintptr_t)start % os_page_bytes();
    return open_pages(start - before, round_up(bytes + before, os_page_bytes()));
}

void os_decommit(const struct reservation *reservation, char *start, size_t bytes) {
    if (!reservation->is_claim) {
        if (mmap(start, bytes, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
            madvise(start, bytes, MADV_NOHUGEPAGE);
        }
        return;
    }
    for (char *const end = start + bytes; start < end;) {
        start += (uintptr_t)start % CLAIM_BYTES == 0 ? os_page_bytes() : 0;
        const size_t piece =
            size_min((size_t)(end - start), CLAIM_BYTES - (uintptr_t)start % CLAIM_BYTES);
        munmap(start, piece);
        start += piece;
    }
}
