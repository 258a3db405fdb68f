/* A small Lisp that runs at each of Neap's three steps. docs/porting.md walks through it.
 *
 *     lisp [--step 1|2|3] [--stats] [FILE]
 *
 * It has integers, symbols, pairs and closures, the forms in `form_names`, the procedures in
 * `primitives`, and proper tail calls.
 *
 * One rule keeps it safe: a value that is needed after a call which may collect is on the stack,
 * and is read from there again. Those calls are allocate, eval and whatever uses them. */
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <neap/neap.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A value is one word, in Neap's default tagged encoding:
 *
 *     ...000  a reference, or the empty list if it is zero
 *     .....1  an integer of 63 bits
 *     ...010  a constant
 *     ...100  the index of a primitive */
typedef neap_word value;

enum {
    NIL = 0,
    FALSE = 2,
    TRUE = 10,
    UNBOUND = 18,
    PRIMITIVE_TAG = 4,
};

enum {
    STACK_SLOTS = 1 << 20,
    MAX_DEPTH = 10000, /* of recursion in C: for calls that are not tail calls, and for nesting */
    MAX_TOKEN = 255,
};

enum form {
    FORM_CALL,
    FORM_QUOTE,
    FORM_IF,
    FORM_BEGIN,
    FORM_LAMBDA,
    FORM_LET,
    FORM_DEFINE,
    FORM_SET,
};

static const char *const form_names[] = {NULL,     "quote", "if",     "begin",
                                         "lambda", "let",   "define", "set!"};

struct pair {
    value car;
    value cdr;
};

struct closure {
    value parameters;
    value body;
    value env;
    neap_function *function;
};

enum {
    ENV_OF_LET = 1 /* in the header's spare bits: the names are a let's bindings, not symbols */
};

struct env {
    value parent;
    value names;
    value values[];
};

/* The intern table is a tree of symbols, which branches on the bits of a hash. */
struct symbol {
    value left;
    value right;
    value global;
    enum form form;
    char name[];
};

#define VALUE_FIELD(type, member) NEAP_FIELD(struct type, member, NEAP_REPR_TAGGED)
#define VALUE_FIELDS(...)                                                                          \
    .fields = (const neap_field[]) {                                                               \
        __VA_ARGS__, NEAP_END_FIELDS                                                               \
    }

static bool same_object(const neap_object *left, const neap_object *right) {
    return left == right;
}

NEAP_DESCRIPTOR(pair_type, struct pair, "pair",
                VALUE_FIELDS(VALUE_FIELD(pair, car), VALUE_FIELD(pair, cdr)));
NEAP_DESCRIPTOR(closure_type, struct closure, "closure", .operations.equals = same_object,
                VALUE_FIELDS(VALUE_FIELD(closure, parameters), VALUE_FIELD(closure, body),
                             VALUE_FIELD(closure, env)));
NEAP_DESCRIPTOR(env_type, struct env, "env", NEAP_TAIL(struct env, values, NEAP_REPR_TAGGED),
                VALUE_FIELDS(VALUE_FIELD(env, parent), VALUE_FIELD(env, names)));
NEAP_DESCRIPTOR(symbol_type, struct symbol, "symbol", .operations.equals = same_object,
                .flags = NEAP_LAYOUT_BORN_STABLE, NEAP_TAIL(struct symbol, name, NEAP_REPR_BITS),
                VALUE_FIELDS(VALUE_FIELD(symbol, left), VALUE_FIELD(symbol, right),
                             VALUE_FIELD(symbol, global)));

struct lisp {
    neap_mutator *mutator;
    neap_step step;
    value *stack;
    value *top;
    value symbols;
    neap_function *anonymous; /* what the frames of closures with no name run */
    int depth;
    FILE *input;
    const char *path;
    int line;      /* that the reader has reached */
    int form_line; /* on which the current top-level form began */
};

