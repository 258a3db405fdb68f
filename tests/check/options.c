/* Options as text: what people type, and what they mistype. */
#include "gc/runtime/options.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <neap/neap.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void clear_environment(void) {
    unsetenv("NEAP_OPTIONS");
}

TestSuite(options, .init = clear_environment, .timeout = 30);

static size_t limit_under(const char *text) {
    neap_error error;
    neap_heap *const heap =
        neap_heap_create(&(neap_options){.limit = 3 * MIB, .text = text}, &error);
    cr_assert_not_null(heap, "%s: %s", text, error.message);
    const size_t limit = neap_heap_stats(neap_heap_mutator(heap)).limit;
    neap_heap_destroy(heap);
    return limit;
}

Test(options, every_spelling_of_a_size_means_the_same) {
    static const char *const spellings[] = {
        "limit=64M",
        "LIMIT=64m",
        "limit=67108864",
        "limit=65536K",
        " limit = 64 MiB ",
        "limit=64MB\r\n",
        "\xef\xbb\xbflimit=64M",
        "Young-Budget=1m;limit=64M",
        "growth=50:limit=64M",
        "limit=1G,,limit=64M,",
        "verify limit=64 M verify=off",
        "check limit=64M check=no",
        "limit=64Mi",
        "limit=0.0625G",
        "limit=.0625 gib",
        "limit='64M'",
        "--limit=\"64 M\"",
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        cr_expect_eq(limit_under(spellings[i]), 64 * MIB, "%s", spellings[i]);
    }
    cr_expect_eq(limit_under(" , "), 3 * MIB);
}

static neap_options options;
static struct settings settings;

static void resolve(const char *text) {
    neap_error error = {NEAP_OK, ""};
    options = (neap_options){.text = text, .pause_microseconds = 7};
    cr_assert_eq(options_resolve(&options, &settings, &error), NEAP_OK, "%s", error.message);
}

Test(options, quantities_have_the_units_of_their_kind) {
    resolve("limit=1.5G young_budget=512Ki quarantine=1.25MB sample=0.1k pause=1ms growth=50%");
    cr_expect_eq(options.limit, 1536 * MIB);
    cr_expect_eq(options.young_budget, MIB / 2);
    cr_expect_eq(settings.quarantine, 5 * MIB / 4);
    cr_expect_eq(settings.sample, 103);
    cr_expect_eq(options.pause_microseconds, 1000);
    cr_expect_eq(options.growth_percent, 50);
    static const struct {
        const char *text;
        uint32_t microseconds;
    } pauses[] = {{"pause=250", 250},  {"pause=250 us", 250},   {"pause=250\xc2\xb5s", 250},
                  {"pause=.5MS", 500}, {"pause=1.1s", 1100000}, {"pause=10ns", 1},
                  {"pause=off", 0},    {"pause=unlimited", 0}};
    for (size_t i = 0; i < sizeof pauses / sizeof *pauses; i++) {
        resolve(pauses[i].text);
        cr_expect_eq(options.pause_microseconds, pauses[i].microseconds, "%s", pauses[i].text);
    }
}

Test(options, unlimited_lifts_a_bound) {
    resolve("limit=unlimited,max_frames=Unlimited,check,effort=unlimited");
    cr_expect_eq(options.limit, NEAP_NO_LIMIT);
    cr_expect_eq(options.max_frames, 8000000);
    cr_expect_eq(settings.effort, 0);
    cr_expect_gt(limit_under("limit=unlimited,address_space=unlimited,growth=unlimited,"
                             "young_budget=unlimited,max_stack_words=unlimited"),
                 1024 * MIB);
}

Test(options, the_step_can_only_go_from_three_to_two) {
    static const char *const texts[] = {"step=1", "step=2", "step=3"};
    for (neap_step written = NEAP_STEP_STABLE; written <= NEAP_STEP_FRAMES; written++) {
        for (neap_step asked = NEAP_STEP_STABLE; asked <= NEAP_STEP_FRAMES; asked++) {
            neap_heap *const heap =
                neap_heap_create(&(neap_options){.step = written, .text = texts[asked - 1]}, NULL);
            cr_expect_eq(heap != NULL, asked == written ||
                                           (asked == NEAP_STEP_YOUNG && written > NEAP_STEP_YOUNG));
            cr_expect(heap == NULL || neap_heap_step(heap) == asked);
            neap_heap_destroy(heap);
        }
    }
}

Test(options, the_members_have_the_same_bounds) {
    static const struct {
        neap_options options;
        const char *message;
    } cases[] = {
        {{.step = 4}, "neap_options: option 'step' must be at most 3"},
        {{.max_frames = 8000001}, "neap_options: option 'max_frames' must be at most 8000000"},
        {{.max_mutators = 4097}, "neap_options: option 'max_mutators' must be at most 4096"},
        {{.markers = 33}, "neap_options: option 'markers' must be at most 32"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        neap_error error;
        cr_expect_null(neap_heap_create(&cases[i].options, &error));
        cr_expect_str_eq(error.message, cases[i].message);
    }
}

Test(options, a_path_is_the_one_that_was_meant) {
    static const char *const paths[][2] = {
        {"log;report=a.json", "a.json"},
        {"report=a.json;log", "a.json"},
        {"report=a.json:log:", "a.json"},
        {"report=12:30.json:log=1", "12:30.json"},
        {"report='it''s \"a=b\"' log", "it's \"a=b\""},
        {"report='off',log", "off"},
        {"report=~/a~b,log", "/home/user/a~b"},
        {"report=\"~/a b\",log", "/home/user/a b"},
        {"report=-,log", "/dev/stdout"},
        {"report=_,log", "_"},
        {"report=stderr,log", "/dev/stderr"},
    };
    setenv("HOME", "/home/user", 1);
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        char name[PATH_MAX];
        resolve(paths[i][0]);
        cr_assert(option_path(settings.report, name));
        cr_expect_str_eq(name, paths[i][1]);
        cr_expect_eq(settings.log, 1, "%s", paths[i][0]);
    }
    resolve("report=a,report=off,timeline=a,timeline=0");
    cr_expect_null(settings.report.start);
    cr_expect_null(settings.profiles[NEAP_REPORT_TIMELINE].start);

    neap_error error;
    unsetenv("HOME");
    cr_expect_null(neap_heap_create(&(neap_options){.text = "live=~/a"}, &error));
    cr_expect_not_null(strstr(error.message, "needs HOME"), "%s", error.message);
}

