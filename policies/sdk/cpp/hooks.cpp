// Defines the hooks of the C SDK as calls of the policy's methods.
#include "cugate.hpp"

using namespace cugate;

namespace {

std::unique_ptr<Policy> policy;

std::string own(cugate_string_t text) { return {cugate_text(text), text.len}; }

Job own(const cugate_job_t *job) {
    Job owned{job->id, own(job->name), job->user, job->priority, job->weight, {}};
    for (const auto &label : std::span(job->labels.ptr, job->labels.len))
        owned.labels[own(label.key)] = own(label.value);
    return owned;
}

Request own(const cugate_request_t *it) {
    auto deadline = it->deadline.is_some ? std::optional(it->deadline.val) : std::nullopt;
    return {it->id, it->job, it->client, it->thread, own(it->name), it->arrival, deadline};
}

template <class Value> std::optional<Value> parsed(bool (*read)(const char *, Value *), const std::string &text) {
    Value value;
    return read(text.c_str(), &value) ? std::optional(value) : std::nullopt;
}

} // namespace

std::optional<Nanos> parse::duration(const std::string &text) { return parsed(cugate_parse_duration, text); }
std::optional<double> parse::fraction(const std::string &text) { return parsed(cugate_parse_fraction, text); }
std::optional<uint64_t> parse::count(const std::string &text) { return parsed(cugate_parse_count, text); }
std::optional<bool> parse::is_on(const std::string &text) { return parsed(cugate_parse_switch, text); }

std::vector<std::string> gpus::others(JobId job) {
    std::vector<std::string> all;
    cugate_list_string_t others = cugate_other_gpus(job);
    for (auto gpu : std::span(others.ptr, others.len)) all.push_back(own(gpu));
    return all;
}

void policy_configure(const cugate_setup_t *setup) { policy = make_policy(Setup{*setup}); }

void policy_job_joined(const cugate_job_t *job) { policy->job_joined(own(job)); }
void policy_job_changed(const cugate_job_t *job) { policy->job_changed(own(job)); }
void policy_job_left(JobId job) { policy->job_left(job); }
void policy_client_joined(const cugate_client_t *it) { policy->client_joined({it->id, it->job, own(it->name)}); }
void policy_client_left(JobId job, ClientId client) { policy->client_left(job, client); }
void policy_queue_opened(const Queue *queue) { policy->queue_opened(*queue); }
void policy_queue_closed(JobId job, QueueId queue) { policy->queue_closed(job, queue); }

void policy_job_busy(JobId job) { policy->job_busy(job); }
void policy_job_idle(JobId job) { policy->job_idle(job); }
void policy_queue_busy(JobId job, QueueId queue) { policy->queue_busy(job, queue); }
void policy_queue_idle(JobId job, QueueId queue) { policy->queue_idle(job, queue); }
void policy_queue_waits(JobId job, QueueId queue, QueueId other) { policy->queue_waits(job, queue, other); }
void policy_synchronized(JobId job, ClientId client, uint32_t thread) { policy->synchronized(job, client, thread); }

cugate_verdict_t policy_launch(const Launch *launch) { return cugate_verdict_t(policy->launch(*launch)); }
void policy_launch_started(const Launch *launch) { policy->launch_started(*launch); }
void policy_completed(const Work *work) { policy->completed(*work); }

void policy_timer(uint32_t token) { policy->timer(token); }
void policy_hint(JobId job, const char *key, const char *value) { policy->hint(job, key, value); }

const void *policy_save(size_t *size) {
    static std::vector<uint8_t> saved;
    saved = policy->save();
    *size = saved.size();
    return saved.data();
}

void policy_restore(uint32_t version, const void *saved, size_t size) {
    policy->restore(version, {static_cast<const uint8_t *>(saved), size});
}

void policy_memory_changed(JobId job, uint64_t bytes) { policy->memory_changed(job, bytes); }
bool policy_allow_allocation(JobId job, uint64_t bytes) { return policy->allow_allocation(job, bytes); }

void policy_card_changed(uint64_t free) { policy->card_changed(free); }
void policy_residency_changed(JobId job, uint64_t on_card, uint64_t off_card, uint64_t fixed) {
    policy->residency_changed(job, on_card, off_card, fixed);
}
void policy_room_wanted(JobId job, uint64_t bytes) { policy->room_wanted(job, bytes); }
void policy_move_began(JobId job, bool out) { policy->move_began(job, out); }
void policy_move_ended(JobId job, bool done, Nanos took) { policy->move_ended(job, done, took); }

void policy_request_began(const cugate_request_t *request) { policy->request_began(own(request)); }
void policy_request_ended(JobId job, RequestId request) { policy->request_ended(job, request); }
void policy_pending_changed(JobId job, QueueId queue, const Backlog *it) { policy->pending_changed(job, queue, *it); }
void policy_gpus_changed(JobId job) { policy->gpus_changed(job); }
