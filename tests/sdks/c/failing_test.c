// Each of these but the last must fail, with a message that ../run.sh looks for.
#include <stdlib.h>

#include "sdk/testing/fake_host.h"

TEST(unequal) { CHECK_EQUAL(1 + 1, 3); }
TEST(untrue) { CHECK(1 > 2); }
TEST(crashing) { abort(); }
TEST(unstarted) { fake_join((fake_job_t){0}); }
TEST(unknown_job) { fake_busy(7); }
TEST(passing) { CHECK_EQUAL(fake_timers(), 0); }
