// The fake host tells a policy what the real one would, in the same order. Times in the log are in microseconds.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sdk/testing/fake_host.h"

#define MS CUGATE_MILLISECOND

static cugate_job_id_t job;
static cugate_queue_id_t queue;
static size_t taken;

static void forget(void) { taken = strlen(fake_log()); }

// Whether these are the lines that the policy has logged since the last look.
static bool heard(const char *expected) {
    const char *found = fake_log() + taken;
    forget();
    if (strcmp(found, expected) != 0) printf("the policy heard:\n%s", found);
    return strcmp(found, expected) == 0;
}

static void start(void) {
    CHECK(!fake_start((fake_setup_t){.gpu = "GPU-7", .mps = true}));
    job = fake_join((fake_job_t){.name = "serve", .tenant = "research/vision"});
    queue = fake_queue(job);
    CHECK(heard("job_joined serve\nclient_joined\nqueue_opened 0\n"));
}

TEST(a_setting_has_its_fallback_or_what_the_test_gives) {
    fake_start((fake_setup_t){0});
    CHECK_EQUAL(fake_metric("turn"), 1000);
    fake_start((fake_setup_t){.settings = {{"turn", "2ms"}}});
    CHECK_EQUAL(fake_metric("turn"), 2000);
    CHECK(strstr(fake_start((fake_setup_t){.settings = {{"turn", "2"}}}), "turn: `2` is not a duration"));
    CHECK(strstr(fake_start((fake_setup_t){.settings = {{"slice", "2ms"}}}), "`slice` is missing"));
}

TEST(a_job_leaves_in_reverse_and_its_requests_end_first) {
    start();
    fake_busy(job);
    fake_begin(job, (fake_request_t){0});
    CHECK(heard("queue_busy\njob_busy\nhint begin\nrequest_began 0 to 0\n"));
    fake_leave(job);
    CHECK(heard("queue_idle\njob_idle\nqueue_closed\nhint end\nrequest_ended\nclient_left\njob_left\n"));
}

TEST(a_job_is_busy_while_any_queue_is) {
    start();
    cugate_queue_id_t other = fake_open_queue(job, -1);
    fake_busy(job);
    fake_queue_busy(other);
    fake_idle(job);
    CHECK(heard("queue_opened -1\nqueue_busy\njob_busy\nqueue_busy\nqueue_idle\nqueue_idle\njob_idle\n"));
}

TEST(requests_are_one_to_hints_with_the_earliest_deadline) {
    start();
    fake_advance(10 * MS);
    cugate_request_id_t late = fake_begin(job, (fake_request_t){.waited = 2 * MS, .deadline = 20 * MS});
    CHECK(heard("hint 18000us\nhint begin\nrequest_began 8000 to 28000\n"));
    fake_end(fake_begin(job, (fake_request_t){.deadline = 5 * MS}));
    CHECK(heard("hint 5000us\nrequest_began 10000 to 15000\nhint 18000us\nrequest_ended\n"));
    fake_end(late);
    CHECK(heard("hint end\nrequest_ended\n"));
}

TEST(bare_hints_are_one_request_at_a_time) {
    start();
    fake_hint(job, "deadline", "3ms");
    fake_hint(job, "request", "begin");
    fake_hint(job, "request", "begin");
    CHECK(heard("hint 3ms\nhint begin\nrequest_began 0 to 3000\nhint begin\nrequest_ended\nrequest_began 0 to 0\n"));
}

TEST(pending_work_adds_up_and_changes_before_it_completes) {
    start();
    fake_launch(queue, "", (cugate_launch_t){.estimate = 2 * MS});
    fake_launch(queue, "", (cugate_launch_t){0});
    fake_set_pending(fake_open_queue(job, 0), 3, MS);
    CHECK_EQUAL(cugate_job_pending(job).launches, 5);
    CHECK_EQUAL(cugate_job_pending(job).time, 3100000);
    forget();
    fake_complete(queue, 1, 2 * MS);
    CHECK(heard("pending 1 of 100\ncompleted 1 in 2000 through 0\n"));
    fake_idle(job);
    CHECK_EQUAL(cugate_queue_pending(queue).time, 0);
}

