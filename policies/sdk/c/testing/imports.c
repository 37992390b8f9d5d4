// What the bindings and exports.c give a component: the host's functions, and the defaults of the hooks.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DEFAULT __attribute__((weak))
#define CUGATE_HOOK(interface, name, ...)      \
    DEFAULT void policy_##name(__VA_ARGS__) {} \
    void policy_##name(__VA_ARGS__)
#define CUGATE_QUESTION(type, fallback, interface, name, ...)    \
    DEFAULT type policy_##name(__VA_ARGS__) { return fallback; } \
    type policy_##name(__VA_ARGS__)

#include "world.h"

#include <math.h>
#include <stdarg.h>

#define LONGEST_DELAY (365 * 24 * 3600 * CUGATE_SECOND)

DEFAULT void policy_configure(const cugate_setup_t *setup) {}
DEFAULT const void *policy_save(size_t *size) { return NULL; }
DEFAULT void policy_restore(uint32_t version, const void *saved, size_t size) {}

void cugate_reject(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!world.rejection && vasprintf(&world.rejection, format, arguments) < 0) abort();
    va_end(arguments);
}

// The bindings free nothing that is empty.
static cugate_string_t copy(const char *text) { return fake_text(text && *text ? strdup(text) : ""); }

void cugate_string_set(cugate_string_t *string, const char *text) { *string = fake_text(text); }

void cugate_string_free(cugate_string_t *string) {
    if (string->len > 0) free(string->ptr);
    *string = (cugate_string_t){NULL, 0};
}

void cugate_list_string_free(cugate_list_string_t *list) {
    EACH(string, *list) cugate_string_free(string);
    if (list->len > 0) free(list->ptr);
}

static void add_line(char **lines, cugate_string_t line) {
    char *before = *lines;
    if (asprintf(lines, "%s%.*s\n", before ? before : "", (int)line.len, cugate_text(line)) < 0) abort();
    free(before);
}

cugate_nanos_t cugate_host_now(void) { return world.now; }

void cugate_host_set_job_mode(cugate_job_id_t id, cugate_mode_t mode) {
    if (mode > CUGATE_MODE_ASK) fake_fail("the policy set the mode %d, on which a component traps", mode);
    job_t *job = fake_find_job(id);
    if (job) job->mode = mode;
    else world.ignored++;
}

void cugate_host_set_queue_mode(cugate_queue_id_t id, cugate_mode_t *mode) {
    if (mode && *mode > CUGATE_MODE_ASK) fake_fail("the policy set the mode %d, on which a component traps", *mode);
    queue_t *queue = fake_find_queue(id);
    if (queue) queue->mode = mode ? *mode : CUGATE_MODE_NONE;
    else world.ignored++;
}

void cugate_host_release(cugate_launch_id_t launch) { *PUSH(world.releases) = launch; }

void cugate_host_cancel_timer(uint32_t token) {
    EACH(timer, world.timers) if (timer->token == token) *timer = world.timers.ptr[--world.timers.len];
}

void cugate_host_set_timer(uint32_t token, cugate_nanos_t delay) {
    cugate_host_cancel_timer(token);
    delay = delay < CUGATE_MICROSECOND ? CUGATE_MICROSECOND : delay > LONGEST_DELAY ? LONGEST_DELAY : delay;
    *PUSH(world.timers) = (alarm_t){token, world.now + delay};
}

void cugate_host_launch_name(cugate_string_t *name) { *name = copy(world.launch_name); }
void cugate_host_log(cugate_string_t *message) { add_line(&world.log, *message); }

static metric_t *find_metric(cugate_string_t name) {
    EACH(it, world.metrics) if (strlen(it->name) == name.len && memcmp(it->name, name.ptr, name.len) == 0) return it;
    return NULL;
}

void cugate_host_set_metric(cugate_string_t *name, double value) {
    metric_t *metric = find_metric(*name);
    if (!isfinite(value) || name->len > 128) world.ignored++;
    else if (metric) metric->value = value;
    else *PUSH(world.metrics) = (metric_t){strndup(cugate_text(*name), name->len), value};
}

bool cugate_sharing_under_mps(void) { return world.mps && world.clients > 0; }

static void move(const char *action, cugate_job_id_t job) {
    char line[32];
    snprintf(line, sizeof line, "%s %" PRIu32, action, job);
    if (fake_find_job(job)) add_line(&world.moves, fake_text(line));
    else world.ignored++;
}

void cugate_residency_manage(void) { add_line(&world.moves, fake_text("manage")); }
void cugate_residency_evict(cugate_job_id_t job) { move("evict", job); }
void cugate_residency_restore(cugate_job_id_t job) { move("restore", job); }
void cugate_residency_refuse(cugate_job_id_t job) { move("refuse", job); }

void cugate_pending_of_queue(cugate_queue_id_t id, cugate_backlog_t *backlog) {
    queue_t *queue = fake_find_queue(id);
    *backlog = queue ? queue->pending : (cugate_backlog_t){0, 0};
}

void cugate_pending_of_job(cugate_job_id_t job, cugate_backlog_t *backlog) {
    *backlog = (cugate_backlog_t){0, 0};
    EACH(queue, world.queues) if (queue->queue.job == job) {
        backlog->launches += queue->pending.launches;
        backlog->time += queue->pending.time;
    }
}

void cugate_gpus_current(cugate_string_t *gpu) { *gpu = copy(world.gpu); }

void cugate_gpus_others(cugate_job_id_t id, cugate_list_string_t *others) {
    job_t *job = fake_find_job(id);
    *others = (cugate_list_string_t){NULL, 0};
    if (!job) return;
    for (size_t i = 0; i < job->other_gpus.len; i++) *PUSH(*others) = copy(job->other_gpus.ptr[i]);
}

void cugate_tenants_of_job(cugate_job_id_t id, cugate_string_t *tenant) {
    job_t *job = fake_find_job(id);
    *tenant = copy(job ? job->tenant : "");
}

size_t fake_timers(void) { return world.timers.len; }
const char *fake_log(void) { return world.log ? world.log : ""; }
const char *fake_moves(void) { return world.moves ? world.moves : ""; }
size_t fake_ignored_actions(void) { return world.ignored; }

double fake_metric(const char *name) {
    metric_t *metric = find_metric(fake_text(name));
    return metric ? metric->value : NAN;
}
