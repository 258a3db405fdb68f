/* Keeps libgcc's unwinder ahead of libunwind in whatever links Neap.
 *
 * libunwind exports the _Unwind_* functions too. Found first, they make pthread_cancel and
 * pthread_exit skip a C++ host's destructors. The link line therefore names libgcc before
 * libunwind, but a linker drops a library that nothing refers to. This file refers to a symbol that
 * libgcc alone has. */

extern void c_personality_routine(void) __asm__("__gcc_personality_v0");

__attribute__((used)) static void (*const keep_libgcc)(void) = c_personality_routine;
