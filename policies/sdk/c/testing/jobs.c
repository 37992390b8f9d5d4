// The policy starts, and jobs and queues come, change and go.
#include "world.h"

#include <stdarg.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct fake_world world;

void *fake_grow(void *items, size_t count, size_t size) {
    char *grown = realloc(items, (count + 1) * size);
    if (!grown) abort();
    memset(grown + count * size, 0, size);
    return grown;
}

void fake_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

cugate_string_t fake_text(const char *text) {
    return text ? (cugate_string_t){(uint8_t *)text, strlen(text)} : fake_text("");
}

job_t *fake_find_job(cugate_job_id_t id) {
    return id - 1 < world.jobs.len && !world.jobs.ptr[id - 1].is_gone ? &world.jobs.ptr[id - 1] : NULL;
}

queue_t *fake_find_queue(cugate_queue_id_t id) {
    size_t place = id - QUEUES - 1;
    return place < world.queues.len && !world.queues.ptr[place].is_gone ? &world.queues.ptr[place] : NULL;
}

job_t *fake_live_job(cugate_job_id_t id) {
    if (!fake_find_job(id)) fake_fail("there is no job %" PRIu32 "; give an id from fake_join", id);
    return fake_find_job(id);
}

queue_t *fake_live_queue(cugate_queue_id_t id) {
    if (!fake_find_queue(id)) fake_fail("there is no queue %" PRIu32 "; fake_queue gives that of a job", id);
    return fake_find_queue(id);
}

const char *fake_start(fake_setup_t given) {
    world = (struct fake_world){.gpu = strdup(given.gpu ? given.gpu : "GPU-0"), .mps = given.mps};
    cugate_pair_t pairs[CUGATE_MAX_SETTINGS];
    cugate_setup_t setup = {
        .settings = {pairs, 0},
        .device = {fake_text("fake H100"), 132, 2048, 32, 64 << 10, 228 << 10, UINT64_C(80) << 30},
        .placement = given.embedded ? CUGATE_PLACEMENT_EMBEDDED : CUGATE_PLACEMENT_SHARED,
        .max_hold = given.max_hold ? given.max_hold : 5 * CUGATE_SECOND,
    };
    for (size_t i = 0; i < COUNT(pairs) && policy_description.settings[i].key; i++) {
        const char *key = policy_description.settings[i].key, *fallback = policy_description.settings[i].fallback;
        pairs[setup.settings.len++] = (cugate_pair_t){fake_text(key), fake_text(fallback)};
    }
    for (size_t i = 0; i < COUNT(given.settings) && given.settings[i].key; i++) {
        cugate_pair_t *declared = NULL;
        EACH(pair, setup.settings) if (strcmp(cugate_text(pair->key), given.settings[i].key) == 0) declared = pair;
        if (declared) declared->value = fake_text(given.settings[i].value);
        else cugate_reject("`%s` is missing from policy_description.settings; declare it", given.settings[i].key);
    }
    if (!world.rejection) policy_configure(&setup);
    world.is_started = !world.rejection;
    return world.rejection;
}

static void tell_of_job(void (*hook)(const cugate_job_t *), job_t *state, const fake_job_t *given) {
    cugate_pair_t labels[COUNT(given->labels)];
    uint32_t weight = given->weight ? given->weight : 100;
    cugate_job_t job = {state->id, fake_text(given->name), given->user, given->priority, weight, {labels, 0}};
    for (size_t i = 0; i < COUNT(labels) && given->labels[i].key; i++)
        labels[job.labels.len++] = (cugate_pair_t){fake_text(given->labels[i].key), fake_text(given->labels[i].value)};
    free(state->tenant);
    state->tenant = given->tenant ? strdup(given->tenant) : NULL;
    hook(&job);
    fake_settle();
}

cugate_job_id_t fake_join(fake_job_t given) {
    if (world.rejection) fake_fail("the policy rejected its settings: %s", world.rejection);
    if (!world.is_started) fake_fail("the policy is not configured; call fake_start first");
    job_t *job = PUSH(world.jobs);
    *job = (job_t){.id = (cugate_job_id_t)world.jobs.len, .mode = CUGATE_MODE_OPEN, .hinted_deadline = NEVER};
    tell_of_job(policy_job_joined, job, &given);
    world.clients++;
    policy_client_joined(&(cugate_client_t){CLIENTS + job->id, job->id, fake_text(given.name)});
    fake_open_queue(job->id, 0);
    return job->id;
}

void fake_change(cugate_job_id_t job, fake_job_t to) { tell_of_job(policy_job_changed, fake_live_job(job), &to); }

void fake_leave(cugate_job_id_t id) {
    job_t *job = fake_live_job(id);
    EACH(queue, world.queues) if (queue->queue.job == id && !queue->is_gone) fake_close_queue(queue->queue.id);
    fake_end_requests(id, false);
    world.clients--;
    policy_client_left(id, CLIENTS + id);
    fake_end_requests(id, true);
    policy_job_left(id);
    job->is_gone = true;
    fake_settle();
}

static int by_text(const void *one, const void *other) { return strcmp(*(char *const *)one, *(char *const *)other); }

void fake_set_other_gpus(cugate_job_id_t id, const char *const *gpus) {
    job_t *job = fake_live_job(id);
    EACH(gpu, job->other_gpus) free(*gpu);
    for (job->other_gpus.len = 0; gpus && *gpus; gpus++) *PUSH(job->other_gpus) = strdup(*gpus);
    if (job->other_gpus.len > 1) qsort(job->other_gpus.ptr, job->other_gpus.len, sizeof(char *), by_text);
    policy_gpus_changed(id);
    fake_settle();
}

cugate_queue_id_t fake_queue(cugate_job_id_t job) {
    fake_live_job(job);
    EACH(queue, world.queues) if (queue->queue.job == job && !queue->is_gone) return queue->queue.id;
    fake_fail("job %" PRIu32 " has closed all its queues; call fake_open_queue", job);
}

cugate_queue_id_t fake_open_queue(cugate_job_id_t job, int32_t cuda_priority) {
    fake_live_job(job);
    cugate_queue_t queue = {QUEUES + (uint32_t)world.queues.len + 1, CLIENTS + job, job, 1, cuda_priority};
    *PUSH(world.queues) = (queue_t){.queue = queue, .mode = CUGATE_MODE_NONE};
    policy_queue_opened(&queue);
    fake_settle();
    return queue.id;
}

void fake_close_queue(cugate_queue_id_t id) {
    queue_t *queue = fake_live_queue(id);
    fake_drain(queue);
    policy_queue_closed(queue->queue.job, id);
    queue->is_gone = true;
    fake_settle();
}

cugate_mode_t fake_mode(cugate_job_id_t job) { return fake_live_job(job)->mode; }

cugate_mode_t fake_queue_mode(cugate_queue_id_t id) {
    queue_t *queue = fake_live_queue(id);
    return queue->mode == CUGATE_MODE_NONE ? fake_mode(queue->queue.job) : queue->mode;
}
