/* The x86-64 System V target: its registers, the native frame, and the stubs that make and end it.
 */
#include "vm/jit/target.h"

#include "vm/jit/x86-64/encode.h"

#include <string.h>
#include <unistd.h>

const uint32_t target_int_registers =
    0xFFFF & ~(1U << RAX | 1U << RCX | 1U << RSP | 1U << WINDOW_REGISTER | 1U << MUTATOR_REGISTER);
const uint32_t target_float_registers = 0x3FFFU << XMM0;
const uint32_t target_kept_by_calls = 1U << RBP | 1U << R12 | 1U << R13 | 1U << R14;

static const Register pushed[] = {RBP, RBX, R12, R13, R14, R15};

enum {
    PUSHED_COUNT = sizeof pushed / sizeof *pushed,
    DW_CFA_DEF_CFA = 0x0C,
    DW_CFA_OFFSET = 0x80,
};

/* In DWARF's numbering RSP is 7, RBP 6 and the return address 16. Offsets are in words. */
const FrameRules target_frame_rules = {
    .return_register = 16,
    .count = 17,
    .instructions = {DW_CFA_DEF_CFA, 7, 8 * (PUSHED_COUNT + 2), DW_CFA_OFFSET | 16, 1,
                     DW_CFA_OFFSET | 6, 2, DW_CFA_OFFSET | RBX, 3, DW_CFA_OFFSET | R12, 4,
                     DW_CFA_OFFSET | R13, 5, DW_CFA_OFFSET | R14, 6, DW_CFA_OFFSET | R15, 7},
};

bool target_is_usable(void) {
    return __builtin_cpu_supports("sse4.1");
}

size_t target_generate_stubs(Jit *jit) {
    Assembler *assembler = &(Assembler){jit->draft, jit->code, 0};
    Stubs *stubs = &jit->stubs;
    stubs->enter = (Entrance *)(uintptr_t)here(assembler);
    put_landing_pad(assembler);
    for (int i = 0; i < PUSHED_COUNT; i++) {
        put_push(assembler, pushed[i]);
    }
    put_push(assembler, RAX); /* for alignment */
    put_move(assembler, in_register(WINDOW_REGISTER), in_register(RSI));
    put_constant(assembler, MUTATOR_REGISTER, (int64_t)(uintptr_t)jit->vm->mutator);
    put(assembler, X_BRANCH, EXTEND_JUMP, in_register(RDI));

    stubs->exit = here(assembler);
    for (uint32_t rest = target_int_registers | target_float_registers; rest != 0;
         rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest);
        put_move(assembler, in_machine(&jit->machine->words[reg]), in_register(reg));
    }
    stubs->leave = here(assembler);
    put_pop(assembler, RCX);
    for (int i = PUSHED_COUNT; i-- > 0;) {
        put_pop(assembler, pushed[i]);
    }
    put_byte(assembler, 0xC3); /* ret */
    stubs->framed = here(assembler);

    /* The trace may be gone by the time that the native returns, so it has no return address. */
    stubs->call = here(assembler);
    put_call(assembler, (uintptr_t)call_from_trace);
    put(assembler, X_OR32, RAX, in_register(RAX));
    put_jump(assembler, CC_NOT_EQUAL, stubs->leave);
    put(assembler, X_BRANCH, EXTEND_JUMP, in_machine(&jit->machine->after_call));
    return assembler->size;
}

void target_aim_jump(uint8_t *end, const void *target) {
    int32_t distance = (int32_t)((const uint8_t *)target - end);
    memcpy(end - sizeof distance, &distance, sizeof distance);
}

const char *target_register_name(Location reg) {
    static const char names[FIRST_SPILL][6] = {
        "rax",  "rcx",  "rdx",   "rbx",   "rsp",   "rbp",   "rsi",   "rdi",
        "r8",   "r9",   "r10",   "r11",   "r12",   "r13",   "r14",   "r15",
        "xmm0", "xmm1", "xmm2",  "xmm3",  "xmm4",  "xmm5",  "xmm6",  "xmm7",
        "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
    };
    return names[reg];
}

/* By objdump, which every system with a C compiler has. */
void target_disassemble(FILE *stream, const uint8_t *code, size_t bytes, const void *origin) {
    FILE *file = tmpfile();
    if (!file) {
        return;
    }
    char text[256];
    snprintf(text, sizeof text,
             "objdump -D -b binary -m i386:x86-64 -M intel --no-show-raw-insn --adjust-vma=%p "
             "/dev/fd/%d",
             origin, fileno(file));
    /* NOLINTNEXTLINE(cert-env33-c): the command is fixed but for two numbers */
    FILE *listing =
        fwrite(code, 1, bytes, file) == bytes && fflush(file) == 0 ? popen(text, "r") : NULL;
    while (listing && fgets(text, sizeof text, listing)) {
        if (text[0] == ' ') {
            fputs(text, stream);
        }
    }
    if (listing) {
        pclose(listing);
    }
    fclose(file);
}
