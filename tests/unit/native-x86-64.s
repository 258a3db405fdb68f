# The recipes of docs/compiled-code.md, and a program made of them, for tests/unit/native.c.
# That file defines the published offsets, and those of its `struct run`, as symbols.
#
# %r12 holds the mutator and %rbx the run. A recipe clobbers the caller-saved registers.

        .pushsection .data.sites, "aw"
        .balign 8
native_sites:
        .popsection

# A call that may collect. Its return address joins the table that the test makes maps for.
.macro SAFEPOINT target:vararg
        call    \target
9:      .pushsection .data.sites, "aw"
        .quad   9b
        .popsection
.endm

# Leaves a dirty object of `bytes`, header included, in %rax.
.macro ALLOCATE layout, bytes
        mov     \layout, %rsi
        mov     MUTATOR_TOP(%r12), %rax
        lea     \bytes(%rax), %rcx
        cmp     MUTATOR_LIMIT(%r12), %rcx
        ja      2f
        mov     %rcx, MUTATOR_TOP(%r12)
1:      mov     LAYOUT_HEADER(%rsi), %rcx
        mov     %rcx, (%rax)
        add     $HEADER_BYTES, %rax
        jmp     4f
2:      mov     LAYOUT_HEADER(%rsi), %rdx
        and     $HEADER_LEAF, %edx
        lea     MUTATOR_CURSORS + 8 * \bytes(%r12, %rdx), %rdx
        mov     CURSOR_TOP(%rdx), %rax
        cmp     CURSOR_LIMIT(%rdx), %rax
        je      9f
        addq    $\bytes, CURSOR_TOP(%rdx)
        jmp     1b
9:      mov     CURSOR_FREE(%rdx), %rcx
        bsf     %rcx, %rax
        jz      3f
        btr     %rax, %rcx
        mov     %rcx, CURSOR_FREE(%rdx)
        imul    $\bytes, %rax
        add     CURSOR_BASE(%rdx), %rax
        jmp     1b
3:      mov     TEST_ACTIVATION(%rbx), %rdi
        xor     %edx, %edx
        SAFEPOINT neap_native_alloc@PLT
4:
.endm

# Leaves the size of the innermost lane in %rax, the frame in %r8 and its mark in %r9.
.macro LANE
        mov     MUTATOR_FRAME(%r12), %r8
        mov     FRAME_ARENA_MARK(%r8), %r9
        mov     MUTATOR_TOP(%r12), %rax
        sub     %r9, %rax
.endm

# Stores the reference in %rdx to the slot at %rsi.
.macro STORE
        mov     MUTATOR_FRAME(%r12), %r8
        mov     %rsi, %rax
        sub     FRAME_ARENA_MARK(%r8), %rax
        cmp     MUTATOR_LANE_MASK(%r12), %rax
        jb      1f
        mov     %rdx, %rax
        sub     MUTATOR_YOUNG_BASE(%r12), %rax
        cmp     MUTATOR_YOUNG_SPAN(%r12), %rax
        ja      1f
        mov     %r12, %rdi
        mov     $REPR_REF, %ecx
        call    neap_store_slow@PLT
        jmp     2f
1:      mov     %rdx, (%rsi)
2:
.endm

.macro POLL
        cmpq    $0, MUTATOR_INTERRUPT(%r12)
        je      1f
        mov     TEST_ACTIVATION(%rbx), %rdi
        SAFEPOINT neap_native_poll@PLT
1:
.endm

# Enters a frame that holds only marks. The slow path's status is not checked here.
.macro ENTER_FRAME function
        mov     \function, %rsi
        mov     MUTATOR_FRAME(%r12), %r8
        mov     FRAME_BP(%r8), %edx
        mov     FRAME_LOCAL_COUNT(%r8), %ecx
        lea     FRAME_BYTES(%r8), %r9
        cmp     MUTATOR_FRAME_LIMIT(%r12), %r9
        jb      1f
        mov     %r12, %rdi
        call    neap_frame_push_slow@PLT
        jmp     3f
1:      mov     %rsi, FRAME_FUNCTION(%r9)
        mov     %edx, FRAME_BP(%r9)
        mov     %ecx, FRAME_LOCAL_COUNT(%r9)
        mov     MUTATOR_TOP(%r12), %rax
        mov     FUNCTION_ID(%rsi), %ecx
        mov     %ecx, FRAME_OWNER_ID(%r9)
        movzbl  FUNCTION_ENTRY_STATE(%rsi), %ecx
        cmpb    $0, FUNCTION_PARENT_THIN(%rsi)
        je      2f
        mov     FRAME_ARENA_MARK(%r8), %rax
        mov     FRAME_STATE(%r8), %ecx
        and     $FRAME_LANE_BITS, %ecx
        add     $FRAME_LANE_ONE, %ecx
2:      mov     %rax, FRAME_ARENA_MARK(%r9)
        mov     %ecx, FRAME_STATE(%r9)
        mov     %r9, MUTATOR_FRAME(%r12)
