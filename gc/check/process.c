/* The only state that the checks and the profiles have outside a heap. */
#include "gc/check/process.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A program may change its folder, its environment and its arguments before it makes a heap, so
 * they are noted when the library is loaded. That is done only if NEAP_OPTIONS asks for a report.
 */
static char *description;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for these two */
static struct duty *duties;
static struct names paths;

static void put_word(FILE *to, const char *key, const char *text) {
    fprintf(to, " %s=", key);
    for (; text != NULL && *text != '\0'; text++) {
        const unsigned char byte = (unsigned char)*text;
        fprintf(to, byte <= ' ' || byte == '%' || byte == 0x7f ? "%%%02X" : "%c", byte);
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

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

static void start_child(void) {
    for (const struct duty *each = duties; each != NULL; each = each->next) {
        if (each->in_child != NULL) {
            each->in_child(each->context);
        }
    }
    unlock();
}

static void watch_forks(void) {
    pthread_atfork(lock, unlock, start_child);
}

void duty_add(struct duty *duty) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
    duty->next = duties;
    duties = duty;
    unlock();
}

bool duty_remove(struct duty *duty) {
    lock();
    struct duty **link = &duties;
    while (*link != NULL && *link != duty) {
        link = &(*link)->next;
    }
    const bool is_listed = *link != NULL;
    *link = is_listed ? duty->next : NULL;
    unlock();
    return is_listed;
}

/* It comes after the program's atexit handlers, which may destroy heaps. */
__attribute__((destructor)) static void do_duties(void) {
    lock();
    for (; duties != NULL; duties = duties->next) {
        duties->at_exit(duties->context);
    }
    unlock();
}

uint64_t process_count_path(const char *path) {
    lock();
    const uint64_t count = names_count(&paths, path, strlen(path), 1);
    unlock();
    return count != 0 ? count : 1;
}
