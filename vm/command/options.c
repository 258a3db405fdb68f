/* The command line. */
#include "vm/command/command.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTION_GC_STATS = UCHAR_MAX + 1,
    OPTION_NO_JIT,
    OPTION_JIT_STATS,
    OPTION_JIT_DUMP,
    OPTION_JIT_PERF,
    OPTION_JIT_EAGER,
    OPTION_JIT_EXITS,
    OPTION_HELP,
};

static void print_usage(FILE *stream, const char *program) {
    fprintf(stream,
            "Usage: %s [options] [script [args]]\n"
            "  -e code     run the code\n"
            "  -l module   require the module into the global of the same name\n"
            "  -l g=module require the module into the global g\n"
            "  -i          give a prompt after the script\n"
            "  -v          show the version\n"
            "  -E          ignore LUA_INIT, LUA_PATH and LUA_CPATH\n"
            "  -W          turn warnings on\n"
            "  --gc-stats  report on stderr, at exit, how memory was given back\n"
            "  --no-jit    only interpret\n"
            "  --jit-stats report on stderr, at exit, the traces, exits, pins and aborts\n"
            "  --jit-dump  describe each trace on stderr\n"
            "  --jit-perf  name the traces for perf\n"
            "  --jit-eager compile everything the first time that it runs, as a test\n"
            "  --jit-exits=n  leave traces at about one guard in n, as a test\n"
            "  --          end the options\n"
            "  -           end the options, and run standard input\n",
            program);
}

static _Noreturn void refuse(const Options *options, bool lacks_argument, const char *word) {
    const char *const program = options->argv[0];
    if (lacks_argument) {
        fprintf(stderr, "%s: '%s' needs argument\n", program, word);
    } else {
        fprintf(stderr, "%s: unrecognized option '%s'\n", program, word);
    }
    print_usage(stderr, program);
    exit(EXIT_FAILURE);
}

static uint32_t parse_exits(const char *program, const char *text) {
    char *end = NULL;
    const long count = strtol(text, &end, 10);
    if (*end != '\0' || count < 1 || count > INT32_MAX) {
        fprintf(stderr, "%s: '--jit-exits' needs a positive number, not '%s'\n", program, text);
        exit(EXIT_FAILURE);
    }
    return (uint32_t)count;
}

Options options_parse(int argc, char **argv) {
    static const struct option long_options[] = {
        {"gc-stats", no_argument, NULL, OPTION_GC_STATS},
        {"no-jit", no_argument, NULL, OPTION_NO_JIT},
        {"jit-stats", no_argument, NULL, OPTION_JIT_STATS},
        {"jit-dump", no_argument, NULL, OPTION_JIT_DUMP},
        {"jit-perf", no_argument, NULL, OPTION_JIT_PERF},
        {"jit-eager", no_argument, NULL, OPTION_JIT_EAGER},
        {"jit-exits", required_argument, NULL, OPTION_JIT_EXITS},
        {"help", no_argument, NULL, OPTION_HELP},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    Options options = {.argc = argc, .argv = argv};
    for (;;) {
        const char *const word = argv[optind];
        const int option = getopt_long(argc, argv, "+:e:l:ivEW", long_options, NULL);
        switch (option) {
        case -1:
            options.script = optind;
            /* After "--", even "-" is a file's name. */
            options.script_is_stdin = word && strcmp(word, "-") == 0;
            return options;
        case 'e':
        case 'l':
        case 'W':
            options.actions =
                reallocarray(options.actions, options.action_count + 1, sizeof(Action));
            if (!options.actions) {
                perror(argv[0]);
                exit(EXIT_FAILURE);
            }
            options.actions[options.action_count++] = (Action){(char)option, optarg};
            options.executes |= option == 'e';
            break;
        case 'i':
            options.interactive = true;
            options.version = true;
            break;
        case 'v':
            options.version = true;
            break;
        case 'E':
            options.ignore_environment = true;
            break;
        case OPTION_GC_STATS:
            options.gc_stats = true;
            break;
        case OPTION_NO_JIT:
            options.jit.disabled = true;
            break;
        case OPTION_JIT_STATS:
            options.jit_stats = true;
            break;
        case OPTION_JIT_DUMP:
            options.jit.dump = true;
            break;
        case OPTION_JIT_PERF:
            options.jit.perf = true;
            break;
        case OPTION_JIT_EAGER:
            options.jit.eager = true;
            break;
        case OPTION_JIT_EXITS:
            options.jit.forced_exits = parse_exits(argv[0], optarg);
            break;
        case OPTION_HELP:
            print_usage(stdout, argv[0]);
            exit(EXIT_SUCCESS);
        default:
            refuse(&options, option == ':', word);
        }
    }
}
