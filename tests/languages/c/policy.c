// Prints its settings, and aborts when a job joins. With `switch` off it moves jobs instead.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "faulty",
    .settings = {{"duration", " 1.5 MS", ""}, {"fraction", "25 %", ""}, {"count", "4", ""}, {"switch", "On", ""}},
};

static char values[100];
static bool explodes, is_out;
static cugate_job_id_t holder, waiter;
static uint64_t free_bytes;

void policy_configure(const cugate_setup_t *setup) {
    snprintf(values, sizeof values, "%" PRIu64 " %g %" PRIu64 " %d", cugate_duration(setup, "duration"),
             cugate_fraction(setup, "fraction"), cugate_count(setup, "count"), cugate_switch(setup, "switch"));
    explodes = cugate_switch(setup, "switch");
    cugate_residency_manage();
}

__attribute__((noinline)) static void explode(const cugate_job_t *job) { assert(job->id == 0 && "on purpose"); }

void policy_job_joined(const cugate_job_t *job) {
    printf("read %s mps %d\n", values, cugate_under_mps());
    if (explodes) explode(job);
}

void policy_card_changed(uint64_t bytes) { free_bytes = bytes; }

void policy_residency_changed(cugate_job_id_t job, uint64_t on_card, uint64_t off_card, uint64_t fixed) {
    if (on_card > off_card + fixed) holder = job;
}

void policy_room_wanted(cugate_job_id_t job, uint64_t bytes) {
    if (bytes == 0) return;
    waiter = job;
    if (job > 2) cugate_residency_refuse(job);
    else cugate_residency_evict(holder);
}

void policy_move_began(cugate_job_id_t job, bool out) { is_out = out && job == holder; }

void policy_move_ended(cugate_job_id_t job, bool done, cugate_nanos_t took) {
    printf("moved %" PRIu32 " %d %" PRIu64 " free %" PRIu64 "\n", job, done, took, free_bytes);
    if (is_out) cugate_residency_restore(waiter);
}
