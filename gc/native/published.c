/* The published offsets and constants, by name. */
#include <neap/native.h>
#include <string.h>

static const struct {
    const char *name;
    int64_t value;
} published[] = {
#define PUBLISH(name, value) {#name, NEAP_ABI_##name},
    NEAP_PUBLISHED(PUBLISH)
#undef PUBLISH
};

const char *neap_abi_name(size_t index) {
    return index < sizeof published / sizeof *published ? published[index].name : NULL;
}

int64_t neap_abi_value(const char *name) {
    for (size_t i = 0; name != NULL && neap_abi_name(i) != NULL; i++) {
        if (strcmp(published[i].name, name) == 0) {
            return published[i].value;
        }
    }
    return -1;
}
