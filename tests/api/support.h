/* What the tests of the C API share. They use nothing but the reference manual, so they can be
 * compiled against any Lua 5.4; those of neap-lua's own promises are in limits.c. */
#ifndef TESTS_API_SUPPORT_H
#define TESTS_API_SUPPORT_H

#include <criterion/criterion.h>
#include <lauxlib.h>
#include <lualib.h>

/* A state with the standard library, which each test has to itself. */
extern lua_State *state;
void state_open(void);
void state_close(void);

/* The same for every suite: with two different timeouts, Criterion leaks. */
enum {
    TEST_SECONDS = 120
};

#define SUITE(name)                                                                                \
    TestSuite(name, .init = state_open, .fini = state_close, .timeout = TEST_SECONDS)

/* The values on a stack, with spaces between: what is not text or a boolean shows as its type. */
const char *stack_text(lua_State *L);

#define EXPECT_STACK(L, text) cr_assert_str_eq(stack_text(L), text)

/* Pushes all that the code returns. Its chunk is named "test". */
void run(lua_State *L, const char *code);

/* Empties the stack, and runs code that must return these values. */
#define EXPECT_RESULTS(code, text)                                                                 \
    do {                                                                                           \
        lua_settop(state, 0);                                                                      \
        run(state, code);                                                                          \
        EXPECT_STACK(state, text);                                                                 \
        lua_settop(state, 0);                                                                      \
    } while (0)

#define REGISTER(function) lua_register(state, #function, function)

#endif
