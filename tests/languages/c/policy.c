// Prints its settings, and aborts when a job joins. With `switch` off it moves jobs instead, and with `watch` on
// it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "faulty",
    .settings = {{"duration", " 1.5 MS", ""},
                 {"fraction", "25 %", ""},
                 {"count", "4", ""},
                 {"switch", "On", ""},
                 {"watch", "off", ""}},
};

static char values[100];
static bool explodes, is_out;
static cugate_job_id_t holder, waiter;
static uint64_t free_bytes;
static bool watches;
// How many more of each to print.
static int beginnings, ends, changes;

void policy_configure(const cugate_setup_t *setup) {
    snprintf(values, sizeof values, "%" PRIu64 " %g %" PRIu64 " %d", cugate_duration(setup, "duration"),
             cugate_fraction(setup, "fraction"), cugate_count(setup, "count"), cugate_switch(setup, "switch"));
    explodes = cugate_switch(setup, "switch");
    watches = cugate_switch(setup, "watch");
    beginnings = ends = changes = watches ? 3 : 0;
    cugate_residency_manage();
}

__attribute__((noinline)) static void explode(const cugate_job_t *job) { assert(job->id == 0 && "on purpose"); }

void policy_job_joined(const cugate_job_t *job) {
    if (watches) printf("job %" PRIu32 " tenant [%s] gpu [%s]\n", job->id, cugate_tenant(job->id), cugate_gpu());
    else printf("read %s mps %d\n", values, cugate_under_mps());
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

void policy_gpus_changed(cugate_job_id_t job) {
    if (!watches) return;
    cugate_list_string_t others = cugate_other_gpus(job);
    printf("job %" PRIu32 " others [", job);
    for (size_t i = 0; i < others.len; i++) printf("%s%s", i ? " " : "", cugate_text(others.ptr[i]));
    printf("]\n");
}

void policy_request_began(const cugate_request_t *request) {
    if (beginnings == 0) return;
    beginnings--;
    printf("began %" PRIu64 " job %" PRIu32 " client %" PRIu32 " thread %" PRIu32 " [%s] arrival %" PRIu64 " due ",
           request->id, request->job, request->client, request->thread, cugate_text(request->name), request->arrival);
    if (request->deadline.is_some) printf("%" PRIu64 "\n", request->deadline.val);
    else printf("never\n");
}

void policy_request_ended(cugate_job_id_t job, cugate_request_id_t request) {
    if (ends == 0) return;
    ends--;
    printf("ended %" PRIu64 " job %" PRIu32 "\n", request, job);
}

void policy_pending_changed(cugate_job_id_t job, cugate_queue_id_t queue, const cugate_backlog_t *backlog) {
    if (changes == 0) return;
    changes--;
    cugate_backlog_t of_queue = cugate_queue_pending(queue), of_job = cugate_job_pending(job);
    printf("pending %" PRIu32 " %" PRIu64 " queue %" PRIu32 " has %" PRIu32 " %" PRIu64 " job %" PRIu32 " has %" PRIu32
           " %" PRIu64 "\n",
           backlog->launches, backlog->time, queue, of_queue.launches, of_queue.time, job, of_job.launches,
           of_job.time);
}
