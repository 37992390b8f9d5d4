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

// ---- What a policy defines ----

extern const policy_description_t policy_description;

// Comes first. `cugate_reject`, or a setting that cannot be read, rejects the settings.
void policy_configure(const cugate_setup_t *setup);

void policy_job_joined(const cugate_job_t *job);
void policy_job_changed(const cugate_job_t *job);
void policy_job_left(cugate_job_id_t job);
void policy_client_joined(const cugate_client_t *client);
void policy_client_left(cugate_job_id_t job, cugate_client_id_t client);
void policy_queue_opened(const cugate_queue_t *queue);
void policy_queue_closed(cugate_job_id_t job, cugate_queue_id_t queue);

void policy_job_busy(cugate_job_id_t job);
void policy_job_idle(cugate_job_id_t job);
void policy_queue_busy(cugate_job_id_t job, cugate_queue_id_t queue);
void policy_queue_idle(cugate_job_id_t job, cugate_queue_id_t queue);
void policy_queue_waits(cugate_job_id_t job, cugate_queue_id_t queue, cugate_queue_id_t other);
void policy_synchronized(cugate_job_id_t job, cugate_client_id_t client, uint32_t thread);

// A launch on a queue in CUGATE_MODE_ASK. Left out, it runs.
cugate_verdict_t policy_launch(const cugate_launch_t *launch);
void policy_launch_started(const cugate_launch_t *launch);
void policy_completed(const cugate_work_t *work);

void policy_timer(uint32_t token);
void policy_hint(cugate_job_id_t job, const char *key, const char *value);

// Returns the state for a successor, which is copied, and sets its size.
const void *policy_save(size_t *size);
void policy_restore(uint32_t version, const void *saved, size_t size);

void policy_memory_changed(cugate_job_id_t job, uint64_t bytes);
// False fails the allocation. Left out, it is allowed.
bool policy_allow_allocation(cugate_job_id_t job, uint64_t bytes);

// ---- What a policy may do ----

cugate_nanos_t cugate_now(void);
void cugate_set_job_mode(cugate_job_id_t job, cugate_mode_t mode);
// CUGATE_MODE_NONE returns the queue to its job's mode.
void cugate_set_queue_mode(cugate_queue_id_t queue, cugate_mode_t mode);
#define CUGATE_MODE_NONE UINT8_MAX
void cugate_release(cugate_launch_id_t launch);
void cugate_set_timer(uint32_t token, cugate_nanos_t delay);
void cugate_cancel_timer(uint32_t token);
// Lasts until the next call of this function.
const char *cugate_launch_name(void);
CUGATE_PRINTF void cugate_log(const char *format, ...);
void cugate_set_metric(const char *name, double value);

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

#endif
