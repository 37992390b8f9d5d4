// Work begins, is launched, held and released, and finishes, as time passes.
#include "world.h"

// What a launch that has not been measured counts as.
#define UNKNOWN_DURATION (100 * CUGATE_MICROSECOND)

static uint64_t least(uint64_t one, uint64_t other) { return one < other ? one : other; }

static size_t busy_queues(cugate_job_id_t job) {
    size_t count = 0;
    EACH(queue, world.queues) count += queue->queue.job == job && queue->is_busy;
    return count;
}

bool fake_holds(cugate_queue_id_t queue) {
    EACH(it, world.launches) if (it->launch.queue == queue && it->state == HELD) return true;
    return false;
}

bool fake_is_held(cugate_launch_id_t id) {
    return id - 1 < world.launches.len && world.launches.ptr[id - 1].state == HELD;
}

// Lets a queue's held launches run, up to `through`. The policy hears of each but that one.
static void release(cugate_queue_id_t queue, cugate_launch_id_t through) {
    EACH(it, world.launches) if (it->launch.queue == queue && it->state == HELD && it->launch.id <= through) {
        it->state = RUNNING;
        world.launch_name = it->name;
        if (it->is_told && it->launch.id != through) policy_launch_started(&it->launch);
        world.launch_name = NULL;
    }
}

// Releases a held launch or puts it to the policy, if its queue's mode calls for that. Says whether it did.
static bool review(launch_t *it) {
    cugate_mode_t mode = fake_queue_mode(it->launch.queue);
    if (mode == CUGATE_MODE_CLOSED || (mode == CUGATE_MODE_ASK && it->is_told)) return false;
    if (mode == CUGATE_MODE_ASK) {
        it->is_told = true;
        world.launch_name = it->name;
        cugate_verdict_t verdict = policy_launch(&it->launch);
        world.launch_name = NULL;
        if (verdict == CUGATE_VERDICT_RUN) release(it->launch.queue, it->launch.id);
    } else {
        release(it->launch.queue, NEVER);
    }
    return true;
}

void fake_settle(void) {
    for (bool again = true; again;) {
        for (size_t i = 0; i < world.releases.len; i++) {
            cugate_launch_id_t id = world.releases.ptr[i];
            if (fake_is_held(id)) release(world.launches.ptr[id - 1].launch.queue, id);
            else world.ignored++;
        }
        world.releases.len = 0;
        again = false;
        EACH(it, world.launches) again = again || (it->state == HELD && review(it));
    }
}

static void tell_pending(queue_t *queue, cugate_backlog_t pending) {
    if (pending.launches == queue->pending.launches && pending.time == queue->pending.time) return;
    queue->pending = pending;
    policy_pending_changed(queue->queue.job, queue->queue.id, &pending);
}

// Finishes up to so many running launches, and returns how many there were.
static uint32_t finish(cugate_work_t *work, uint32_t launches) {
    uint32_t count = 0;
    EACH(it, world.launches) if (it->launch.queue == work->queue && it->state == RUNNING && count < launches) {
        it->state = FINISHED;
        count++;
        if (it->is_told) work->through = it->launch.id;
    }
    return count;
}

void fake_queue_busy(cugate_queue_id_t id) {
    queue_t *queue = fake_live_queue(id);
    if (queue->is_busy) return;
    queue->is_busy = true;
    policy_queue_busy(queue->queue.job, id);
    if (busy_queues(queue->queue.job) == 1) policy_job_busy(queue->queue.job);
    fake_settle();
}

void fake_drain(queue_t *queue) {
    cugate_work_t work = {.job = queue->queue.job, .queue = queue->queue.id};
    release(work.queue, NEVER);
    tell_pending(queue, (cugate_backlog_t){0, 0});
    work.launches = finish(&work, UINT32_MAX);
    if (work.launches > 0) policy_completed(&work);
    if (queue->is_busy) {
        queue->is_busy = false;
        policy_queue_idle(work.job, work.queue);
        if (busy_queues(work.job) == 0) {
            fake_live_job(work.job)->wait = 0;
            policy_job_idle(work.job);
        }
    }
    fake_settle();
}

