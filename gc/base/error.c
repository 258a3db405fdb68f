/* Words a failure. */
#include "gc/base/error.h"

#include <stdarg.h>
#include <stdio.h>

neap_status error_set(neap_error *error, neap_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}
