/* File handles, and reading from them. A handle is a userdata, so it never moves. */
#ifndef VM_LIB_FILE_H
#define VM_LIB_FILE_H

#include "vm/buffer.h"
#include "vm/include/lauxlib.h"

#include <stdio.h>

typedef luaL_Stream File;

/* Adds up to `most` bytes to the buffer, in memory that follows the bytes really read. */
void stream_read(FILE *stream, Buffer buffer, size_t most);

/* As `file:read`, with the arguments from `first` on as formats, which are replaced by the results
 * from args[0] on. `file` must be kept alive by the caller. May collect. */
int file_read_formats(Vm *vm, const File *file, int first, int count);

#endif
