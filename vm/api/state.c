/* The C API: making and closing a state, and what its host may set.
 *
 * Objects lie in a Neap heap, and not in memory from the host's allocator. But hosts use one to
 * count and to limit what a state takes, so it is asked for as much again, which is never used. */
#include "vm/api/api.h"
#include "vm/error.h"
#include "vm/lib/library.h"

#include <stdlib.h>

enum {
    LEAST_BALLAST = 16 * 1024
};

typedef struct Ballast {
    struct Ballast *next;
    size_t size;
} Ballast;

typedef struct Host {
    lua_Alloc allocate;
    void *data;
    Ballast *ballast;
    size_t held;
    const JitOptions *jit;
    Library library;
} Host;

LUA_API const char lua_ident[];
const char lua_ident[] = LUA_COPYRIGHT;

static void *allocate_plainly(void *data, void *block, size_t old_size, size_t new_size) {
    (void)data;
    (void)old_size;
    if (new_size == 0) {
        free(block);
        return NULL;
    }
    return realloc(block, new_size);
}

/* Returns false if the allocator refuses. */
static bool match_footprint(void *context, size_t footprint) {
    Host *const host = context;
    footprint = host->allocate != allocate_plainly ? footprint : 0;
    while (host->ballast && host->held - host->ballast->size >= footprint) {
        Ballast *const last = host->ballast;
        host->ballast = last->next;
        host->held -= last->size;
        host->allocate(host->data, last, last->size, 0);
    }
    if (host->held >= footprint) {
        return true;
    }
    const size_t size =
        footprint - host->held > LEAST_BALLAST ? footprint - host->held : LEAST_BALLAST;
    Ballast *const more = host->allocate(host->data, NULL, 0, size);
    if (more) {
        *more = (Ballast){host->ballast, size};
        host->ballast = more;
        host->held += size;
    }
    return more != NULL;
}

static void start(Vm *vm, void *context) {
    Host *const host = context;
    library_start(vm, &host->library);
    jit_create(vm, host->jit);
}

static void release(Host *host) {
    library_close(&host->library);
    match_footprint(host, 0);
    free(host);
}

static lua_State *create(Host given, const char *options, neap_error *error) {
    static const neap_error no_memory = {NEAP_OUT_OF_MEMORY, "not enough memory for a Lua state"};
    Host *const host = malloc(sizeof *host);
    if (!host) {
        *error = no_memory;
        return NULL;
    }
    *host = given;
    Vm *const vm =
        vm_create(options, (neap_hooks){.context = host, .may_grow = match_footprint}, error);
    if (vm && error_try(vm, start, host) == STATUS_OK) {
        vm->host = host;
        return &vm->coroutine->handle;
    }
    if (vm) {
        vm_destroy(vm);
        *error = no_memory;
    }
    release(host);
    return NULL;
}

static int report_panic(lua_State *L) {
    fprintf(stderr, "PANIC: unprotected error in call to Lua API (%s)\n",
            lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "error object is not a string");
    return 0;
}

static void write_warning(void *data, const char *text, int continues) {
    Library *const library = data;
    if (!library->warning_continues && !continues && text[0] == '@') {
        if (strcmp(text, "@on") == 0 || strcmp(text, "@off") == 0) {
            library->warnings_on = strcmp(text, "@on") == 0;
        }
        return;
    }
    if (library->warnings_on) {
        fprintf(stderr, "%s%s%s", library->warning_continues ? "" : "Lua warning: ", text,
                continues ? "" : "\n");
    }
    library->warning_continues = continues;
}

lua_State *state_create(const char *options, const JitOptions *jit, neap_error *error) {
    lua_State *const L = create((Host){.allocate = allocate_plainly, .jit = jit}, options, error);
    if (L) {
        lua_atpanic(L, report_panic);
        lua_setwarnf(L, write_warning, library_of(L->vm));
    }
    return L;
}

lua_State *neap_lua_newstate(const char *options, char *message, size_t size) {
    neap_error error;
    lua_State *const L = state_create(options, &(JitOptions){0}, &error);
    if (!L) {
        snprintf(message, size, "%s", error.message);
    }
    return L;
}

lua_State *luaL_newstate(void) {
    return neap_lua_newstate(NULL, NULL, 0);
}

lua_State *lua_newstate(lua_Alloc allocate, void *data) {
    return create((Host){.allocate = allocate, .data = data, .jit = &(JitOptions){0}}, NULL,
                  &(neap_error){0});
}

void lua_close(lua_State *L) {
    Host *const host = L->vm->host;
    vm_destroy(L->vm);
    release(host);
}

lua_CFunction lua_atpanic(lua_State *L, lua_CFunction panic) {
    const lua_CFunction before = L->vm->panic;
    L->vm->panic = panic;
    return before;
}

lua_Alloc lua_getallocf(lua_State *L, void **data) {
    const Host *const host = L->vm->host;
    if (data) {
        *data = host->data;
    }
    return host->allocate;
}

void lua_setallocf(lua_State *L, lua_Alloc allocate, void *data) {
    Host *const host = L->vm->host;
    match_footprint(host, 0);
    host->allocate = allocate;
    host->data = data;
}

void lua_setwarnf(lua_State *L, lua_WarnFunction warn, void *data) {
    L->vm->warn = warn;
    L->vm->warn_data = data;
}

void lua_warning(lua_State *L, const char *text, int continues) {
    Vm *const vm = api_enter(L);
    vm_warn(vm, text, continues);
    api_enter(L);
}

lua_Number lua_version(lua_State *L) {
    (void)L;
    return LUA_VERSION_NUM;
}

int lua_setcstacklimit(lua_State *L, unsigned int limit) {
    (void)L;
    (void)limit;
    return MAX_C_DEPTH;
}
