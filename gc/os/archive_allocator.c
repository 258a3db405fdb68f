/* Stands in for mimalloc in the static library, and is no part of the shared one.
 *
 * mimalloc exports malloc and operator new. As a dependency of a shared library it comes too late
 * in the search to replace the host's, but a static link would have to name it, ahead of libstdc++.
 * So the archive keeps its metadata in the C library's allocator. These names are hidden, and a
 * host that links mimalloc itself does not meet them. */

#include <stdlib.h>

void *mi_realloc(void *block, size_t bytes);
void mi_free(void *block);

void *mi_realloc(void *block, size_t bytes) {
    return realloc(block, bytes);
}

void mi_free(void *block) {
    free(block);
}