void fake_queue_idle(cugate_queue_id_t id) {
    if (fake_holds(id)) fake_fail("queue %" PRIu32 " cannot go idle while it has a held launch", id);
    fake_drain(fake_live_queue(id));
}

void fake_busy(cugate_job_id_t job) { fake_queue_busy(fake_queue(job)); }

void fake_idle(cugate_job_id_t job) {
    fake_live_job(job);
    EACH(queue, world.queues) if (queue->queue.job == job && queue->is_busy) fake_queue_idle(queue->queue.id);
}

cugate_launch_id_t fake_launch(cugate_queue_id_t id, const char *name, cugate_launch_t launch) {
    fake_queue_busy(id);
    queue_t *queue = fake_live_queue(id);
    launch.id = world.launches.len + 1;
    launch.job = queue->queue.job;
    launch.queue = id;
    launch.thread = queue->queue.thread;
    launch_t *added = PUSH(world.launches);
    *added = (launch_t){launch, strdup(cugate_text(fake_text(name))), false, HELD};
    if (!launch.name_hash)
        for (char *at = added->name; *at; at++) added->launch.name_hash = added->launch.name_hash * 31 + (uint8_t)*at;
    review(added);
    cugate_nanos_t time = launch.estimate ? launch.estimate : UNKNOWN_DURATION;
    fake_set_pending(id, queue->pending.launches + 1, queue->pending.time + time);
    return launch.id;
}

void fake_set_pending(cugate_queue_id_t id, uint32_t launches, cugate_nanos_t time) {
    fake_queue_busy(id);
    tell_pending(fake_live_queue(id), (cugate_backlog_t){launches, time});
    fake_settle();
}

void fake_complete(cugate_queue_id_t id, uint32_t launches, cugate_nanos_t gpu_time) {
    fake_queue_busy(id);
    queue_t *queue = fake_live_queue(id);
    cugate_backlog_t left = queue->pending;
    left.time -= least(left.time, gpu_time);
    left.launches = left.launches > launches ? left.launches - launches : left.time > 0;
    tell_pending(queue, left);
    cugate_work_t work = {queue->queue.job, id, launches, gpu_time, 0};
    finish(&work, launches);
    fake_live_job(work.job)->gpu_time += gpu_time;
    policy_completed(&work);
    fake_settle();
}

static bool runs(const queue_t *it) {
    return it->is_busy && fake_queue_mode(it->queue.id) != CUGATE_MODE_CLOSED && !fake_holds(it->queue.id);
}

static alarm_t first_timer(void) {
    alarm_t first = {0, NEVER};
    EACH(it, world.timers) if (it->due < first.due || (it->due == first.due && it->token < first.token)) first = *it;
    return first;
}

static void pass(cugate_nanos_t time) {
    world.now += time;
    EACH(job, world.jobs) {
        bool waits = busy_queues(job->id) > 0;
        EACH(queue, world.queues) waits = waits && !(queue->queue.job == job->id && runs(queue));
        job->wait = waits ? job->wait + time : 0;
        if (job->wait > job->longest_wait) job->longest_wait = job->wait;
    }
}

void fake_advance(cugate_nanos_t time) {
    cugate_nanos_t end = world.now + time;
    for (alarm_t timer; (timer = first_timer()).due <= end;) {
        pass(timer.due - world.now);
        cugate_cancel_timer(timer.token);
        policy_timer(timer.token);
        fake_settle();
    }
    pass(end - world.now);
}

void fake_run(cugate_nanos_t time) {
    for (cugate_nanos_t end = world.now + time; world.now < end; fake_advance(0)) {
        cugate_nanos_t step = least(least(first_timer().due, end) - world.now, CUGATE_MILLISECOND);
        LIST(cugate_queue_id_t) running = {NULL, 0};
        EACH(queue, world.queues) {
            if (runs(queue)) *PUSH(running) = queue->queue.id;
        }
        pass(step);
        EACH(queue, running) fake_complete(*queue, 1, step / running.len);
        free(running.ptr);
    }
}

cugate_nanos_t fake_gpu_time(cugate_job_id_t job) { return fake_live_job(job)->gpu_time; }
cugate_nanos_t fake_longest_wait(cugate_job_id_t job) { return fake_live_job(job)->longest_wait; }
