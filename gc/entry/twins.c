/* Emits the exported twin of every inline path, for languages that cannot read a C header. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define NEAP_INLINE NEAP_API inline __attribute__((gnu_inline, always_inline))

#include <neap/neap.h>