__attribute__((noreturn, format(printf, 2, 3))) static void fail(const struct lisp *lisp,
                                                                 const char *format, ...) {
    fflush(stdout);
    fprintf(stderr, "%s:%d: ", lisp->path, lisp->form_line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    if (lisp->mutator != NULL) {
        neap_heap_destroy(neap_mutator_heap(lisp->mutator));
    }
    exit(EXIT_FAILURE);
}

/* The stack, and the heap. */

static void trace_stack(neap_tracer *tracer, void *context) {
    const struct lisp *const lisp = context;
    const uint32_t count = (uint32_t)(lisp->top - lisp->stack);
    neap_trace_slots(tracer, neap_slots_of(lisp->stack, count, NEAP_REPR_TAGGED));
}

static value *push(struct lisp *lisp, value pushed) {
    if (lisp->top == lisp->stack + STACK_SLOTS) {
        fail(lisp, "stack overflow: more than %d values", STACK_SLOTS);
    }
    *lisp->top = pushed;
    return lisp->top++;
}

static value pop(struct lisp *lisp) {
    return *--lisp->top;
}

static void descend(struct lisp *lisp) {
    if (++lisp->depth > MAX_DEPTH) {
        fail(lisp, "stack overflow: nested more than %d deep", MAX_DEPTH);
    }
}

/* Follows a call to the library that failed, and returns if trying it again will help. */
static void recover(const struct lisp *lisp) {
    if (!neap_poll_retry(lisp->mutator)) {
        fail(lisp, "%s", neap_last_error(lisp->mutator)->message);
    }
}

static inline void *allocate(const struct lisp *lisp, const neap_descriptor *type, size_t len) {
    void *object;
    while ((object = neap_payload_alloc(lisp->mutator, type, len)) == NULL) {
        recover(lisp);
    }
    return object;
}

/* Every store to an object that is not new goes through here. */
static void store(const struct lisp *lisp, value *slot, value stored) {
    neap_store_word(lisp->mutator, slot, stored, NEAP_REPR_TAGGED);
}

/* The object that a value refers to, if it has that type, and otherwise null. */
static inline void *as(const struct lisp *lisp, const neap_descriptor *type, value word) {
    const bool is_reference = word != NIL && (word & 7) == 0;
    return is_reference && neap_object_is(lisp->mutator, (void *)word, type) ? (void *)word : NULL;
}

/* For values that are known to be pairs. */
static value car(value pair) {
    assert(pair != NIL);
    return ((const struct pair *)pair)->car;
}

static value cdr(value pair) {
    assert(pair != NIL);
    return ((const struct pair *)pair)->cdr;
}

/* Replaces the values from `first` up with a list of them, whose tail is the last. */
static void fold_list(struct lisp *lisp, const value *first) {
    while (lisp->top > first + 1) {
        struct pair *const pair = allocate(lisp, &pair_type, 0);
        pair->cdr = pop(lisp);
        pair->car = pop(lisp);
        push(lisp, (value)pair);
    }
}

/* Symbols never move, so C may keep their addresses and their names. */
static struct symbol *intern(struct lisp *lisp, const char *name) {
    uint64_t hash = 0;
    for (const char *at = name; *at != '\0'; at++) {
        hash = (hash ^ (unsigned char)*at) * 0x9e3779b97f4a7c15;
    }
    value *slot = &lisp->symbols;
    for (; *slot != NIL; hash <<= 1) {
        struct symbol *const symbol = (struct symbol *)*slot;
        if (strcmp(symbol->name, name) == 0) {
            return symbol;
        }
        slot = hash >> 63 ? &symbol->right : &symbol->left;
    }
    struct symbol *const symbol = allocate(lisp, &symbol_type, strlen(name) + 1);
    memcpy(symbol->name, name, strlen(name));
    symbol->global = UNBOUND;
    store(lisp, slot, (value)symbol);
    return symbol;
}

static value from_integer(const struct lisp *lisp, __int128_t integer) {
    if (integer > INT64_MAX / 2 || integer < INT64_MIN / 2) {
        fail(lisp, "an integer does not fit in 63 bits");
    }
    return (value)integer << 1 | 1;
}

/* Reading and printing. */

/* The next character that is neither space nor comment, which is left unread. */
static int peek(struct lisp *lisp) {
    bool in_comment = false;
    for (;;) {
        const int next = getc(lisp->input);
        lisp->line += next == '\n';
        in_comment = next == ';' || (in_comment && next != '\n');
        if (next == EOF || !(in_comment || isspace(next))) {
            return ungetc(next, lisp->input);
        }
    }
}

static value read_atom(struct lisp *lisp) {
    char token[MAX_TOKEN + 1];
    size_t length = 0;
    int next;
    while ((next = getc(lisp->input)) != EOF && !isspace(next) && !strchr("()';\"", next)) {
        if (length == MAX_TOKEN) {
            fail(lisp, "a word is longer than %d bytes", MAX_TOKEN);
        }
        token[length++] = (char)next;
    }
    ungetc(next, lisp->input);
    token[length] = '\0';
    if (length == 0) {
        fail(lisp, "unexpected %s",
             next == EOF   ? "end of input"
             : next == ')' ? "')'"
             : next == '"' ? "'\"': there are no strings"
                           : "zero byte");
    }
    char *end;
    const long long integer = strtoll(token, &end, 10);
    if (*end == '\0') {
        return from_integer(lisp, integer);
    }
    if (strcmp(token, "#t") == 0 || strcmp(token, "#f") == 0) {
        return token[1] == 't' ? TRUE : FALSE;
    }
    if (strcmp(token, ".") == 0) {
        fail(lisp, "there is no dotted notation: use cons");
    }
    return (value)intern(lisp, token);
}

/* Pushes the next expression. The lists that it makes all end in NIL. */
static void read_expression(struct lisp *lisp) {
    const value *const first = lisp->top;
    const int opening = peek(lisp);
    if (opening != '(' && opening != '\'') {
        push(lisp, read_atom(lisp));
        return;
    }
    getc(lisp->input);
    descend(lisp);
    if (opening == '\'') {
        push(lisp, (value)intern(lisp, "quote"));
        read_expression(lisp);
    } else {
        while (peek(lisp) != ')') {
            read_expression(lisp);
        }
        getc(lisp->input);
    }
    push(lisp, NIL);
    fold_list(lisp, first);
    lisp->depth--;
}

static void print(struct lisp *lisp, value printed) {
    if (printed & 1) {
        printf("%" PRId64, (int64_t)printed >> 1);
    } else if (printed == TRUE || printed == FALSE) {
        fputs(printed == TRUE ? "#t" : "#f", stdout);
    } else if (as(lisp, &symbol_type, printed) != NULL) {
        fputs(((const struct symbol *)printed)->name, stdout);
    } else if (printed != NIL && as(lisp, &pair_type, printed) == NULL) {
        fputs("#<procedure>", stdout);
    } else {
        descend(lisp);
        putchar('(');
        while (as(lisp, &pair_type, printed) != NULL) {
            print(lisp, car(printed));
            printed = cdr(printed);
            fputs(printed == NIL ? "" : as(lisp, &pair_type, printed) ? " " : " . ", stdout);
        }
        if (printed != NIL) {
            print(lisp, printed);
        }
        putchar(')');
        lisp->depth--;
    }
}

/* Primitives. */

#define PRIMITIVES(X)                                                                              \
    X(ADD, "+", 2)                                                                                 \
    X(SUBTRACT, "-", 2)                                                                            \
    X(MULTIPLY, "*", 2)                                                                            \
    X(QUOTIENT, "quotient", 2)                                                                     \
    X(REMAINDER, "remainder", 2)                                                                   \
    X(LESS, "<", 2)                                                                                \
    X(SAME_NUMBER, "=", 2)                                                                         \
    X(CONS, "cons", 2)                                                                             \
    X(CAR, "car", 1)                                                                               \
    X(CDR, "cdr", 1)                                                                               \
    X(LIST, "list", -1)                                                                            \
    X(IS_PAIR, "pair?", 1)                                                                         \
    X(IS_NULL, "null?", 1)                                                                         \
    X(IS_EQ, "eq?", 2)                                                                             \
    X(IS_EQUAL, "equal?", 2)                                                                       \
    X(PRINT, "print", 1)

#define AS_CONSTANT(constant, name, arity) constant,
#define AS_ROW(constant, name, arity) {name, arity},

enum primitive {
    PRIMITIVES(AS_CONSTANT) PRIMITIVE_COUNT
};

static const struct {
    const char *name;
    int arity; /* or -1 for any */
} primitives[] = {PRIMITIVES(AS_ROW)};

static value from_bool(bool truth) {
    return truth ? TRUE : FALSE;
}

static value calculate(const struct lisp *lisp, enum primitive primitive, const value *arguments) {
    if (!(arguments[0] & arguments[1] & 1)) {
        fail(lisp, "%s needs two integers", primitives[primitive].name);
    }
    const int64_t left = (int64_t)arguments[0] >> 1;
    const int64_t right = (int64_t)arguments[1] >> 1;
    switch (primitive) {
    case ADD:
        return from_integer(lisp, left + right);
    case SUBTRACT:
        return from_integer(lisp, left - right);
    case MULTIPLY:
        return from_integer(lisp, (__int128_t)left * right);
    case LESS:
        return from_bool(left < right);
    case SAME_NUMBER:
        return from_bool(left == right);
    default:
        if (right == 0) {
            fail(lisp, "division by zero");
        }
        return from_integer(lisp, primitive == QUOTIENT ? left / right : left % right);
    }
}

static bool are_equal(const struct lisp *lisp, const value *pair) {
    const neap_layout *const layout = neap_layout_at(lisp->mutator, NEAP_BUILTIN_TAGGED);
    bool equal;
    if (neap_value_equals(lisp->mutator, layout, &pair[0], &pair[1], &equal) != NEAP_OK) {
        fail(lisp, "%s", neap_last_error(lisp->mutator)->message);
    }
    return equal;
}

/* The arguments are the values from `arguments` up. */
static value run_primitive(struct lisp *lisp, enum primitive primitive, const value *arguments) {
    const int arity = primitives[primitive].arity;
    if (arity >= 0 && lisp->top - arguments != arity) {
        fail(lisp, "%s takes %d arguments, not %td", primitives[primitive].name, arity,
             lisp->top - arguments);
    }
    switch (primitive) {
    case LIST:
        push(lisp, NIL);
        __attribute__((fallthrough));
    case CONS:
        fold_list(lisp, arguments);
        return arguments[0];
    case CAR:
    case CDR:
        if (as(lisp, &pair_type, arguments[0]) == NULL) {
            fail(lisp, "%s needs a pair", primitives[primitive].name);
        }
        return primitive == CAR ? car(arguments[0]) : cdr(arguments[0]);
    case IS_PAIR:
        return from_bool(as(lisp, &pair_type, arguments[0]) != NULL);
    case IS_NULL:
        return from_bool(arguments[0] == NIL);
    case IS_EQ:
        return from_bool(arguments[0] == arguments[1]);
    case IS_EQUAL:
        return from_bool(are_equal(lisp, arguments));
    case PRINT:
        print(lisp, arguments[0]);
        putchar('\n');
        return arguments[0];
    default:
        return calculate(lisp, primitive, arguments);
    }
}

/* Syntax, which is checked once so that eval can trust it. */

static size_t length_of(value list) {
    size_t length = 0;
    for (; list != NIL; list = cdr(list)) {
        length++;
    }
    return length;
}

static enum form form_of(const struct lisp *lisp, value expression) {
    const struct symbol *const head = as(lisp, &symbol_type, car(expression));
    return head != NULL ? head->form : FORM_CALL;
}

static bool is_name(const struct lisp *lisp, value word) {
    const struct symbol *const symbol = as(lisp, &symbol_type, word);
    return symbol != NULL && symbol->form == FORM_CALL;
}

static void check_syntax(struct lisp *lisp, value expression, bool at_top);

/* Whether `list` is a list of names or, for a let, of (name expression). */
static bool check_names(struct lisp *lisp, value list, bool bindings) {
    for (; as(lisp, &pair_type, list) != NULL; list = cdr(list)) {
        const value item = car(list);
        if (bindings && as(lisp, &pair_type, item) != NULL && length_of(item) == 2 &&
            is_name(lisp, car(item))) {
            check_syntax(lisp, car(cdr(item)), false);
        } else if (bindings || !is_name(lisp, item)) {
            return false;
        }
    }
    return list == NIL;
}

static void check_syntax(struct lisp *lisp, value expression, bool at_top) {
    if (as(lisp, &pair_type, expression) == NULL) {
        return;
    }
    const enum form form = form_of(lisp, expression);
    const size_t length = length_of(expression);
    const value second = length > 1 ? car(cdr(expression)) : NIL;
    const bool assigns = length == 3 && is_name(lisp, second);
    const bool binds =
        form >= FORM_LAMBDA && length > 2 && check_names(lisp, second, form == FORM_LET);
    const bool sound[] = {
        [FORM_CALL] = true,
        [FORM_QUOTE] = length == 2,
        [FORM_IF] = length == 3 || length == 4,
        [FORM_BEGIN] = length > 1,
        [FORM_LAMBDA] = binds,
        [FORM_LET] = binds,
        [FORM_DEFINE] = assigns || (binds && second != NIL),
        [FORM_SET] = assigns,
    };
    if (!sound[form]) {
        fail(lisp, "malformed %s", form_names[form]);
    }
    if (form == FORM_DEFINE && !at_top) {
        fail(lisp, "define is only for the top level: use let");
    }
    const bool skips_second = form == FORM_QUOTE || form >= FORM_LAMBDA;
    for (value rest = skips_second ? cdr(cdr(expression)) : expression; rest != NIL;
         rest = cdr(rest)) {
        check_syntax(lisp, car(rest), false);
    }
}

/* Evaluation. */

/* The two slots of the stack that each eval works in. */
enum {
    EXPRESSION,
    ENV
};

static value eval(struct lisp *lisp, value expression, value env);

static value *find_variable(const struct lisp *lisp, struct symbol *name, value innermost) {
    for (struct env *env = (struct env *)innermost; env != NULL; env = (struct env *)env->parent) {
        const bool has_bindings = neap_object_bits(env) == ENV_OF_LET;
        value *slot = env->values;
        for (value names = env->names; names != NIL; names = cdr(names), slot++) {
            if ((has_bindings ? car(car(names)) : car(names)) == (value)name) {
                return slot;
            }
        }
    }
    if (name->global == UNBOUND) {
        fail(lisp, "%s is not defined", name->name);
    }
    return &name->global;
}

/* Evaluates all of a body but its last expression, which takes its place. */
static void begin_body(struct lisp *lisp, value *slots, value body) {
    for (slots[EXPRESSION] = body; cdr(slots[EXPRESSION]) != NIL;) {
        eval(lisp, car(slots[EXPRESSION]), slots[ENV]);
        slots[EXPRESSION] = cdr(slots[EXPRESSION]);
    }
    slots[EXPRESSION] = car(slots[EXPRESSION]);
}

/* Pops the values from `first` up into a new environment inside the current one. */
static struct env *extend_env(struct lisp *lisp, value *slots, value *first) {
    const size_t count = (size_t)(lisp->top - first);
    struct env *const env = allocate(lisp, &env_type, count);
    env->parent = slots[ENV];
    for (size_t i = 0; i < count; i++) {
        env->values[i] = first[i];
    }
    lisp->top = first;
    slots[ENV] = (value)env;
    return env;
}

/* For both (lambda (x) ...) and (define (name x) ...). */
static value make_closure(struct lisp *lisp, const value *slots, const struct symbol *name) {
    neap_function *function = lisp->anonymous;
    while (name != NULL &&
           (function = neap_function_named(lisp->mutator, name->name, NEAP_HINT_NONE)) == NULL) {
        recover(lisp);
    }
    struct closure *const closure = allocate(lisp, &closure_type, 0);
    const value operands = cdr(slots[EXPRESSION]);
    const value parameters = name != NULL ? cdr(car(operands)) : car(operands);
    *closure = (struct closure){parameters, cdr(operands), slots[ENV], function};
    return (value)closure;
}

static value assign(struct lisp *lisp, const value *slots, enum form form) {
    const value operands = cdr(slots[EXPRESSION]);
    const struct pair *const signature = as(lisp, &pair_type, car(operands));
    struct symbol *const name = (struct symbol *)(signature ? signature->car : car(operands));
    const value assigned = signature != NULL ? make_closure(lisp, slots, name)
                                             : eval(lisp, car(cdr(operands)), slots[ENV]);
    store(lisp, form == FORM_DEFINE ? &name->global : find_variable(lisp, name, slots[ENV]),
          assigned);
    return assigned;
}

/* Pushes the value of each expression in a list, or of each binding's. Returns the first slot. */
static value *eval_each(struct lisp *lisp, const value *slots, value list, bool bindings) {
    value *const rest = push(lisp, list);
    for (; *rest != NIL; *rest = cdr(*rest)) {
        push(lisp, eval(lisp, bindings ? car(cdr(car(*rest))) : car(*rest), slots[ENV]));
    }
    return rest + 1;
}

/* Starts on the body of the closure at `callee`, whose arguments lie above it. An eval enters a
 * frame at the first call that wants one, and each tail call after it is that frame's back-edge. */
static void call_closure(struct lisp *lisp, value *slots, value *callee, bool *has_frame) {
    const struct closure *closure = as(lisp, &closure_type, *callee);
    if (closure == NULL) {
        const struct symbol *const name = as(lisp, &symbol_type, car(slots[EXPRESSION]));
        fail(lisp, "%s is not a procedure", name != NULL ? name->name : "the head of a call");
    }
    if (length_of(closure->parameters) != (size_t)(lisp->top - callee - 1)) {
        fail(lisp, "a procedure takes %zu arguments, not %td", length_of(closure->parameters),
             lisp->top - callee - 1);
    }
    neap_function *const function = closure->function;
    slots[ENV] = closure->env;
    if (*has_frame) {
        const uint32_t written = (uint32_t)(lisp->top - slots);
        neap_frame_loop(lisp->mutator, neap_slots_of(slots, written, NEAP_REPR_TAGGED));
    } else if (!neap_frame_wanted(function)) {
        neap_poll(lisp->mutator);
    } else {
        while (neap_frame_enter(lisp->mutator, function) != NEAP_OK) {
            recover(lisp);
        }
        *has_frame = true;
    }
    struct env *const env = extend_env(lisp, slots, callee + 1);
    closure = (const struct closure *)*callee;
    env->names = closure->parameters;
    begin_body(lisp, slots, closure->body);
}

/* Replaces a list with its value and returns true, or with the expression in its tail position. */
static bool reduce(struct lisp *lisp, value *slots, bool *has_frame) {
    const enum form form = form_of(lisp, slots[EXPRESSION]);
    const value operands = cdr(slots[EXPRESSION]);
    switch (form) {
    case FORM_QUOTE:
        slots[EXPRESSION] = car(operands);
        return true;
    case FORM_IF: {
        const bool holds = eval(lisp, car(operands), slots[ENV]) != FALSE;
        const value branches = cdr(cdr(slots[EXPRESSION]));
        const value chosen = holds ? branches : cdr(branches);
        slots[EXPRESSION] = chosen != NIL ? car(chosen) : FALSE;
        return false;
    }
    case FORM_BEGIN:
        begin_body(lisp, slots, operands);
        return false;
    case FORM_LAMBDA:
        slots[EXPRESSION] = make_closure(lisp, slots, NULL);
        return true;
    case FORM_LET: {
        struct env *const env =
            extend_env(lisp, slots, eval_each(lisp, slots, car(operands), true));
        env->names = car(cdr(slots[EXPRESSION]));
        neap_object_set_bits(env, ENV_OF_LET);
        begin_body(lisp, slots, cdr(cdr(slots[EXPRESSION])));
        return false;
    }
    case FORM_DEFINE:
    case FORM_SET:
        slots[EXPRESSION] = assign(lisp, slots, form);
        return true;
    case FORM_CALL:
        break;
    }
    value *const callee = eval_each(lisp, slots, slots[EXPRESSION], false);
    if ((*callee & 7) == PRIMITIVE_TAG) {
        slots[EXPRESSION] = run_primitive(lisp, (enum primitive)(*callee >> 3), callee + 1);
        return true;
    }
    call_closure(lisp, slots, callee, has_frame);
    return false;
}

static value eval_atom(const struct lisp *lisp, value atom, value env) {
    struct symbol *const name = as(lisp, &symbol_type, atom);
    return name != NULL ? *find_variable(lisp, name, env) : atom;
}

static value eval(struct lisp *lisp, value expression, value env) {
    if (as(lisp, &pair_type, expression) == NULL) {
        return eval_atom(lisp, expression, env);
    }
    value *const slots = push(lisp, expression);
    push(lisp, env);
    descend(lisp);
    bool has_frame = false;
    while (!reduce(lisp, slots, &has_frame)) {
        lisp->top = slots + 2;
        if (as(lisp, &pair_type, slots[EXPRESSION]) == NULL) {
            slots[EXPRESSION] = eval_atom(lisp, slots[EXPRESSION], slots[ENV]);
            break;
        }
    }
    lisp->depth--;
    /* The return may free what the other slots refer to, and then collect, so they go first. */
    lisp->top = slots + 1;
    if (has_frame) {
        neap_frame_return(lisp->mutator, neap_slots_of(slots, 1, NEAP_REPR_TAGGED));
    }
    return pop(lisp);
}

/* The program. */

static void start(struct lisp *lisp) {
    neap_error error;
    neap_heap *const heap = neap_heap_create(&(neap_options){.step = lisp->step}, &error);
    if (heap == NULL) {
        fail(lisp, "%s", error.message);
    }
    lisp->mutator = neap_heap_mutator(heap);
    lisp->anonymous = neap_function_named(lisp->mutator, "lambda", NEAP_HINT_NONE);
    if (lisp->anonymous == NULL || neap_roots_add(lisp->mutator, trace_stack, lisp) != NEAP_OK ||
        neap_global_add(lisp->mutator, neap_slots_of(&lisp->symbols, 1, NEAP_REPR_TAGGED)) !=
            NEAP_OK) {
        fail(lisp, "%s", neap_last_error(lisp->mutator)->message);
    }
    for (enum form form = FORM_QUOTE; form <= FORM_SET; form++) {
        intern(lisp, form_names[form])->form = form;
    }
    for (value index = 0; index < PRIMITIVE_COUNT; index++) {
        store(lisp, &intern(lisp, primitives[index].name)->global, index << 3 | PRIMITIVE_TAG);
    }
}

static void run(struct lisp *lisp) {
    /* Some editors start a file with a byte order mark. */
    if (peek(lisp) == 0xef && fscanf(lisp->input, "\xef\xbb\xbf") == EOF) {
        return;
    }
    while (peek(lisp) != EOF) {
        lisp->form_line = lisp->line;
        read_expression(lisp);
        const value expression = pop(lisp);
        check_syntax(lisp, expression, true);
        eval(lisp, expression, NIL);
    }
    if (ferror(lisp->input) || fflush(stdout) != 0) {
        fail(lisp, "%s", strerror(errno));
    }
}

static void print_stats(neap_mutator *mutator) {
    const neap_stats stats = neap_heap_stats(mutator);
    fprintf(stderr,
            "allocated %" PRIu64 " freed-by-frames %" PRIu64 " minor %" PRIu64 " full %" PRIu64
            " collecting-ms %" PRIu64 " peak %zu\n",
            stats.bytes_allocated, stats.bytes_reset + stats.bytes_evacuated,
            stats.minor_collections, stats.full_collections, stats.collection_nanoseconds / 1000000,
            stats.peak_footprint);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"step", required_argument, NULL, 's'}, {"stats", no_argument, NULL, 'v'}, {0}};
    static value stack[STACK_SLOTS];
    struct lisp lisp = {.step = NEAP_STEP_FRAMES, .stack = stack, .top = stack, .line = 1};
    bool wants_stats = false;
    bool misused = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 's' && strlen(optarg) == 1 && strchr("123", *optarg) != NULL) {
            lisp.step = (neap_step)(*optarg - '0');
        } else {
            wants_stats = true;
            misused |= option != 'v';
        }
    }
    if (misused || argc > optind + 1) {
        fputs("usage: lisp [--step 1|2|3] [--stats] [FILE]\n", stderr);
        return 2;
    }
    lisp.path = optind < argc ? argv[optind] : "stdin";
    lisp.input = optind < argc ? fopen(lisp.path, "r") : stdin;
    if (lisp.input == NULL) {
        perror(lisp.path);
        return EXIT_FAILURE;
    }
    start(&lisp);
    run(&lisp);
    if (wants_stats) {
        print_stats(lisp.mutator);
    }
    neap_heap_destroy(neap_mutator_heap(lisp.mutator));
    fclose(lisp.input);
    return EXIT_SUCCESS;
}
