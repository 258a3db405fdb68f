/* The command line of neap-stress. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <neap/neap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "run/diagnose.h"
#include "stress/campaign.h"

static const char usage[] =
    "Usage: neap-stress [OPTION]...\n"
    "   or: neap-stress run [OPTION]... -- PROGRAM [ARGUMENT]...\n"
    "\n"
    "Alone, it tests the collector: it runs random programs over Neap's whole interface and\n"
    "compares the heap with a model. A failure is shrunk to a small C program.\n"
    "\n"
    "  --seed N            the first program's seed (default: random)\n"
    "  --seconds S         stop after S seconds (default: 10)\n"
    "  --programs N        stop after N programs\n"
    "  --shrink-seconds S  shrink a failure for at most S seconds (default: 30)\n"
    "  --output FILE       where to write it (default: neap-stress-SEED.c)\n"
    "  --print             write the seed's whole program as C to standard output\n"
    "  --threads           run programs with several mutators, in an order that the seed gives;\n"
    "                      they are not shrunk, and --print lists their steps\n"
    "\n"
    "With run, it tests PROGRAM: it runs it under each of Neap's checking modes, compares each\n"
    "run with a plain one, and names the cause of any difference. PROGRAM may be a whole test\n"
    "suite, such as make check.\n"
    "\n"
    "  --timeout S         stop each run after S seconds (default: a plain run after 60 with no\n"
    "                      progress, the others after 60 more than 100 times what that took)\n"
    "  --seed N            for the mode that collects at random (default: 1)\n"
    "\n"
    "  --help              show this text\n"
    "  --version           show the version\n"
    "\n"
    "Exit status: 0 if all held, 1 if a fault was found, 2 if the test could not be made.\n";

static uint64_t parse_count(const char *option, const char *text, uint64_t least) {
    char *end = NULL;
    errno = 0;
    const uint64_t count = strtoull(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || strchr(text, '-') != NULL || count < least) {
        errx(EXIT_TROUBLE, "--%s needs a whole number from %d to 2^64 - 1, not '%s'", option,
             (int)least, text);
    }
    return count;
}

static double parse_seconds(const char *option, const char *text) {
    char *end = NULL;
    const double seconds = strtod(text, &end);
    if (end == text || *end != '\0' || !(seconds >= 0)) {
        errx(EXIT_TROUBLE, "--%s needs a number of seconds, not '%s'", option, text);
    }
    return seconds;
}

/* Deals with the options that both commands have, and with mistakes. */
__attribute__((noreturn)) static void finish_with(int option) {
    if (option == 'h') {
        fputs(usage, stdout);
    } else if (option == 'V') {
        printf("neap-stress (Neap) %s\n", neap_version());
    } else {
        errx(EXIT_TROUBLE, "see neap-stress --help");
    }
    exit(EXIT_HELD);
}

/* A mistake in NEAP_OPTIONS is the user's, and must not pass for a fault. */
static void check_environment(void) {
    neap_error error;
    neap_heap *const probe = neap_heap_create(NULL, &error);
    if (probe == NULL) {
        errx(EXIT_TROUBLE, "%s", error.message);
    }
    neap_heap_destroy(probe);
}

static exit_status generate(int argc, char **argv) {
    static const struct option known[] = {
        {"seed", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'},
        {"programs", required_argument, NULL, 'p'},
        {"shrink-seconds", required_argument, NULL, 'k'},
        {"output", required_argument, NULL, 'o'},
        {"print", no_argument, NULL, 'c'},
        {"threads", no_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    campaign wanted = {.programs = UINT64_MAX, .seconds = -1, .shrink_seconds = 30};
    if (getrandom(&wanted.seed, sizeof wanted.seed, 0) < 0) {
        err(EXIT_TROUBLE, "cannot choose a seed");
    }
    wanted.seed %= 1000000000000;
    for (int option = 0; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'n') {
            wanted.seed = parse_count("seed", optarg, 0);
        } else if (option == 's') {
            wanted.seconds = parse_seconds("seconds", optarg);
        } else if (option == 'p') {
            wanted.programs = parse_count("programs", optarg, 1);
        } else if (option == 'k') {
            wanted.shrink_seconds = parse_seconds("shrink-seconds", optarg);
        } else if (option == 'o') {
            wanted.output = optarg;
        } else if (option == 'c') {
            wanted.prints_program = true;
        } else if (option == 'm') {
            wanted.has_threads = true;
        } else {
            finish_with(option);
        }
    }
    if (optind < argc) {
        errx(EXIT_TROUBLE, "unexpected '%s'; to test a program, use: neap-stress run -- PROGRAM",
             argv[optind]);
    }
    if (wanted.seconds < 0) {
        wanted.seconds = wanted.programs == UINT64_MAX ? 10 : INFINITY;
    }
    check_environment();
    return campaign_run(&wanted);
}

static exit_status run(int argc, char **argv) {
    static const struct option known[] = {
        {"timeout", required_argument, NULL, 't'},
        {"seed", required_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    examination wanted = {.seed = 1};
    optind = 2;
    for (int option = 0; (option = getopt_long(argc, argv, "+h", known, NULL)) != -1;) {
        if (option == 't') {
            wanted.timeout = parse_seconds("timeout", optarg);
        } else if (option == 'n') {
            wanted.seed = parse_count("seed", optarg, 1);
        } else {
            finish_with(option);
        }
    }
    if (optind == argc) {
        errx(EXIT_TROUBLE, "no program to run; use: neap-stress run -- PROGRAM [ARGUMENT]...");
    }
    wanted.command = argv + optind;
    check_environment();
    return diagnose(&wanted);
}

int main(int argc, char **argv) {
    return argc > 1 && strcmp(argv[1], "run") == 0 ? run(argc, argv) : generate(argc, argv);
}
