// Logs each hook that it hears, and holds every launch that it is asked about.
#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {.name = "listener", .settings = {{"turn", "1ms", ""}}};

static unsigned in_us(cugate_nanos_t time) { return (unsigned)(time / CUGATE_MICROSECOND); }

void policy_configure(const cugate_setup_t *setup) { cugate_set_metric("turn", in_us(cugate_duration(setup, "turn"))); }

void policy_job_joined(const cugate_job_t *job) { cugate_log("job_joined %s", cugate_text(job->name)); }
void policy_job_left(cugate_job_id_t job) { cugate_log("job_left"); }
void policy_client_joined(const cugate_client_t *client) { cugate_log("client_joined"); }
void policy_client_left(cugate_job_id_t job, cugate_client_id_t client) { cugate_log("client_left"); }
void policy_queue_opened(const cugate_queue_t *queue) { cugate_log("queue_opened %d", queue->cuda_priority); }
void policy_queue_closed(cugate_job_id_t job, cugate_queue_id_t queue) { cugate_log("queue_closed"); }
void policy_job_busy(cugate_job_id_t job) { cugate_log("job_busy"); }
void policy_job_idle(cugate_job_id_t job) { cugate_log("job_idle"); }
void policy_queue_busy(cugate_job_id_t job, cugate_queue_id_t queue) { cugate_log("queue_busy"); }
void policy_queue_idle(cugate_job_id_t job, cugate_queue_id_t queue) { cugate_log("queue_idle"); }
void policy_launch_started(const cugate_launch_t *launch) { cugate_log("launch_started %s", cugate_launch_name()); }
void policy_timer(uint32_t token) { cugate_log("timer %u at %u", token, in_us(cugate_now())); }
void policy_hint(cugate_job_id_t job, const char *key, const char *value) { cugate_log("hint %s", value); }
void policy_request_ended(cugate_job_id_t job, cugate_request_id_t request) { cugate_log("request_ended"); }
void policy_gpus_changed(cugate_job_id_t job) { cugate_log("gpus_changed"); }

void policy_job_changed(const cugate_job_t *job) {
    cugate_log("job_changed %u %s", job->weight, cugate_label(job, "kind"));
}

cugate_verdict_t policy_launch(const cugate_launch_t *launch) {
    cugate_log("launch %s", cugate_launch_name());
    return CUGATE_VERDICT_HOLD;
}

void policy_completed(const cugate_work_t *work) {
    cugate_log("completed %u in %u through %u", work->launches, in_us(work->gpu_time), (unsigned)work->through);
}

void policy_request_began(const cugate_request_t *request) {
    cugate_log("request_began %u to %u", in_us(request->arrival), in_us(request->deadline.val));
}

void policy_pending_changed(cugate_job_id_t job, cugate_queue_id_t queue, const cugate_backlog_t *backlog) {
    cugate_log("pending %u of %u", backlog->launches, in_us(backlog->time));
}
