// A fake host, for testing a policy natively and in virtual time.
//
// A test plays the applications. Each call below tells the policy what the real host would, in the same order, and
// applies its actions. There is no watchdog and no limit on the policy; `cugate simulate` has those.
// An id that is not there ends the test.
//
// Link the policy with the .c files of this folder and those of the SDK, less exports.c. runner.c is needed only for
// TEST and CHECK.
#ifndef CUGATE_FAKE_HOST_H
#define CUGATE_FAKE_HOST_H

#include "../cugate_sdk.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Tests ----

// `TEST(name) { ... }` runs in a process of its own, so a policy's static variables start afresh.
#define TEST(name)                                                                               \
    static void test_##name(void);                                                               \
    __attribute__((constructor)) static void add_##name(void) { fake_test(#name, test_##name); } \
    static void test_##name(void)

#define CHECK(condition) fake_check(!!(condition), #condition, __FILE__, __LINE__)
// For integers, modes and ids. A failure shows both values.
#define CHECK_EQUAL(found, expected) \
    fake_check_equal((long long)(found), (long long)(expected), #found, #expected, __FILE__, __LINE__)

void fake_test(const char *name, void (*test)(void));
void fake_check(bool holds, const char *condition, const char *file, int line);
void fake_check_equal(long long found, long long expected, const char *left, const char *right, const char *file,
                      int line);

// ---- What happens. A field left out has its default ----

typedef struct {
    const char *key, *value;
} fake_pair_t;

typedef struct {
    // Any other has its fallback.
    fake_pair_t settings[CUGATE_MAX_SETTINGS];
    cugate_nanos_t max_hold; // 5 s
    const char *gpu;         // GPU-0
    bool embedded, mps;
} fake_setup_t;

// Comes first, and configures the policy on an H100 at time zero. Returns NULL, or why the settings were rejected.
const char *fake_start(fake_setup_t setup);

typedef struct {
    const char *name, *tenant;
    int32_t priority;
    uint32_t weight; // 100
    uint32_t user;
    fake_pair_t labels[16];
} fake_job_t;

// A job joins, with one client and one idle queue.
cugate_job_id_t fake_join(fake_job_t job);
void fake_change(cugate_job_id_t job, fake_job_t to);
// Its queues close, its requests end, and it leaves.
void fake_leave(cugate_job_id_t job);
// A NULL ends the list.
void fake_set_other_gpus(cugate_job_id_t job, const char *const *gpus);

// The job's first queue.
cugate_queue_id_t fake_queue(cugate_job_id_t job);
cugate_queue_id_t fake_open_queue(cugate_job_id_t job, int32_t cuda_priority);
void fake_close_queue(cugate_queue_id_t queue);

// The job's first queue has work; the work of all its queues has finished; the same for one queue.
void fake_busy(cugate_job_id_t job);
void fake_idle(cugate_job_id_t job);
void fake_queue_busy(cugate_queue_id_t queue);
void fake_queue_idle(cugate_queue_id_t queue);

// Each of these three makes the queue busy. `launch` needs no ids, and is pending whether it runs or is held.
cugate_launch_id_t fake_launch(cugate_queue_id_t queue, const char *name, cugate_launch_t launch);
void fake_set_pending(cugate_queue_id_t queue, uint32_t launches, cugate_nanos_t time);
// The queue's oldest launches have finished, and are pending no longer. The clock does not move.
void fake_complete(cugate_queue_id_t queue, uint32_t launches, cugate_nanos_t gpu_time);

typedef struct {
    const char *name;
    // It arrived `waited` ago, and is due `deadline` after its arrival, or with zero never.
    cugate_nanos_t waited, deadline;
} fake_request_t;

// Requests reach the policy as hints too, and `request` and `deadline` hints as requests.
cugate_request_id_t fake_begin(cugate_job_id_t job, fake_request_t request);
void fake_end(cugate_request_id_t request);
void fake_hint(cugate_job_id_t job, const char *key, const char *value);

// Time passes, and timers fall due.
void fake_advance(cugate_nanos_t time);
// The same, while the busy queues that may run share the GPU equally. Each reports a launch every millisecond and at
// every timer, and none runs out of work.
void fake_run(cugate_nanos_t time);

// Call any other hook yourself, such as `policy_room_wanted`, and then this, which applies its releases.
void fake_settle(void);

// ---- What the policy has done. `cugate_now` and the like answer too ----

cugate_mode_t fake_mode(cugate_job_id_t job);
// Its own mode, or else its job's.
cugate_mode_t fake_queue_mode(cugate_queue_id_t queue);
bool fake_is_held(cugate_launch_id_t launch);
cugate_nanos_t fake_gpu_time(cugate_job_id_t job);
// The longest that the job has had work of which none could run.
cugate_nanos_t fake_longest_wait(cugate_job_id_t job);
// How many are set.
size_t fake_timers(void);
// The lines from `cugate_log`, each with a newline. `printf` goes to the terminal.
const char *fake_log(void);
// NaN if it was never set.
double fake_metric(const char *name);
// The actions of `residency` so far, a line each, as in "manage\nevict 1\n".
const char *fake_moves(void);
// How many named an id that is not there, or gave a metric that the real host would drop.
size_t fake_ignored_actions(void);

#ifdef __cplusplus
}
#endif

#endif
