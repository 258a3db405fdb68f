/* Unwind information for compiled code. All traces have the same native frame, so one description
 * covers the whole of their memory, and stays right when that is reused. */
#include "vm/jit/target.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

/* libgcc's, which no header declares. */
void register_frame(void *frames) __asm__("__register_frame");
void deregister_frame(void *frames) __asm__("__deregister_frame");

/* A CIE and an FDE in the form of .eh_frame, with absolute addresses, and what libunwind searches.
 */
typedef struct Unwinding {
    struct {
        uint32_t length;
        uint32_t id;
        uint8_t version;
        char augmentation;
        uint8_t code_alignment;
        uint8_t data_alignment; /* in signed LEB128 */
        uint8_t return_register;
        uint8_t instructions[27];
    } common;
    struct {
        uint32_t length;
        uint32_t back_to_common;
        const void *start;
        size_t bytes;
    } range;
    uint64_t end;
    int32_t table[2]; /* the code's start and its FDE, from this structure's */
#ifdef HAVE_LIBUNWIND
    unw_dyn_info_t info;
#endif
} Unwinding;

_Static_assert(sizeof(Unwinding) <= sizeof((Machine *)0)->unwinding, "the machine has room for it");

void unwind_register(Jit *jit) {
    Unwinding *unwinding = (Unwinding *)jit->machine->unwinding;
    const uint8_t *start = jit->stubs.framed;
    const uint8_t *end = jit->code + CODE_BYTES;
    *unwinding = (Unwinding){
        .common = {.length = sizeof unwinding->common - sizeof(uint32_t),
                   .version = 1,
                   .code_alignment = 1,
                   .data_alignment = 0x80 - sizeof(void *),
                   .return_register = target_frame_rules.return_register},
        .range = {sizeof unwinding->range - sizeof(uint32_t),
                  offsetof(Unwinding, range.back_to_common), start, (size_t)(end - start)},
        .table = {(int32_t)(start - (const uint8_t *)unwinding), offsetof(Unwinding, range)},
    };
    memcpy(unwinding->common.instructions, target_frame_rules.instructions,
           target_frame_rules.count);
    register_frame(unwinding);
#ifdef HAVE_LIBUNWIND
    unwinding->info.start_ip = (uintptr_t)start;
    unwinding->info.end_ip = (uintptr_t)end;
    unwinding->info.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    unwinding->info.u.rti.segbase = (uintptr_t)unwinding;
    unwinding->info.u.rti.table_data = (uintptr_t)unwinding->table;
    unwinding->info.u.rti.table_len = 1; /* in words */
    _U_dyn_register(&unwinding->info);
#endif
}

void unwind_deregister(Jit *jit) {
    Unwinding *unwinding = (Unwinding *)jit->machine->unwinding;
    if (unwinding->common.length == 0) {
        return;
    }
    deregister_frame(unwinding);
#ifdef HAVE_LIBUNWIND
    _U_dyn_cancel(&unwinding->info);
#endif
}
