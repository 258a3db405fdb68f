/* The formats of io.read and io.lines. */
#include "vm/lib/arguments.h"
#include "vm/lib/file.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    FIRST_CHUNK = 4096,
    MAX_NUMERAL = 200,
    MAX_KEPT_LINE = 1 << 16,
};

void stream_read(FILE *stream, Buffer buffer, size_t most) {
    for (size_t chunk = FIRST_CHUNK; most > 0; chunk = buffer_length(buffer) / 2 + FIRST_CHUNK) {
        const size_t wanted = chunk < most ? chunk : most;
        const size_t got = fread_unlocked(buffer_reserve(buffer, wanted), 1, wanted, stream);
        buffer_commit(buffer, got);
        most = got < wanted ? 0 : most - got;
    }
}

static Value read_rest(Vm *vm, FILE *stream) {
    const Buffer text = buffer_open(vm);
    stream_read(stream, text, SIZE_MAX);
    return buffer_value(text);
}

static Value read_bytes(Vm *vm, FILE *stream, size_t count) {
    if (count == 0) {
        const bool more = ungetc(getc_unlocked(stream), stream) != EOF;
        return more ? value_string(vm->empty_string) : value_nil();
    }
    const Buffer text = buffer_open(vm);
    stream_read(stream, text, count);
    return buffer_length(text) > 0 ? buffer_value(text) : value_nil();
}

static Value read_line(Vm *vm, FILE *stream, bool keep_newline) {
    Library *const library = library_of(vm);
    const ssize_t got = getline(&library->line.bytes, &library->line.capacity, stream);
    if (got < 0 && !feof_unlocked(stream) && !ferror_unlocked(stream)) {
        vm_out_of_memory(vm);
    }
    if (got <= 0) {
        return value_nil();
    }
    const size_t length = (size_t)got - (!keep_newline && library->line.bytes[got - 1] == '\n');
    if (LIKELY(library->line.capacity <= MAX_KEPT_LINE)) {
        return value_string(string_new(vm, library->line.bytes, length));
    }
    const Buffer text = buffer_open(vm);
    buffer_add(text, library->line.bytes, length);
    free(library->line.bytes);
    library->line.bytes = NULL;
    library->line.capacity = 0;
    return buffer_value(text);
}

/* The longest prefix of the input that could start a numeral, with one byte of lookahead. */
typedef struct Numeral {
    FILE *stream;
    int next;
    size_t length; /* past MAX_NUMERAL if it is too long */
    char text[MAX_NUMERAL + 2];
} Numeral;

VM_INLINE bool take_if(Numeral *numeral, bool wanted) {
    if (!wanted || numeral->length > MAX_NUMERAL) {
        return false;
    }
    numeral->text[numeral->length++] = (char)numeral->next;
    if (numeral->length <= MAX_NUMERAL) {
        numeral->next = getc_unlocked(numeral->stream);
    }
    return true;
}

static bool take_either(Numeral *numeral, const char pair[2]) {
    return take_if(numeral, numeral->next == pair[0] || numeral->next == pair[1]);
}

static bool take_digits(Numeral *numeral, bool hexadecimal) {
    bool any = false;
    while (take_if(numeral, hexadecimal ? isxdigit(numeral->next) : isdigit(numeral->next))) {
        any = true;
    }
    return any;
}

static Value read_number(FILE *stream) {
    Numeral numeral;
    numeral.stream = stream;
    numeral.length = 0;
    do {
        numeral.next = getc_unlocked(stream);
    } while (isspace(numeral.next));
    take_either(&numeral, "+-");
    const bool leading_zero = take_either(&numeral, "00");
    const bool hexadecimal = leading_zero && take_either(&numeral, "xX");
    bool has_digits = take_digits(&numeral, hexadecimal) || (leading_zero && !hexadecimal);
    if (take_either(&numeral, "..")) {
        has_digits |= take_digits(&numeral, hexadecimal);
    }
    if (has_digits && take_either(&numeral, hexadecimal ? "pP" : "eE")) {
        take_either(&numeral, "+-");
        take_digits(&numeral, false);
    }
    ungetc(numeral.next, stream);
    numeral.text[numeral.length] = '\0';
    return numeral.length <= MAX_NUMERAL ? number_parse(numeral.text, numeral.length) : value_nil();
}

static Value read_format(Vm *vm, FILE *stream, int count, int index) {
    Value *const args = vm_arguments(vm);
    if (value_is_number(args[index])) {
        return read_bytes(vm, stream, (size_t)arg_integer(vm, args, count, index));
    }
    const char *const format = arg_string(vm, args, count, index)->bytes;
    switch (format[format[0] == '*']) {
    case 'n':
        return read_number(stream);
    case 'l':
        return read_line(vm, stream, false);
    case 'L':
        return read_line(vm, stream, true);
    case 'a':
        return read_rest(vm, stream);
    default:
        arg_error(vm, index, "invalid format");
    }
}

int file_read_formats(Vm *vm, const File *file, int first, int count) {
    FILE *const stream = file->f;
    clearerr_unlocked(stream);
    int index = first;
    Value result;
    do {
        result =
            index < count ? read_format(vm, stream, count, index) : read_line(vm, stream, false);
        value_store(&vm_arguments(vm)[index++], result);
        /* Making room for a long string can run finalizers, which may close the file. */
    } while (index < count && !value_is_nil(result) && file->closef);
    Value *const args = vm_arguments(vm);
    if (file->closef && ferror_unlocked(stream)) {
        return return_system_result(vm, args, false, NULL);
    }
    return return_arguments(args, index, first);
}