3:
.endm

.macro BACK_EDGE
        LANE
        movslq  FRAME_STATE(%r8), %rcx
        or      %rcx, %rax
        or      MUTATOR_INTERRUPT(%r12), %rax
        mov     FRAME_FUNCTION(%r8), %rcx
        cmp     FUNCTION_PATIENCE(%rcx), %rax
        jb      1f
        mov     TEST_ACTIVATION(%rbx), %rdi
        SAFEPOINT neap_native_loop@PLT
1:
.endm

# Ends the frame, with the reference at `result` as its result.
.macro RETURN_FRAME result
        LANE
        mov     FRAME_STATE(%r8), %edx
        or      MUTATOR_INTERRUPT(%r12), %edx
        jz      1f
        and     $~FRAME_LANE_BITS, %edx
        jz      2f
        jmp     3f
1:      mov     \result, %rcx
        sub     %r9, %rcx
        cmp     %rax, %rcx
        jbe     3f
        cmp     MUTATOR_RESET_CREDIT(%r12), %rax
        jg      3f
        sub     %rax, MUTATOR_RESET_CREDIT(%r12)
        mov     %r9, MUTATOR_TOP(%r12)
2:      sub     $FRAME_BYTES, %r8
        mov     %r8, MUTATOR_FRAME(%r12)
        jmp     4f
3:      mov     TEST_ACTIVATION(%rbx), %rdi
        lea     \result, %rsi
        mov     $1, %edx
        mov     $REPR_REF, %ecx
        SAFEPOINT neap_native_return@PLT
4:
.endm

# Every function has two references and two integers, and takes the run and one more argument.
        .set    KEPT, -48
        .set    CARRIED, -40
        .set    COUNT, -32
        .set    ARGUMENT, -24

.macro BEGIN name
        .type   \name, @function
\name:  .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        push    %rbx
        push    %r12
        .cfi_offset %rbx, -24
        .cfi_offset %r12, -32
        sub     $32, %rsp
        mov     %rdi, %rbx
        mov     TEST_MUTATOR(%rbx), %r12
        mov     %rsi, ARGUMENT(%rbp)
        movq    $0, KEPT(%rbp)
        movq    $0, CARRIED(%rbp)
.endm

.macro FINISH
        mov     -8(%rbp), %rbx
        mov     -16(%rbp), %r12
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
.endm

# A cell whose value is the function's argument.
.macro NEW_CELL slot
        ALLOCATE TEST_LAYOUT(%rbx), 32
        mov     ARGUMENT(%rbp), %rcx
        movq    $0, (%rax)
        movq    $0, 8(%rax)
        mov     %rcx, 16(%rax)
        mov     %rax, \slot(%rbp)
.endm

        .pushsection .text

# Allocates a cell and drops it: a frame that resets.
BEGIN native_waste
        ENTER_FRAME TEST_THIN(%rbx)
        NEW_CELL KEPT
        movq    $0, KEPT(%rbp)
        RETURN_FRAME KEPT(%rbp)
FINISH

# Builds a list that counts down from the argument. Each cell is made before a loop of garbage and
# before the rest of the list, and its `other` is the loop's last cell.
BEGIN native_countdown
        ENTER_FRAME TEST_FUNCTION(%rbx)
        NEW_CELL KEPT
        mov     TEST_ITERATIONS(%rbx), %rax
        mov     %rax, COUNT(%rbp)
5:      NEW_CELL CARRIED
        mov     %rbx, %rdi
        mov     $-1, %rsi
        SAFEPOINT native_waste
        BACK_EDGE
        decq    COUNT(%rbp)
        jnz     5b
        POLL
        mov     %rbx, %rdi
        mov     ARGUMENT(%rbp), %rsi
        dec     %rsi
        jz      6f
        SAFEPOINT native_countdown
        jmp     7f
6:      SAFEPOINT *TEST_AT_BOTTOM(%rbx)
        xor     %eax, %eax
7:      mov     %rax, %rdx
        mov     KEPT(%rbp), %rsi
        STORE
        mov     CARRIED(%rbp), %rdx
        mov     KEPT(%rbp), %rsi
        add     $8, %rsi
        STORE
        movq    $0, CARRIED(%rbp)
        RETURN_FRAME KEPT(%rbp)
        mov     KEPT(%rbp), %rax
FINISH

# Holds its argument in %r12 alone across a back-edge and a helper, and returns it.
BEGIN native_hold
        mov     %rsi, %r12
        mov     TEST_ACTIVATION(%rbx), %rdi
        call    neap_native_loop@PLT
native_hold_after_loop:
        mov     %rbx, %rdi
        call    *TEST_AT_BOTTOM(%rbx)
native_hold_after_helper:
        mov     %r12, %rax
FINISH

        .popsection
        .pushsection .data.sites, "aw"
        .quad   0
        .popsection

        .irp name, sites, countdown, hold, hold_after_loop, hold_after_helper
        .globl  native_\name
        .hidden native_\name
        .endr
