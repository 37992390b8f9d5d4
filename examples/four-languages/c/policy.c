#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sdk/cugate_sdk.h"

// What a launch costs until its duration is known.
#define LEAST_COST (5 * CUGATE_MICROSECOND)

const policy_description_t policy_description = {
    .name = "pace",
    .about = "No stream gets far ahead of the slowest busy one",
    .settings = {{"lead", "2ms", "How much GPU time a stream may get ahead"}, {"patience", "50ms", "The longest hold"}},
    .state_version = 1,
};

// A map from an id to a number, as a list in order of id.
typedef struct entry {
    uint32_t id;
    uint64_t value;
    struct entry *next;
} entry_t;

static entry_t **seek(entry_t **map, uint32_t id) {
    while (*map && (*map)->id < id) map = &(*map)->next;
    return map;
}

static entry_t *get(entry_t *map, uint32_t id) {
    entry_t *entry = *seek(&map, id);
    return entry && entry->id == id ? entry : NULL;
}

static void put(entry_t **map, uint32_t id, uint64_t value) {
    if (!get(*map, id)) {
        entry_t **place = seek(map, id), *entry = malloc(sizeof *entry);
        assert(entry);
        *entry = (entry_t){.id = id, .next = *place};
        *place = entry;
    }
    get(*map, id)->value = value;
}

static void drop(entry_t **map, uint32_t id) {
    entry_t *entry = get(*map, id);
    if (entry) *seek(map, id) = entry->next;
    free(entry);
}

static cugate_nanos_t lead, patience;
static entry_t *weights;
// The GPU time that each busy queue has asked for, scaled by its job's weight.
static entry_t *clocks;
// The lowest of those clocks. A queue that wakes starts here.
static cugate_nanos_t floor_clock;
// The newest held launch of each queue.
static entry_t *held;
static uint64_t launches;

static void release(cugate_queue_id_t queue) {
    entry_t *launch = get(held, queue);
    if (!launch) return;
    cugate_release(launch->value);
    cugate_cancel_timer(queue);
    drop(&held, queue);
}

static bool is_ahead(cugate_queue_id_t queue) { return get(clocks, queue)->value - floor_clock > lead; }

static void catch_up(void) {
    for (entry_t *clock = clocks; clock; clock = clock->next)
        if (clock == clocks || clock->value < floor_clock) floor_clock = clock->value;
    for (entry_t *clock = clocks; clock; clock = clock->next)
        if (!is_ahead(clock->id)) release(clock->id);
}

void policy_configure(const cugate_setup_t *setup) {
    lead = cugate_duration(setup, "lead");
    patience = cugate_duration(setup, "patience");
}

void policy_job_joined(const cugate_job_t *job) {
    policy_job_changed(job);
    cugate_set_job_mode(job->id, CUGATE_MODE_ASK);
}

void policy_job_changed(const cugate_job_t *job) { put(&weights, job->id, job->weight); }

void policy_job_left(cugate_job_id_t job) { drop(&weights, job); }

void policy_queue_busy(cugate_job_id_t job, cugate_queue_id_t queue) { put(&clocks, queue, floor_clock); }

void policy_queue_idle(cugate_job_id_t job, cugate_queue_id_t queue) {
    drop(&clocks, queue);
    drop(&held, queue);
    catch_up();
    cugate_set_metric("launches", (double)launches);
}

cugate_verdict_t policy_launch(const cugate_launch_t *launch) {
    launches++;
    cugate_nanos_t estimate = launch->estimate > LEAST_COST ? launch->estimate : LEAST_COST;
    get(clocks, launch->queue)->value += estimate * 100 / get(weights, launch->job)->value;
    catch_up();
    if (!is_ahead(launch->queue)) return CUGATE_VERDICT_RUN;
    if (!get(held, launch->queue)) cugate_set_timer(launch->queue, patience);
    put(&held, launch->queue, launch->id);
    return CUGATE_VERDICT_HOLD;
}

void policy_timer(uint32_t queue) { release(queue); }

const void *policy_save(size_t *size) {
    *size = sizeof launches;
    return &launches;
}

void policy_restore(uint32_t version, const void *saved, size_t size) {
    if (version != 1 || size != sizeof launches) return;
    memcpy(&launches, saved, size);
    cugate_log("C takes over after %" PRIu64 " launches", launches);
}
