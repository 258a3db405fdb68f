/* Words a failure. */
#ifndef GC_BASE_ERROR_H
#define GC_BASE_ERROR_H

#include <neap/base.h>

/* Returns `status`. */
__attribute__((format(printf, 3, 4), cold)) neap_status
error_set(neap_error *error, neap_status status, const char *format, ...);

#endif
