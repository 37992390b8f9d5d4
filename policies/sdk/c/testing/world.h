// The fake host's state, which its files share.
#ifndef CUGATE_FAKE_WORLD_H
#define CUGATE_FAKE_WORLD_H

#define _GNU_SOURCE
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_host.h"

// Ids of different kinds differ, so that a policy that mixes them up fails.
#define CLIENTS 100000u
#define QUEUES 200000u
#define NEVER UINT64_MAX

#define LIST(type)  \
    struct {        \
        type *ptr;  \
        size_t len; \
    }
// Adds a zeroed item, and gives its address.
#define PUSH(list) ((list).ptr = fake_grow((list).ptr, (list).len++, sizeof *(list).ptr), &(list).ptr[(list).len - 1])
#define EACH(it, list) for (__typeof__((list).ptr) it = (list).ptr; it && it < (list).ptr + (list).len; it++)

typedef struct {
    cugate_job_id_t id;
    bool is_gone;
    char *tenant;
    LIST(char *) other_gpus;
    cugate_mode_t mode;
    // `hinted_deadline` is that of the next request that a hint begins.
    cugate_nanos_t gpu_time, wait, longest_wait, hinted_deadline;
} job_t;

typedef struct {
    cugate_queue_t queue;
    bool is_gone, is_busy;
    cugate_mode_t mode;
    cugate_backlog_t pending;
} queue_t;

typedef struct {
    cugate_launch_t launch;
    char *name;
    // Whether it went through `policy_launch`.
    bool is_told;
    enum { HELD, RUNNING, FINISHED } state;
} launch_t;

typedef struct {
    cugate_request_id_t id;
    cugate_job_id_t job;
    cugate_nanos_t deadline;
    bool is_bare, is_gone;
} request_t;

typedef struct {
    uint32_t token;
    cugate_nanos_t due;
} alarm_t;

typedef struct {
    char *name;
    double value;
} metric_t;

// Jobs, queues, launches and requests stay in their lists for good, in the order of their ids.
extern struct fake_world {
    bool is_started, mps;
    cugate_nanos_t now;
    char *gpu, *rejection, *log, *moves;
    const char *launch_name;
    size_t clients, ignored;
    LIST(job_t) jobs;
    LIST(queue_t) queues;
    LIST(launch_t) launches;
    LIST(request_t) requests;
    LIST(alarm_t) timers;
    LIST(metric_t) metrics;
    // Releases wait until the hook has returned, since they call other hooks.
    LIST(cugate_launch_id_t) releases;
} fake_world;
#define world fake_world

void *fake_grow(void *items, size_t count, size_t size);
CUGATE_PRINTF __attribute__((noreturn)) void fake_fail(const char *format, ...);
// NULL counts as empty.
cugate_string_t fake_text(const char *text);

// The first two give NULL for an id that is not there, and the others end the test.
job_t *fake_find_job(cugate_job_id_t id);
queue_t *fake_find_queue(cugate_queue_id_t id);
job_t *fake_live_job(cugate_job_id_t id);
queue_t *fake_live_queue(cugate_queue_id_t id);

bool fake_holds(cugate_queue_id_t queue);
// Lets the queue's held launches run, and makes it idle.
void fake_drain(queue_t *queue);
void fake_end_requests(cugate_job_id_t job, bool bare);

#endif