TEST(a_release_lets_earlier_launches_go_too) {
    start();
    cugate_set_job_mode(job, CUGATE_MODE_ASK);
    cugate_launch_id_t first = fake_launch(queue, "a", (cugate_launch_t){0});
    CHECK(heard("queue_busy\njob_busy\nlaunch a\npending 1 of 100\n"));
    cugate_launch_id_t second = fake_launch(queue, "b", (cugate_launch_t){0});
    cugate_launch_id_t third = fake_launch(queue, "c", (cugate_launch_t){0});
    forget();
    cugate_release(second);
    fake_settle();
    CHECK(!fake_is_held(first) && !fake_is_held(second) && fake_is_held(third));
    fake_complete(queue, 2, 200 * CUGATE_MICROSECOND);
    CHECK(heard("launch_started a\npending 1 of 100\ncompleted 2 in 200 through 2\n"));
}

TEST(a_closed_queue_waits_and_a_queues_mode_overrides_its_jobs) {
    start();
    cugate_set_job_mode(job, CUGATE_MODE_CLOSED);
    cugate_launch_id_t launch = fake_launch(queue, "", (cugate_launch_t){0});
    fake_run(7 * MS);
    CHECK(fake_is_held(launch));
    cugate_set_queue_mode(queue, CUGATE_MODE_OPEN);
    fake_settle();
    fake_run(3 * MS);
    CHECK_EQUAL(fake_longest_wait(job), 7 * MS);
    CHECK_EQUAL(fake_gpu_time(job), 3 * MS);
    cugate_set_queue_mode(queue, CUGATE_MODE_NONE);
    CHECK_EQUAL(fake_queue_mode(queue), CUGATE_MODE_CLOSED);
}

TEST(timers_replace_each_other_and_come_in_order) {
    start();
    cugate_nanos_t delays[] = {MS, 2 * MS, 0, MS, 9 * MS};
    for (uint32_t token = 0; token < 5; token++) cugate_set_timer(token, delays[token]);
    cugate_set_timer(0, 3 * MS);
    cugate_cancel_timer(3);
    fake_advance(3 * MS);
    CHECK(heard("timer 2 at 1\ntimer 1 at 2000\ntimer 0 at 3000\n"));
    CHECK_EQUAL(fake_timers(), 1);
}

TEST(tenants_labels_and_gpus) {
    start();
    CHECK(strcmp(cugate_tenant(job), "research/vision") == 0 && strcmp(cugate_gpu(), "GPU-7") == 0);
    CHECK(cugate_under_mps());
    fake_change(job, (fake_job_t){.tenant = "ads", .weight = 5, .labels = {{"kind", "batch"}}});
    fake_set_other_gpus(job, (const char *[]){"GPU-2", "GPU-1", NULL});
    CHECK(heard("job_changed 5 batch\ngpus_changed\n"));
    cugate_list_string_t others = cugate_other_gpus(job);
    CHECK(others.len == 2 && strcmp(cugate_text(others.ptr[0]), "GPU-1") == 0);
    CHECK(strcmp(cugate_tenant(job), "ads") == 0);
    fake_leave(job);
    CHECK(!*cugate_tenant(job) && cugate_other_gpus(job).len == 0 && !cugate_under_mps());
}

TEST(it_keeps_metrics_and_moves_and_counts_what_is_ignored) {
    start();
    cugate_set_metric("depth", 3);
    cugate_residency_manage();
    cugate_residency_evict(job);
    cugate_set_metric("depth", NAN);
    cugate_set_job_mode(queue, CUGATE_MODE_CLOSED);
    CHECK_EQUAL(fake_metric("depth"), 3);
    CHECK(isnan(fake_metric("other")) && strcmp(fake_moves(), "manage\nevict 1\n") == 0);
    CHECK_EQUAL(fake_ignored_actions(), 2);
}
