#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

int seed_count(int quick)
{
    const char *factor = getenv("WEIR_SEED_FACTOR");
    return factor ? quick * (int)strtol(factor, NULL, 10) : quick;
}

void assert_slice_at(struct slice actual, struct slice expected, const char *file, int line)
{
    if (!slice_equal(actual, expected)) {
        ck_abort_msg("%s:%d: got \"%.*s\", expected \"%.*s\"", file, line, SLICE_UP_TO(actual, 400),
                     SLICE_UP_TO(expected, 400));
    }
}

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 120);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
