// Requests and hints, each of which reaches a policy as the other too.
#include "world.h"

// A job's requests taken as one, which is all that hints can say.
typedef struct {
    bool any;
    cugate_nanos_t deadline;
} summary_t;

static summary_t summary(cugate_job_id_t job) {
    summary_t all = {false, NEVER};
    EACH(it, world.requests) if (it->job == job && !it->is_bare && !it->is_gone) {
        all.any = true;
        if (it->deadline < all.deadline) all.deadline = it->deadline;
    }
    return all;
}

static void tell_as_hints(cugate_job_id_t job, summary_t before) {
    summary_t after = summary(job);
    if (after.any && after.deadline != before.deadline) {
        char left[32];
        cugate_nanos_t time = after.deadline > world.now ? after.deadline - world.now : 0;
        snprintf(left, sizeof left, "%" PRIu64 "us", time / CUGATE_MICROSECOND);
        policy_hint(job, "deadline", after.deadline == NEVER ? "" : left);
    }
    if (after.any != before.any) policy_hint(job, "request", after.any ? "begin" : "end");
}

static cugate_request_id_t add(cugate_request_t request, cugate_nanos_t deadline) {
    summary_t before = summary(request.job);
    request.id = world.requests.len + 1;
    request.deadline.is_some = deadline != NEVER;
    request.deadline.val = request.deadline.is_some ? deadline : 0;
    *PUSH(world.requests) = (request_t){request.id, request.job, deadline, request.client == 0, false};
    tell_as_hints(request.job, before);
    policy_request_began(&request);
    fake_settle();
    return request.id;
}

cugate_request_id_t fake_begin(cugate_job_id_t job, fake_request_t given) {
    fake_live_job(job);
    if (given.waited > world.now) fake_fail("the request would arrive before time zero; call fake_advance first");
    cugate_request_t request = {.job = job, .client = CLIENTS + job, .thread = 1, .name = fake_text(given.name)};
    request.arrival = world.now - given.waited;
    return add(request, given.deadline ? request.arrival + given.deadline : NEVER);
}

void fake_end(cugate_request_id_t id) {
    if (id - 1 >= world.requests.len || world.requests.ptr[id - 1].is_gone)
        fake_fail("there is no request %" PRIu64 "; give an id from fake_begin, once", id);
    request_t *request = &world.requests.ptr[id - 1];
    summary_t before = summary(request->job);
    request->is_gone = true;
    tell_as_hints(request->job, before);
    policy_request_ended(request->job, id);
    fake_settle();
}

void fake_end_requests(cugate_job_id_t job, bool bare) {
    EACH(it, world.requests) if (it->job == job && it->is_bare == bare && !it->is_gone) fake_end(it->id);
}

void fake_hint(cugate_job_id_t id, const char *key, const char *value) {
    job_t *job = fake_live_job(id);
    policy_hint(id, key, value);
    bool begins = strcmp(value, "begin") == 0;
    cugate_nanos_t time, deadline = job->hinted_deadline;
    if (strcmp(key, "deadline") == 0) {
        job->hinted_deadline = cugate_parse_duration(value, &time) ? world.now + time : NEVER;
    } else if (strcmp(key, "request") == 0 && (begins || strcmp(value, "end") == 0)) {
        job->hinted_deadline = NEVER;
        fake_end_requests(id, true);
        if (begins) add((cugate_request_t){.job = id, .name = fake_text(""), .arrival = world.now}, deadline);
    }
    fake_settle();
}
