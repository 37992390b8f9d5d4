// Write a cugate scheduling policy in C: define `policy_description` and the hooks that you need.
// A hook left out does nothing. wit/scheduler.wit has the units of every field and the order of the hooks.
//
// What a hook is given lasts until it returns. `printf` and a failed `assert` write to the policy log.
#ifndef CUGATE_SDK_H
#define CUGATE_SDK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bindings/cugate.h"

#ifdef __cplusplus
extern "C" {
#endif

#define CUGATE_MICROSECOND UINT64_C(1000)
#define CUGATE_MILLISECOND UINT64_C(1000000)
#define CUGATE_SECOND UINT64_C(1000000000)

#define CUGATE_MAX_SETTINGS 32
#define CUGATE_PRINTF __attribute__((format(printf, 1, 2)))

typedef struct {
    // Saved state passes only between policies of the same name.
    const char *name;
    const char *about;
    // What `--set` may name. `fallback` is the value when the user gives none.
    struct {
        const char *key, *fallback, *about;
    } settings[CUGATE_MAX_SETTINGS];
    // Handed to a successor's `policy_restore`.
    uint32_t state_version;
} policy_description_t;

// A request's `deadline.val` holds only if `deadline.is_some`.
typedef exports_cugate_request_hooks_request_t cugate_request_t;
typedef exports_cugate_request_hooks_request_id_t cugate_request_id_t;
// Pending work: `launches`, and their estimated `time`.
typedef cugate_pending_backlog_t cugate_backlog_t;

// ---- What a policy defines ----

extern const policy_description_t policy_description;

// Comes first. `cugate_reject`, or a setting that cannot be read, rejects the settings.
void policy_configure(const cugate_setup_t *setup);

// Each line below declares `policy_NAME`, for the hook NAME of a WIT interface. So the first is
//
//     void policy_job_joined(const cugate_job_t *job);
//
// A question also has the type of its answer, and the answer of a policy that leaves it out.
#ifndef CUGATE_HOOK
#define CUGATE_HOOK(interface, name, ...) void policy_##name(__VA_ARGS__)
#define CUGATE_QUESTION(type, fallback, interface, name, ...) type policy_##name(__VA_ARGS__)
#endif

CUGATE_HOOK(hooks, job_joined, const cugate_job_t *job);
CUGATE_HOOK(hooks, job_changed, const cugate_job_t *job);
CUGATE_HOOK(hooks, job_left, cugate_job_id_t job);
CUGATE_HOOK(hooks, client_joined, const cugate_client_t *client);
CUGATE_HOOK(hooks, client_left, cugate_job_id_t job, cugate_client_id_t client);
CUGATE_HOOK(hooks, queue_opened, const cugate_queue_t *queue);
CUGATE_HOOK(hooks, queue_closed, cugate_job_id_t job, cugate_queue_id_t queue);

CUGATE_HOOK(hooks, job_busy, cugate_job_id_t job);
CUGATE_HOOK(hooks, job_idle, cugate_job_id_t job);
CUGATE_HOOK(hooks, queue_busy, cugate_job_id_t job, cugate_queue_id_t queue);
CUGATE_HOOK(hooks, queue_idle, cugate_job_id_t job, cugate_queue_id_t queue);
CUGATE_HOOK(hooks, queue_waits, cugate_job_id_t job, cugate_queue_id_t queue, cugate_queue_id_t other);
CUGATE_HOOK(hooks, synchronized, cugate_job_id_t job, cugate_client_id_t client, uint32_t thread);

// A launch on a queue in CUGATE_MODE_ASK.
CUGATE_QUESTION(cugate_verdict_t, CUGATE_VERDICT_RUN, hooks, launch, const cugate_launch_t *launch);
CUGATE_HOOK(hooks, launch_started, const cugate_launch_t *launch);
CUGATE_HOOK(hooks, completed, const cugate_work_t *work);

CUGATE_HOOK(hooks, timer, uint32_t token);
CUGATE_HOOK(hooks, hint, cugate_job_id_t job, const char *key, const char *value);

CUGATE_HOOK(memory, memory_changed, cugate_job_id_t job, uint64_t bytes);
// False fails the allocation.
CUGATE_QUESTION(bool, true, memory, allow_allocation, cugate_job_id_t job, uint64_t bytes);

CUGATE_HOOK(residency_hooks, card_changed, uint64_t free);
// A swappable job's memory: what could leave the card, what has left it, and what cannot.
CUGATE_HOOK(residency_hooks, residency_changed, cugate_job_id_t job, uint64_t on_card, uint64_t off_card,
            uint64_t fixed);
// The job waits until this much is free, or with zero no longer waits. Comes after `cugate_residency_manage`.
CUGATE_HOOK(residency_hooks, room_wanted, cugate_job_id_t job, uint64_t bytes);
CUGATE_HOOK(residency_hooks, move_began, cugate_job_id_t job, bool out);
CUGATE_HOOK(residency_hooks, move_ended, cugate_job_id_t job, bool done, cugate_nanos_t took);

// A job can have several requests at once. Each ends, at the latest before its client or job leaves.
CUGATE_HOOK(request_hooks, request_began, const cugate_request_t *request);
CUGATE_HOOK(request_hooks, request_ended, cugate_job_id_t job, cugate_request_id_t request);
// Comes before the `completed` and `queue_idle` of the same report.
CUGATE_HOOK(pending_hooks, pending_changed, cugate_job_id_t job, cugate_queue_id_t queue,
            const cugate_backlog_t *backlog);
// `cugate_other_gpus` has a new answer for the job.
CUGATE_HOOK(gpu_hooks, gpus_changed, cugate_job_id_t job);

#undef CUGATE_HOOK
#undef CUGATE_QUESTION

// Returns the state for a successor, which is copied, and sets its size.
const void *policy_save(size_t *size);
void policy_restore(uint32_t version, const void *saved, size_t size);

// ---- What a policy may do ----

static inline cugate_nanos_t cugate_now(void) { return cugate_host_now(); }
static inline void cugate_set_job_mode(cugate_job_id_t job, cugate_mode_t mode) { cugate_host_set_job_mode(job, mode); }

// CUGATE_MODE_NONE returns the queue to its job's mode.
#define CUGATE_MODE_NONE UINT8_MAX
static inline void cugate_set_queue_mode(cugate_queue_id_t queue, cugate_mode_t mode) {
    cugate_host_set_queue_mode(queue, mode == CUGATE_MODE_NONE ? NULL : &mode);
}

static inline void cugate_release(cugate_launch_id_t launch) { cugate_host_release(launch); }
static inline void cugate_set_timer(uint32_t token, cugate_nanos_t delay) { cugate_host_set_timer(token, delay); }
static inline void cugate_cancel_timer(uint32_t token) { cugate_host_cancel_timer(token); }

static inline void cugate_set_metric(const char *name, double value) {
    cugate_string_t text;
    cugate_string_set(&text, name);
    cugate_host_set_metric(&text, value);
}

// From now on a job that lacks room waits for this policy. Call it in `policy_configure`.
void cugate_residency_manage(void);
// Moves a swappable job's memory to the host; moves it back, if all of it fits; ends a job's wait for room.
void cugate_residency_evict(cugate_job_id_t job);
void cugate_residency_restore(cugate_job_id_t job);
void cugate_residency_refuse(cugate_job_id_t job);

CUGATE_PRINTF void cugate_log(const char *format, ...);

// ---- What a policy may ask ----

// Whether all clients are under MPS. It changes only as one joins or leaves.
static inline bool cugate_under_mps(void) { return cugate_sharing_under_mps(); }

// Work that was launched and has not finished, in every mode.
cugate_backlog_t cugate_queue_pending(cugate_queue_id_t queue);
cugate_backlog_t cugate_job_pending(cugate_job_id_t job);

// What each of these returns lasts until the next call of the same function.
const char *cugate_launch_name(void);
// The tenant that the operator gave the job, or "".
const char *cugate_tenant(cugate_job_id_t job);
// The UUID of this GPU, and those of the others on which the job has a client: `len` of them, sorted, at `ptr`.
const char *cugate_gpu(void);
cugate_list_string_t cugate_other_gpus(cugate_job_id_t job);

// ---- Text, labels and settings ----

// A string from the scheduler, such as `job->name`, with a NUL at its end.
static inline const char *cugate_text(cugate_string_t string) { return (const char *)string.ptr; }

// The value from `--label KEY=VALUE`, or NULL.
const char *cugate_label(const cugate_job_t *job, const char *key);

// For `policy_configure`: the user sees the first reason, and the previous policy stays.
CUGATE_PRINTF void cugate_reject(const char *format, ...);

// Each of these reads a setting, or rejects it and returns an empty value.
const char *cugate_setting(const cugate_setup_t *setup, const char *key);
cugate_nanos_t cugate_duration(const cugate_setup_t *setup, const char *key); // `20ms`
double cugate_fraction(const cugate_setup_t *setup, const char *key);         // `25%`, from 0 to 1
uint64_t cugate_count(const cugate_setup_t *setup, const char *key);          // `4`
bool cugate_switch(const cugate_setup_t *setup, const char *key);             // `on` or `off`

// The same for labels and hints. Each returns false, and leaves `value` alone, if the text is no such value.
bool cugate_parse_duration(const char *text, cugate_nanos_t *value);
bool cugate_parse_fraction(const char *text, double *value);
bool cugate_parse_count(const char *text, uint64_t *value);
bool cugate_parse_switch(const char *text, bool *value);

#ifdef __cplusplus
}
#endif

#endif
