/* A program may change its folder, its environment and its arguments before it makes a heap, so
 * they are noted when the library is loaded. That is done only if NEAP_OPTIONS asks for a report.
 */
#include "gc/check/process.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *description;

static void put_byte(FILE *to, unsigned char byte) {
    if (byte <= ' ' || byte == '%' || byte == 0x7f) {
        fprintf(to, "%%%02X", byte);
    } else {
        fputc(byte, to);
    }
}

static void put_word(FILE *to, const char *key, const char *text) {
    fprintf(to, " %s=", key);
    for (; text != NULL && *text != '\0'; text++) {
        put_byte(to, (unsigned char)*text);
    }
}

static void describe_now(FILE *to) {
    char *const folder = getcwd(NULL, 0);
    put_word(to, "options", secure_getenv("NEAP_OPTIONS"));
    put_word(to, "folder", folder);
    free(folder);
    FILE *const arguments = fopen("/proc/self/cmdline", "re");
    if (arguments == NULL) {
        return;
    }
    char *argument = NULL;
    for (size_t capacity = 0; getdelim(&argument, &capacity, '\0', arguments) > 0;) {
        put_word(to, "argument", argument);
    }
    free(argument);
    fclose(arguments);
}

__attribute__((constructor)) static void describe_at_start(void) {
    const char *const options = secure_getenv("NEAP_OPTIONS");
    static size_t length;
    FILE *const text = options != NULL && strstr(options, "report") != NULL
                           ? open_memstream(&description, &length)
                           : NULL;
    if (text != NULL) {
        describe_now(text);
        fclose(text);
    }
}

void process_describe(FILE *to) {
    if (description != NULL) {
        fputs(description, to);
    } else {
        describe_now(to);
    }
}

bool process_has_static(const void *address) {
    Dl_info module;
    return dladdr(address, &module) != 0;
}
