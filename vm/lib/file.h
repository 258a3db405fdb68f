/* File handles, and reading from them. A handle is a userdata, so it never moves. */
#ifndef VM_LIB_FILE_H
#define VM_LIB_FILE_H

#include "vm/buffer.h"

#include <stdio.h>

typedef enum FileKind {
    FILE_OPENED,
    FILE_PIPE,
    FILE_STANDARD, /* never closed */
} FileKind;

typedef struct File {
    FILE *stream; /* null once it is closed */
    FileKind kind;
} File;

/* A handle that closes its stream when it is collected. */
Value file_new(Vm *vm, FILE *stream, FileKind kind);

/* Null if the value is not a handle. */
File *file_of(Value value);

/* Closes it if it is open and not a standard file. Returns the status of fclose or pclose. */
int file_release(File *file);

/* Adds up to `most` bytes to the buffer, in memory that follows the bytes really read. */
void stream_read(FILE *stream, Buffer buffer, size_t most);

/* As `file:read`, with the arguments from `first` on as formats, which are replaced by the results
 * from args[0] on. `file` must be kept alive by the caller. May collect. */
int file_read_formats(Vm *vm, const File *file, int first, int count);

#endif
