// Runs each TEST in a process of its own, or only those whose names contain the first argument.
#include "world.h"

#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const char *name;
    void (*run)(void);
} test_t;

static LIST(test_t) tests;

void fake_test(const char *name, void (*test)(void)) { *PUSH(tests) = (test_t){name, test}; }

void fake_check(bool holds, const char *condition, const char *file, int line) {
    if (!holds) fake_fail("%s:%d: expected %s", file, line, condition);
}

void fake_check_equal(long long found, long long expected, const char *left, const char *right, const char *file,
                      int line) {
    if (found != expected) fake_fail("%s:%d: %s is %lld; expected %s (%lld)", file, line, left, found, right, expected);
}

static bool passes(const test_t *test) {
    fflush(stdout);
    int status;
    pid_t child = fork();
    if (child == 0) {
        test->run();
        exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) fake_fail("cannot run %s: %m", test->name);
    if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

int main(int count, char **arguments) {
    size_t run = 0, passed = 0;
    EACH(test, tests) if (count < 2 || strstr(test->name, arguments[1])) {
        bool ok = passes(test);
        printf("%s  %s\n", ok ? "ok  " : "FAIL", test->name);
        run++;
        passed += ok;
    }
    if (run == 0) fake_fail("no test was run; write one with TEST(name), or give a part of one's name");
    printf("%zu of %zu tests passed\n", passed, run);
    return passed < run;
}
