/* require and the package library. */
#include "config.h"
#include "vm/api/api.h"
#include "vm/lib/arguments.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define MODULES_IN(folder) folder "/?.lua;" folder "/?/init.lua"

static const char default_path[] = MODULES_IN("/usr/local/share/lua/5.4") ";" MODULES_IN(
    "/usr/local/lib/lua/5.4") ";" MODULES_IN("/usr/share/lua/5.4") ";" MODULES_IN(".");
static const char default_c_path[] =
    "/usr/local/lib/lua/5.4/?.so;"
#ifdef NEAP_MULTIARCH
    "/usr/lib/" NEAP_MULTIARCH "/lua/5.4/?.so;"
#endif
    "/usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so";

/* Returns whether a template of `path` names a readable file. `*text` is then the file's name, and
 * otherwise the list of those tried. */
static bool search_path(Vm *vm, const char *name, const char *path, const char *separator,
                        const char *folder_separator, const String **text) {
    if (*separator) {
        const Buffer converted = buffer_open(vm);
        buffer_add_replacing(converted, name, name + strlen(name), separator, folder_separator);
        name = buffer_finish(converted)->bytes;
    }
    const Buffer tried = buffer_open(vm);
    for (const char *template = path;;) {
        const char *const end = strchrnul(template, ';');
        const Buffer candidate = buffer_open(vm);
        buffer_add_replacing(candidate, template, end, "?", name);
        *text = buffer_finish(candidate);
        if (access((*text)->bytes, R_OK) == 0) {
            buffer_discard(tried);
            return true;
        }
        buffer_add_format(tried, "no file '%s'%s", (*text)->bytes, *end ? "\n\t" : "");
        if (!*end) {
            *text = buffer_finish(tried);
            return false;
        }
        template = end + 1;
    }
}

static int package_searchpath(Vm *vm, Value *args, int count) {
    const char *const name = arg_string(vm, args, count, 0)->bytes;
    const char *const path = arg_string(vm, args, count, 1)->bytes;
    const char *const separator = opt_text(vm, args, count, 2, ".");
    const String *text = NULL;
    if (search_path(vm, name, path, separator, opt_text(vm, args, count, 3, "/"), &text)) {
        return vm_return(args, value_string(text));
    }
    return return_pair(args, value_nil(), value_string(text));
}

typedef enum Linking {
    LINKED,
    NO_LIBRARY,
    NO_FUNCTION,
} Linking;

/* The state holds each once, until it is closed. */
static void keep_library(Vm *vm, void *handle) {
    Library *const library = library_of(vm);
    for (size_t i = 0; i < library->loaded.count; i++) {
        if (library->loaded.handles[i] == handle) {
            dlclose(handle);
            return;
        }
    }
    void **const handles =
        realloc((void *)library->loaded.handles, (library->loaded.count + 1) * sizeof *handles);
    if (!handles) {
        dlclose(handle);
        vm_malloc_failed(vm);
    }
    handles[library->loaded.count++] = handle;
    library->loaded.handles = handles;
}

/* `result` is the function or the linker's message. For a name of "*" it is true, and the library's
 * symbols become global. */
