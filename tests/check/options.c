/* Options as text: what people type, and what they mistype. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <neap/neap.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MIB = 1 << 20
};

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
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        cr_expect_eq(limit_under(spellings[i]), 64 * MIB, "%s", spellings[i]);
    }
    cr_expect_eq(limit_under(" , "), 3 * MIB);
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
        {"limit=1.5G", "not '1.5G'"},
        {"limit=64Q", "not '64Q'"},
        {"limit=99999999999T", "option 'limit' must be at most"},
        {"seed=99999999999999999999", "option 'seed' must be at most"},
        {"zeal=often", "needs a whole number, not 'often'"},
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
    cr_expect_file_contents_eq_str(report, "heap step=1\nend points=0 allocations=0 mappings=0\n");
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
