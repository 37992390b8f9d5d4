// Run these with `make test`. sdk/testing/fake_host.h has all that a test can do and see.
#include "../sdk/cugate.hpp"
#include "../sdk/testing/fake_host.h"

using namespace cugate;

static JobId busy_job(const char *name) {
    JobId job = fake_join({.name = name});
    fake_busy(job);
    return job;
}

TEST(a_job_that_wakes_goes_first) {
    fake_start({});
    JobId train = busy_job("train"), serve = busy_job("serve");
    CHECK_EQUAL(fake_mode(serve), Mode::Gated);
    CHECK_EQUAL(fake_mode(train), Mode::Closed);
    fake_idle(serve);
    CHECK_EQUAL(fake_mode(train), Mode::Gated);
}

TEST(busy_jobs_take_turns_of_one_slice) {
    fake_start({.settings = {{"slice", "4ms"}}});
    JobId one = busy_job("one"), other = busy_job("other");
    fake_run(80 * millisecond);
    CHECK_EQUAL(fake_gpu_time(one), 40 * millisecond);
    CHECK_EQUAL(fake_gpu_time(other), 40 * millisecond);
    CHECK_EQUAL(fake_longest_wait(one), 4 * millisecond);
}

TEST(a_slice_needs_a_unit) {
    const char *rejection = fake_start({.settings = {{"slice", "4"}}});
    CHECK(rejection && std::string(rejection).find("not a duration") != std::string::npos);
}