static Linking link_function(Vm *vm, const char *path, const char *name, Value *result) {
    const bool is_global = name[0] == '*';
    void *const handle = dlopen(path, RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (!handle) {
        *result = value_text(vm, dlerror());
        return NO_LIBRARY;
    }
    keep_library(vm, handle);
    void *const function = is_global ? handle : dlsym(handle, name);
    *result = !function   ? value_text(vm, dlerror())
              : is_global ? value_boolean(true)
                          : api_function(vm, __extension__(lua_CFunction) function);
    return function ? LINKED : NO_FUNCTION;
}

static int package_loadlib(Vm *vm, Value *args, int count) {
    const char *const path = arg_string(vm, args, count, 0)->bytes;
    Value result;
    const Linking linking = link_function(vm, path, arg_string(vm, args, count, 1)->bytes, &result);
    if (linking == LINKED) {
        return vm_return(args, result);
    }
    value_store(&args[2], value_text(vm, linking == NO_LIBRARY ? "open" : "init"));
    return return_pair(args, value_nil(), result) + 1;
}

static Linking link_opener(Vm *vm, const char *path, const char *name, const char *end,
                           Value *result) {
    const Buffer symbol = buffer_open(vm);
    buffer_add_format(symbol, "luaopen_");
    buffer_add_replacing(symbol, name, end, ".", "_");
    return link_function(vm, path, buffer_finish(symbol)->bytes, result);
}

/* A hyphen ends the part of the name that counts, or in older modules begins it. */
static Linking link_module(Vm *vm, const char *path, const char *name, Value *result) {
    const char *const hyphen = strchrnul(name, '-');
    const Linking linking = link_opener(vm, path, name, hyphen, result);
    return linking == NO_FUNCTION && *hyphen
               ? link_opener(vm, path, hyphen + 1, hyphen + strlen(hyphen), result)
               : linking;
}

/* table[name], for one of the library's tables. May collect. */
static Value get_field(Vm *vm, LibraryRoot table, Value name) {
    return vm_get(vm, library_of(vm)->roots[table], name);
}

static int search_preload(Vm *vm, Value *args, int count) {
    const Value loader =
        get_field(vm, LIBRARY_PRELOAD, value_string(arg_string(vm, args, count, 0)));
    args = vm_arguments(vm);
    if (value_is_nil(loader)) {
        return vm_return(args, value_string(string_format(vm, "no field package.preload['%s']",
                                                          args[0].as.string->bytes)));
    }
    return return_pair(args, loader, value_text(vm, ":preload:"));
}

typedef enum Search {
    SEARCH_LUA,
    SEARCH_C,
    SEARCH_C_ROOT, /* for the library of a submodule's root */
} Search;

/* Searches package.path, or package.cpath, for the module that the first argument names. */
static int search_files(Vm *vm, Value *args, int count, Search search) {
    const char *const field = search == SEARCH_LUA ? "path" : "cpath";
    if (!strchr(arg_string(vm, args, count, 0)->bytes, '.') && search == SEARCH_C_ROOT) {
        return 0;
    }
    const Value path = get_field(vm, LIBRARY_PACKAGE, value_name(vm, field));
    if (path.tag != TAG_STRING) {
        vm_error(vm, "'package.%s' must be a string", field);
    }
    const char *const name = vm_arguments(vm)[0].as.string->bytes;
    const char *const sought =
        search == SEARCH_C_ROOT ? string_new(vm, name, strcspn(name, "."))->bytes : name;
    const String *text = NULL;
    if (!search_path(vm, sought, path.as.string->bytes, ".", "/", &text)) {
        return vm_return(vm_arguments(vm), value_string(text));
    }
    Value loaded = value_nil();
    vm_push(vm, value_string(text));
    if (search == SEARCH_LUA) {
        library_load_file(vm, text->bytes, "bt", &loaded);
    } else if (link_module(vm, text->bytes, name, &loaded) == NO_FUNCTION &&
               search == SEARCH_C_ROOT) {
        return vm_return(
            vm_arguments(vm),
            value_string(string_format(vm, "no module '%s' in file '%s'", name, text->bytes)));
    }
    text = vm_pop(vm).as.string;
    if (!value_is_function(loaded)) {
        vm_error(vm, "error loading module '%s' from file '%s':\n\t%s",
                 vm_arguments(vm)[0].as.string->bytes, text->bytes,
                 loaded.tag == TAG_STRING ? loaded.as.string->bytes : "?");
    }
    return return_pair(vm_arguments(vm), loaded, value_string(text));
}

static int search_lua(Vm *vm, Value *args, int count) {
    return search_files(vm, args, count, SEARCH_LUA);
}

static int search_c(Vm *vm, Value *args, int count) {
    return search_files(vm, args, count, SEARCH_C);
}

static int search_c_root(Vm *vm, Value *args, int count) {
    return search_files(vm, args, count, SEARCH_C_ROOT);
}

/* The slots in which `require` works. */
enum {
    REQUIRE_NAME,
    REQUIRE_SEARCHERS,
    REQUIRE_LOADER,
    REQUIRE_DATA,
};

/* Pushes the searchers, and the first loader that one of them gives, with its data. */
static void find_loader(Vm *vm) {
    const Value searchers = get_field(vm, LIBRARY_PACKAGE, value_name(vm, "searchers"));
    if (searchers.tag != TAG_TABLE) {
        vm_error(vm, "'package.searchers' must be a table");
    }
    vm_push(vm, searchers);
    const Buffer reasons = buffer_open(vm);
    for (int64_t index = 1;; index++) {
        const Value *args = vm_arguments(vm);
        const Value searcher = table_get_integer(args[REQUIRE_SEARCHERS].as.table, index);
        if (value_is_nil(searcher)) {
            vm_error(vm, "module '%s' not found:%s", args[REQUIRE_NAME].as.string->bytes,
                     buffer_finish(reasons)->bytes);
        }
        vm_push(vm, searcher);
        vm_push(vm, args[REQUIRE_NAME]);
        vm_call(vm, 1, 2);
        const Value found = vm_arguments(vm)[REQUIRE_LOADER];
        if (value_is_function(found)) {
            buffer_discard(reasons);
            return;
        }
        if (found.tag == TAG_STRING || value_is_number(found)) {
            buffer_add_format(reasons, "\n\t");
            buffer_add_value(reasons, found);
        }
        vm->top -= 2;
    }
}

static int base_require(Vm *vm, Value *args, int count) {
    const Value name = value_string(arg_string(vm, args, count, REQUIRE_NAME));
    vm->top = args + 1;
    Value module = get_field(vm, LIBRARY_LOADED, name);
    if (value_is_truthy(module)) {
        return vm_return(vm_arguments(vm), module);
    }
    find_loader(vm);
    args = vm_arguments(vm);
    vm_push(vm, args[REQUIRE_LOADER]);
    vm_push(vm, args[REQUIRE_NAME]);
    vm_push(vm, args[REQUIRE_DATA]);
    vm_call(vm, 2, 1);
    module = vm_pop(vm);
    if (value_is_nil(module)) {
        module = get_field(vm, LIBRARY_LOADED, vm_arguments(vm)[REQUIRE_NAME]);
    }
    module = value_is_nil(module) ? value_boolean(true) : module;
    vm_push(vm, module);
    vm_set(vm, library_of(vm)->roots[LIBRARY_LOADED], vm_arguments(vm)[REQUIRE_NAME], module);
    args = vm_arguments(vm);
    return return_pair(args, vm_pop(vm), args[REQUIRE_DATA]);
}

/* The path that the environment gives, where ";;" stands for the usual one. */
static Value initial_path(Vm *vm, const char *versioned, const char *plain, const char *usual) {
    const char *const given = getenv(versioned) ? getenv(versioned) : getenv(plain);
    if (!given ||
        value_is_truthy(table_get_named(vm, vm->roots[ROOT_REGISTRY].as.table, "LUA_NOENV"))) {
        return value_text(vm, usual);
    }
    const char *const mark = strstr(given, ";;");
    if (!mark) {
        return value_text(vm, given);
    }
    const int before = mark > given ? (int)(mark - given) + 1 : 0;
    return value_string(
        string_format(vm, "%.*s%s%s", before, given, usual, mark[2] ? mark + 1 : ""));
}

void package_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "loadlib", .function = package_loadlib, .restartable = true},
        {.name = "searchpath", .function = package_searchpath, .restartable = true},
        {0},
    };
    static const NativeSpec globals[] = {
        {.name = "require", .function = base_require},
        {0},
    };
    static const NativeSpec searchers[] = {
        {.name = "preload searcher", .function = search_preload, .restartable = true},
        {.name = "Lua searcher", .function = search_lua, .restartable = true},
        {.name = "C searcher", .function = search_c, .restartable = true},
        {.name = "C root searcher", .function = search_c_root, .restartable = true},
    };
    Library *const library = library_of(vm);
    Table *const list = table_new(vm);
    for (size_t i = 0; i < sizeof searchers / sizeof *searchers; i++) {
        table_set_integer(vm, list, (int64_t)i + 1, value_native(native_new(vm, &searchers[i], 0)));
    }
    heap_store(vm, &library->roots[LIBRARY_PACKAGE], value_table(module));
    module_add(vm, module, functions);
    module_add(vm, vm->roots[ROOT_GLOBALS].as.table, globals);
    table_set_named(vm, module, "searchers", value_table(list));
    table_set_named(vm, module, "loaded", library->roots[LIBRARY_LOADED]);
    table_set_named(vm, module, "preload", library->roots[LIBRARY_PRELOAD]);
    table_set_named(vm, module, "config", value_text(vm, "/\n;\n?\n!\n-\n"));
    table_set_named(vm, module, "path", initial_path(vm, "LUA_PATH_5_4", "LUA_PATH", default_path));
    table_set_named(vm, module, "cpath",
                    initial_path(vm, "LUA_CPATH_5_4", "LUA_CPATH", default_c_path));
}
