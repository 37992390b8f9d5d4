// Run these with `make test`. sdk/testing/fake_host.h has all that a test can do and see.
#include <string.h>

#include "../sdk/testing/fake_host.h"

static cugate_job_id_t busy_job(const char *name) {
    cugate_job_id_t job = fake_join((fake_job_t){.name = name});
    fake_busy(job);
    return job;
}

TEST(a_job_that_wakes_goes_first) {
    fake_start((fake_setup_t){0});
    cugate_job_id_t train = busy_job("train"), serve = busy_job("serve");
    CHECK_EQUAL(fake_mode(serve), CUGATE_MODE_GATED);
    CHECK_EQUAL(fake_mode(train), CUGATE_MODE_CLOSED);
    fake_idle(serve);
    CHECK_EQUAL(fake_mode(train), CUGATE_MODE_GATED);
}

TEST(busy_jobs_take_turns_of_one_slice) {
    fake_start((fake_setup_t){.settings = {{"slice", "4ms"}}});
    cugate_job_id_t first = busy_job("first"), second = busy_job("second");
    fake_run(80 * CUGATE_MILLISECOND);
    CHECK_EQUAL(fake_gpu_time(first), 40 * CUGATE_MILLISECOND);
    CHECK_EQUAL(fake_gpu_time(second), 40 * CUGATE_MILLISECOND);
    CHECK_EQUAL(fake_longest_wait(first), 4 * CUGATE_MILLISECOND);
}

TEST(a_slice_needs_a_unit) {
    const char *rejection = fake_start((fake_setup_t){.settings = {{"slice", "4"}}});
    CHECK(rejection && strstr(rejection, "not a duration"));
}