Test(options, log_writes_the_faults_that_the_checker_has_not, .init = cr_redirect_stderr) {
    resolve("log");
    options.hooks.log(NULL, NEAP_LOG_FAULT, "fault stale-use: written already");
    options.hooks.log(NULL, NEAP_LOG_FAULT, "no stack map");
    fclose(stderr);
    cr_expect_stderr_eq_str("neap: no stack map\n");
}

Test(options, the_variable_overrides_the_program) {
    setenv("NEAP_OPTIONS", "limit=8M", 1);
    cr_expect_eq(limit_under("limit=64M"), 8 * MIB);
}

Test(options, a_mistake_is_refused_by_name) {
    static const char *const mistakes[][2] = {
        {"verfiy", "unknown option 'verfiy' (did you mean 'verify'?)"},
        {"zeal,xyz=1", "unknown option 'xyz'"},
        {"=3", "unknown option '='"},
        {"limit", "option 'limit' needs a value"},
        {"limit=", "option 'limit' needs a size"},
        {"limit=-1", "not '-1'"},
        {"limit=1.5", "not '1.5'"},
        {"limit=.G", "not '.G'"},
        {"limit=1,5G", "'5G' (a value follows =, and a number has no comma"},
        {"limit=off", "or 'unlimited', not 'off'"},
        {"limit=50%", "option 'limit' needs a size"},
        {"limit=16777216T", "option 'limit' must be at most"},
        {"pause=1M", "option 'pause' needs a time"},
        {"pause=5000s", "option 'pause' must be at most 4294967295us"},
        {"growth=1.5", "option 'growth' needs a percentage"},
        {"quarantine=65M", "option 'quarantine' must be at most 64M"},
        {"markers=unlimited", "option 'markers' needs a whole number"},
        {"max_mutators=2", "only its member of neap_options"},
        {"step=2", "not make a program of step 1 run at 2"},
        {"timeline=", "option 'timeline' needs a path"},
        {"timeline=''", "option 'timeline' needs a path"},
        {"timeline=on", "option 'timeline' needs a path"},
        {"timeline= log", "has no value before the next option"},
        {"timeline= limit=64M", "needs quotes around the whole of a path"},
        {"live=out/'a'", "needs quotes around the whole of a path"},
        {"live=\xe2\x80\x9cx\xe2\x80\x9d", "needs straight quotes"},
        {"frames=my file", "'file' (a path that holds a space"},
        {"frames=a:lgo", "unknown option 'lgo'"},
        {"frames='a'log", "has text after its closing quote"},
        {"frames=~root/a", "knows only ~/"},
        {"report='open", "option 'report' has no closing quote"},
        {"limit=64Q", "not '64Q'"},
        {"limit=99999999999T", "option 'limit' must be at most"},
        {"seed=99999999999999999999", "option 'seed' must be at most"},
        {"zeal=often", "needs a whole number or 'off', not 'often'"},
        {"verify=10K", "option 'verify' needs a whole number"},
        {"max_frames=8000001", "option 'max_frames' must be at most 8000000"},
        {"report=\"open", "option 'report' has no closing quote"},
        {"report=/dev/null/file", "cannot open '/dev/null/file': Not a directory"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        neap_error error;
        cr_expect_null(neap_heap_create(&(neap_options){.text = mistakes[i][0]}, &error));
        cr_expect_eq(error.status, NEAP_BAD_OPTION, "%s", mistakes[i][0]);
        cr_expect_not_null(strstr(error.message, mistakes[i][1]), "%s", error.message);
    }
    neap_error error;
    setenv("NEAP_OPTIONS", "quarentine", 1);
    cr_expect_null(neap_heap_create(NULL, &error));
    cr_expect_str_eq(error.message,
                     "NEAP_OPTIONS: unknown option 'quarentine' (did you mean 'quarantine'?)");
}

Test(options, a_quoted_path_may_hold_separators_and_quotes) {
    char folder[] = "/tmp/neap-options-XXXXXX";
    cr_assert_not_null(mkdtemp(folder));
    cr_assert_eq(chdir(folder), 0);
    limit_under("report=\"a, \"\"b\"\"\",balance");
    FILE *const report = fopen("a, \"b\"", "r");
    cr_assert_not_null(report);
    char start[sizeof "heap step=1"];
    cr_expect_str_eq(fgets(start, sizeof start, report), "heap step=1");
    fclose(report);
    unlink("a, \"b\"");
    rmdir(folder);
}

Test(options, log_writes_each_collection_to_standard_error, .init = cr_redirect_stderr) {
    neap_heap *const heap = neap_heap_create(&(neap_options){.text = "log"}, NULL);
    neap_collect(neap_heap_mutator(heap), NEAP_COLLECT_FULL);
    neap_heap_destroy(heap);
    fclose(stderr);
    char line[200] = "";
    cr_assert_not_null(fgets(line, sizeof line, cr_get_redirected_stderr()));
    cr_expect_not_null(strstr(line, "neap: full collection"), "%s", line);
}
