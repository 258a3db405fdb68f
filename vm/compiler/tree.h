/* The syntax tree. The parser has resolved every name and label and folded constants, so the code
 * generator knows from a variable's declaration whether it is ever captured or assigned. */
#ifndef VM_COMPILER_TREE_H
#define VM_COMPILER_TREE_H

#include "vm/compiler/lexer.h"
#include "vm/function.h"
#include "vm/number.h"

/* The hidden variables of the two kinds of `for`. */
enum {
    FOR_STATE = 3,
    FOR_IN_STATE = 4
};

typedef struct Expression Expression;
typedef struct Function Function;
typedef struct Statement Statement;

typedef struct Variable {
    const String *name;
    Function *owner;
    struct Variable *next;      /* in its declaration */
    struct Variable *outer;     /* the one that came into scope before it */
    const Expression *constant; /* a <const> with a known value, which takes no register */
    bool read_only;
    bool to_close;
    bool captured;
    bool assigned;
    uint32_t index;       /* its register; this and the rest belong to the code generator */
    uint32_t debug_index; /* in Proto.locals */
} Variable;

typedef struct Capture {
    const Variable *variable;
    struct Capture *next;
} Capture;

struct Function {
    Function *parent;
    const Variable *scope; /* the innermost variable around it */
    Variable *parameters;
    Capture *captures;  /* in upvalue order */
    Capture *constants; /* of enclosing functions, that it names */
    Statement *body;
    Extent extent;
    uint32_t capture_count;
    uint32_t constant_count;
    int first_line;
    int last_line;
    bool is_vararg;
};

typedef enum ExpressionKind {
    EXPRESSION_CONSTANT,
    EXPRESSION_LOCAL,
    EXPRESSION_UPVALUE,
    EXPRESSION_VARARG,
    EXPRESSION_FUNCTION,
    EXPRESSION_TABLE,      /* right: the first FIELD */
    EXPRESSION_FIELD,      /* [left] = right, or just right */
    EXPRESSION_INDEX,      /* left[right] */
    EXPRESSION_METHOD,     /* left:right, as the callee of a call */
    EXPRESSION_CALL,       /* left(right...) */
    EXPRESSION_FIRST,      /* (left), of a call or vararg */
    EXPRESSION_ARITHMETIC, /* left `operation` right, or `operation` left */
    EXPRESSION_NOT,
    EXPRESSION_LENGTH,
    EXPRESSION_CONCAT,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_EQ,
    EXPRESSION_NE,
    EXPRESSION_LT,
    EXPRESSION_LE,
    EXPRESSION_GT,
    EXPRESSION_GE,
} ExpressionKind;

struct Expression {
    ExpressionKind kind : 8;
    Operator operation : 8;
    uint16_t height; /* of the tree below; bounds the code generator's recursion */
    int line;
    Expression *next; /* in a list */
    union {
        Value constant;
        Function *function;
        struct {
            Variable *variable;
            uint32_t upvalue;
        };
        struct {
            Expression *left;
            Expression *right;
        };
    };
};

/* Jumps that wait for their target: one more than the position of the latest, or 0. */
typedef struct JumpList {
    uint32_t latest;
} JumpList;

typedef struct Label {
    const Variable *scope; /* the innermost variable that lives on past a jump to it */
    JumpList jumps;        /* this and the rest belong to the code generator */
    uint32_t position;
    uint32_t registers;
    bool placed;
} Label;

typedef enum StatementKind {
    STATEMENT_LOCAL,          /* variables = values */
    STATEMENT_LOCAL_FUNCTION, /* likewise, but in scope within the value */
    STATEMENT_ASSIGN,         /* targets = values */
    STATEMENT_CALL,           /* values */
    STATEMENT_DO,             /* body */
    STATEMENT_IF,             /* values, body, otherwise: another IF, or a DO for `else` */
    STATEMENT_WHILE,          /* values, body; label is the way out of any loop */
    STATEMENT_REPEAT,
    STATEMENT_FOR,
    STATEMENT_FOR_IN,
    STATEMENT_GOTO, /* label; `break` too */
    STATEMENT_LABEL,
    STATEMENT_RETURN, /* values */
} StatementKind;

struct Statement {
    StatementKind kind;
    int line;
    int body_line; /* of `do` or `then` */
    int last_line;
    Statement *next;
    Variable *variables;
    Expression *targets;
    Expression *values;
    Statement *body;
    Statement *otherwise;
    Label *label;
};

static inline bool expression_is_multiple(const Expression *expression) {
    return expression->kind == EXPRESSION_CALL || expression->kind == EXPRESSION_VARARG;
}

static inline bool expression_has_tag(const Expression *expression, Tag tag) {
    return expression->kind == EXPRESSION_CONSTANT && expression->constant.tag == tag;
}

/* What the lexer's text is, and the names that it can see. */
typedef struct Surroundings {
    const String **upvalues;
    const ConstantInfo *constants;
    uint32_t upvalue_count;
    uint32_t constant_count;
    int first_line; /* of a function, or zero for a main chunk */
    bool has_self;
} Surroundings;

/* The stages. Each may raise a syntax error. The first is for a binary chunk, and leaves the lexer
 * at the text within it. */
Surroundings read_dump(Lexer *lexer, const char *name);
Function *parse_chunk(Lexer *lexer, const Surroundings *surroundings);
Proto *generate_function(Lexer *lexer, const Function *function);

#endif
