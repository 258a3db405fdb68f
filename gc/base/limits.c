/* How much memory and address space the process may use. */
#include "gc/base/os.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool read_text(const char *path, char *text, size_t capacity) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    const ssize_t length = read(file, text, capacity - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* The lowest limit of a control group and its ancestors. "max" is no number, and so no limit. */
static size_t group_limit(const char *mount, char *group, const char *file, size_t lowest) {
    for (char *end = strchr(group, '\0'); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        char path[PATH_MAX];
        char text[32];
        if (snprintf(path, sizeof path, "%s%s/%s", mount, group, file) < (int)sizeof path &&
            read_text(path, text, sizeof text)) {
            const size_t limit = strtoull(text, NULL, 10);
            lowest = limit != 0 && limit < lowest ? limit : lowest;
        }
    }
    return lowest;
}

size_t os_memory_size(void) {
    size_t lowest = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    char groups[4096];
    if (!read_text("/proc/self/cgroup", groups, sizeof groups)) {
        return lowest;
    }
    /* Each line is "id:controllers:path", with no controllers in version 2. */
    char *rest = groups;
    for (char *line = strsep(&rest, "\n"); line != NULL; line = strsep(&rest, "\n")) {
        strsep(&line, ":");
        const char *const controllers = strsep(&line, ":");
        if (line != NULL && *controllers == '\0') {
            lowest = group_limit("/sys/fs/cgroup", line, "memory.max", lowest);
        } else if (line != NULL && strstr(controllers, "memory") != NULL) {
            lowest = group_limit("/sys/fs/cgroup/memory", line, "memory.limit_in_bytes", lowest);
        }
    }
    return lowest;
}

/* RLIM_INFINITY is SIZE_MAX. */
size_t os_address_space_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}
