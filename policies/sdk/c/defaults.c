// The hooks that a policy leaves out.
#include "cugate_sdk.h"

#pragma clang diagnostic ignored "-Wunused-parameter"
#define DEFAULT __attribute__((weak))

DEFAULT void policy_configure(const cugate_setup_t *setup) {}
DEFAULT void policy_job_joined(const cugate_job_t *job) {}
DEFAULT void policy_job_changed(const cugate_job_t *job) {}
DEFAULT void policy_job_left(cugate_job_id_t job) {}
DEFAULT void policy_client_joined(const cugate_client_t *client) {}
DEFAULT void policy_client_left(cugate_job_id_t job, cugate_client_id_t client) {}
DEFAULT void policy_queue_opened(const cugate_queue_t *queue) {}
DEFAULT void policy_queue_closed(cugate_job_id_t job, cugate_queue_id_t queue) {}
DEFAULT void policy_job_busy(cugate_job_id_t job) {}
DEFAULT void policy_job_idle(cugate_job_id_t job) {}
DEFAULT void policy_queue_busy(cugate_job_id_t job, cugate_queue_id_t queue) {}
DEFAULT void policy_queue_idle(cugate_job_id_t job, cugate_queue_id_t queue) {}
DEFAULT void policy_queue_waits(cugate_job_id_t job, cugate_queue_id_t queue, cugate_queue_id_t other) {}
DEFAULT void policy_synchronized(cugate_job_id_t job, cugate_client_id_t client, uint32_t thread) {}
DEFAULT cugate_verdict_t policy_launch(const cugate_launch_t *launch) { return CUGATE_VERDICT_RUN; }
DEFAULT void policy_launch_started(const cugate_launch_t *launch) {}
DEFAULT void policy_completed(const cugate_work_t *work) {}
DEFAULT void policy_timer(uint32_t token) {}
DEFAULT void policy_hint(cugate_job_id_t job, const char *key, const char *value) {}
DEFAULT const void *policy_save(size_t *size) { return NULL; }
DEFAULT void policy_restore(uint32_t version, const void *saved, size_t size) {}
DEFAULT void policy_memory_changed(cugate_job_id_t job, uint64_t bytes) {}
DEFAULT bool policy_allow_allocation(cugate_job_id_t job, uint64_t bytes) { return true; }
