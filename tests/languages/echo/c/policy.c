// Mixes every argument of every hook into one number, on which its decisions depend. So its twins in other languages
// decide as it does only if their SDKs pass on the same values.
#include <inttypes.h>
#include <string.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {.name = "echo", .state_version = 7};

static uint64_t sum, launches;

static void mix_all(const uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) sum = (sum * 31 + values[i] % 1000003) % 1000003;
}

#define MIX(...) mix_all((uint64_t[]){__VA_ARGS__}, sizeof(uint64_t[]){__VA_ARGS__} / sizeof(uint64_t))

static uint64_t hash(const char *text) {
    uint64_t value = 0;
    while (text && *text) value = (value * 31 + (unsigned char)*text++) % 1000003;
    return value;
}

void policy_configure(const cugate_setup_t *it) {
    const cugate_device_t *gpu = &it->device;
    MIX(hash(cugate_text(gpu->name)), gpu->multiprocessors, gpu->threads_per_multiprocessor,
        gpu->blocks_per_multiprocessor, gpu->registers_per_multiprocessor, gpu->shared_memory_per_multiprocessor,
        gpu->memory, it->placement, it->max_hold, hash(cugate_gpu()));
}

void policy_job_joined(const cugate_job_t *job) {
    policy_job_changed(job);
    cugate_set_job_mode(job->id, CUGATE_MODE_ASK);
}

void policy_job_changed(const cugate_job_t *it) {
    MIX(1, it->id, hash(cugate_text(it->name)), it->user, it->priority + 1000, it->weight,
        hash(cugate_label(it, "limit")), hash(cugate_tenant(it->id)));
}

void policy_job_left(uint32_t job) { MIX(2, job); }
void policy_client_joined(const cugate_client_t *it) { MIX(3, it->id, it->job, hash(cugate_text(it->name))); }
void policy_client_left(uint32_t job, uint32_t client) { MIX(4, job, client); }
void policy_queue_opened(const cugate_queue_t *it) {
    MIX(5, it->id, it->client, it->job, it->thread, it->cuda_priority + 1000);
}
void policy_queue_closed(uint32_t job, uint32_t queue) { MIX(6, job, queue); }
void policy_queue_busy(uint32_t job, uint32_t queue) { MIX(7, job, queue, cugate_now()); }
void policy_queue_idle(uint32_t job, uint32_t queue) {
    cugate_cancel_timer(queue);
    cugate_set_queue_mode(queue, sum % 4 ? CUGATE_MODE_NONE : CUGATE_MODE_GATED);
    cugate_set_metric("sum", sum);
}
void policy_queue_waits(uint32_t job, uint32_t queue, uint32_t other) { MIX(8, job, queue, other); }
void policy_synchronized(uint32_t job, uint32_t client, uint32_t thread) { MIX(9, job, client, thread); }
void policy_completed(const cugate_work_t *it) { MIX(it->job, it->queue, it->launches, it->gpu_time, it->through); }
void policy_hint(uint32_t job, const char *key, const char *value) { MIX(job, hash(key), hash(value)); }
void policy_memory_changed(uint32_t job, uint64_t bytes) { MIX(10, job, bytes); }
bool policy_allow_allocation(uint32_t job, uint64_t bytes) {
    MIX(11, job, bytes);
    return true;
}

void policy_request_began(const cugate_request_t *it) {
    MIX(12, it->id, it->job, it->client, it->thread, hash(cugate_text(it->name)), it->arrival,
        it->deadline.is_some ? it->deadline.val : 1);
}
void policy_request_ended(uint32_t job, uint64_t request) { MIX(13, job, request); }
void policy_pending_changed(uint32_t job, uint32_t queue, const cugate_backlog_t *it) {
    cugate_backlog_t of_queue = cugate_queue_pending(queue), of_job = cugate_job_pending(job);
    MIX(14, job, queue, it->launches, it->time, of_queue.launches, of_queue.time, of_job.launches, of_job.time);
}
void policy_gpus_changed(uint32_t job) {
    cugate_list_string_t others = cugate_other_gpus(job);
    for (size_t i = 0; i < others.len; i++) MIX(15, job, hash(cugate_text(others.ptr[i])));
}

void policy_launch_started(const cugate_launch_t *it) {
    MIX(it->id, it->job, it->queue, it->thread, it->kind, it->name_hash, it->grid.x, it->grid.y, it->grid.z,
        it->block.x, it->block.y, it->block.z, it->shared_memory, it->registers, it->bytes, it->estimate,
        hash(cugate_launch_name()));
}

// The newest held launch of each queue.
static uint64_t held[1024];

cugate_verdict_t policy_launch(const cugate_launch_t *launch) {
    launches++;
    policy_launch_started(launch);
    if (sum % 8) return CUGATE_VERDICT_RUN;
    held[launch->queue % 1024] = launch->id;
    cugate_set_timer(launch->queue, sum);
    return CUGATE_VERDICT_HOLD;
}

void policy_timer(uint32_t queue) { cugate_release(held[queue % 1024]); }

const void *policy_save(size_t *size) {
    *size = sizeof launches;
    return &launches;
}

void policy_restore(uint32_t version, const void *saved, size_t size) {
    memcpy(&launches, saved, sizeof launches);
    cugate_log("C takes over after %" PRIu64 " launches, in %zu bytes of version %" PRIu32, launches, size, version);
}
