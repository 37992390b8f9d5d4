// Write a cugate scheduling policy in C++: derive a class from `cugate::Policy`, override the hooks that you need,
// and name it in CUGATE_EXPORT. wit/scheduler.wit has the units of every field and the order of the hooks.
//
// There are no exceptions. `std::cout`, `printf` and a failed `assert` write to the policy log.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cugate_sdk.h"

namespace cugate {

using Nanos = cugate_nanos_t;
inline constexpr Nanos microsecond = CUGATE_MICROSECOND, millisecond = CUGATE_MILLISECOND, second = CUGATE_SECOND;

using JobId = cugate_job_id_t;
using ClientId = cugate_client_id_t;
using QueueId = cugate_queue_id_t;
using LaunchId = cugate_launch_id_t;
using RequestId = cugate_request_id_t;

enum class Mode : cugate_mode_t { Open, Gated, Closed, Ask };
enum class Verdict : cugate_verdict_t { Run, Hold };

// Records without text are those of the C bindings. The others own theirs, so a policy may keep a copy of any.
using Queue = cugate_queue_t;
using Launch = cugate_launch_t;
using Work = cugate_work_t;
using Backlog = cugate_backlog_t;

struct Job {
    JobId id;
    std::string name;
    uint32_t user;
    int32_t priority;
    uint32_t weight;
    std::map<std::string, std::string, std::less<>> labels;
};

struct Client {
    ClientId id;
    JobId job;
    std::string name;
};

struct Request {
    RequestId id;
    JobId job;
    ClientId client;
    uint32_t thread;
    std::string name;
    Nanos arrival;
    std::optional<Nanos> deadline;
};

// What a policy's constructor is given, until it returns. It has the `device`, the `placement` and `max_hold`.
struct Setup : cugate_setup_t {
    // Each of these reads a setting, or rejects it and returns an empty value.
    std::string text(const char *key) const { return cugate_setting(this, key); }
    Nanos duration(const char *key) const { return cugate_duration(this, key); }  // `20ms`
    double fraction(const char *key) const { return cugate_fraction(this, key); } // `25%`, from 0 to 1
    uint64_t count(const char *key) const { return cugate_count(this, key); }     // `4`
    bool is_on(const char *key) const { return cugate_switch(this, key); }        // `on` or `off`
    // The user sees the first reason, and the previous policy stays.
    void reject(const std::string &reason) const { cugate_reject("%s", reason.c_str()); }
};

// The same for labels and hints.
namespace parse {
std::optional<Nanos> duration(const std::string &text);
std::optional<double> fraction(const std::string &text);
std::optional<uint64_t> count(const std::string &text);
std::optional<bool> is_on(const std::string &text);
} // namespace parse

class Policy {
public:
    virtual ~Policy() = default;

    virtual void job_joined(const Job &) {}
    virtual void job_changed(const Job &) {}
    virtual void job_left(JobId) {}
    virtual void client_joined(const Client &) {}
    virtual void client_left(JobId, ClientId) {}
    virtual void queue_opened(const Queue &) {}
    virtual void queue_closed(JobId, QueueId) {}

    virtual void job_busy(JobId) {}
    virtual void job_idle(JobId) {}
    virtual void queue_busy(JobId, QueueId) {}
    virtual void queue_idle(JobId, QueueId) {}
    virtual void queue_waits(JobId, QueueId, QueueId /* other */) {}
    virtual void synchronized(JobId, ClientId, uint32_t /* thread */) {}

    // A launch on a queue in Mode::Ask.
    virtual Verdict launch(const Launch &) { return Verdict::Run; }
    virtual void launch_started(const Launch &) {}
    virtual void completed(const Work &) {}

    virtual void timer(uint32_t /* token */) {}
    virtual void hint(JobId, const std::string & /* key */, const std::string & /* value */) {}

    // The state for a successor of the same name.
    virtual std::vector<uint8_t> save() { return {}; }
    virtual void restore(uint32_t /* version */, std::span<const uint8_t> /* saved */) {}

    virtual void memory_changed(JobId, uint64_t /* bytes */) {}
    // False fails the allocation.
    virtual bool allow_allocation(JobId, uint64_t /* bytes */) { return true; }

    virtual void card_changed(uint64_t /* free */) {}
    virtual void residency_changed(JobId, uint64_t /* on_card */, uint64_t /* off_card */, uint64_t /* fixed */) {}
    virtual void room_wanted(JobId, uint64_t /* bytes */) {}
    virtual void move_began(JobId, bool /* out */) {}
    virtual void move_ended(JobId, bool /* done */, Nanos /* took */) {}

    virtual void request_began(const Request &) {}
    virtual void request_ended(JobId, RequestId) {}
    virtual void pending_changed(JobId, QueueId, const Backlog &) {}
    virtual void gpus_changed(JobId) {}
};

std::unique_ptr<Policy> make_policy(const Setup &setup);

// Takes the class, whose constructor takes a `const Setup &`, and the fields of a `policy_description_t`.
#define CUGATE_EXPORT(Class, ...)                                                     \
    std::unique_ptr<cugate::Policy> cugate::make_policy(const cugate::Setup &setup) { \
        return std::make_unique<Class>(setup);                                        \
    }                                                                                 \
    const policy_description_t policy_description = {__VA_ARGS__}

// ---- What a policy may do and ask, by the interfaces of the WIT ----

namespace host {
inline Nanos now() { return cugate_now(); }
inline void set_job_mode(JobId job, Mode mode) { cugate_set_job_mode(job, cugate_mode_t(mode)); }
// `std::nullopt` returns the queue to its job's mode.
inline void set_queue_mode(QueueId queue, std::optional<Mode> mode) {
    cugate_set_queue_mode(queue, mode ? cugate_mode_t(*mode) : CUGATE_MODE_NONE);
}
inline void release(LaunchId launch) { cugate_release(launch); }
inline void set_timer(uint32_t token, Nanos delay) { cugate_set_timer(token, delay); }
inline void cancel_timer(uint32_t token) { cugate_cancel_timer(token); }
inline std::string launch_name() { return cugate_launch_name(); }
inline void log(const std::string &message) { cugate_log("%s", message.c_str()); }
inline void set_metric(const std::string &name, double value) { cugate_set_metric(name.c_str(), value); }
} // namespace host

namespace sharing {
inline bool under_mps() { return cugate_under_mps(); }
} // namespace sharing

namespace residency {
inline void manage() { cugate_residency_manage(); }
inline void evict(JobId job) { cugate_residency_evict(job); }
inline void restore(JobId job) { cugate_residency_restore(job); }
inline void refuse(JobId job) { cugate_residency_refuse(job); }
} // namespace residency

namespace pending {
inline Backlog of_queue(QueueId queue) { return cugate_queue_pending(queue); }
inline Backlog of_job(JobId job) { return cugate_job_pending(job); }
} // namespace pending

namespace gpus {
inline std::string current() { return cugate_gpu(); }
std::vector<std::string> others(JobId job);
} // namespace gpus

namespace tenants {
inline std::string of_job(JobId job) { return cugate_tenant(job); }
} // namespace tenants

} // namespace cugate
