// The twin of ../c/policy.c.
#include <cstring>
#include <format>

#include "sdk/cugate.hpp"

using namespace cugate;

class Echo : public Policy {
    uint64_t sum = 0, launches = 0;
    std::map<QueueId, LaunchId> held;

    void mix(auto... values) { ((sum = (sum * 31 + uint64_t(values) % 1000003) % 1000003), ...); }

    static uint64_t hash(const std::string &text) {
        uint64_t value = 0;
        for (unsigned char letter : text) value = (value * 31 + letter) % 1000003;
        return value;
    }

public:
    explicit Echo(const Setup &it) {
        const auto &gpu = it.device;
        mix(hash(cugate_text(gpu.name)), gpu.multiprocessors, gpu.threads_per_multiprocessor,
            gpu.blocks_per_multiprocessor, gpu.registers_per_multiprocessor, gpu.shared_memory_per_multiprocessor,
            gpu.memory, it.placement, it.max_hold, hash(gpus::current()));
    }

    void job_joined(const Job &job) override {
        job_changed(job);
        host::set_job_mode(job.id, Mode::Ask);
    }

    void job_changed(const Job &it) override {
        auto label = it.labels.contains("limit") ? it.labels.at("limit") : "";
        mix(1, it.id, hash(it.name), it.user, it.priority + 1000, it.weight, hash(label), hash(tenants::of_job(it.id)));
    }

    void job_left(JobId job) override { mix(2, job); }
    void client_joined(const Client &it) override { mix(3, it.id, it.job, hash(it.name)); }
    void client_left(JobId job, ClientId client) override { mix(4, job, client); }
    void queue_opened(const Queue &it) override {
        mix(5, it.id, it.client, it.job, it.thread, it.cuda_priority + 1000);
    }
    void queue_closed(JobId job, QueueId queue) override { mix(6, job, queue); }
    void queue_busy(JobId job, QueueId queue) override { mix(7, job, queue, host::now()); }
    void queue_waits(JobId job, QueueId queue, QueueId other) override { mix(8, job, queue, other); }
    void synchronized(JobId job, ClientId client, uint32_t thread) override { mix(9, job, client, thread); }
    void completed(const Work &it) override { mix(it.job, it.queue, it.launches, it.gpu_time, it.through); }
    void hint(JobId job, const std::string &key, const std::string &value) override {
        mix(job, hash(key), hash(value));
    }
    void memory_changed(JobId job, uint64_t bytes) override { mix(10, job, bytes); }
    void timer(uint32_t queue) override { host::release(held[queue]); }

    void queue_idle(JobId, QueueId queue) override {
        host::cancel_timer(queue);
        host::set_queue_mode(queue, sum % 4 ? std::nullopt : std::optional(Mode::Gated));
        host::set_metric("sum", sum);
    }

    bool allow_allocation(JobId job, uint64_t bytes) override {
        mix(11, job, bytes);
        return true;
    }

    void request_began(const Request &it) override {
        mix(12, it.id, it.job, it.client, it.thread, hash(it.name), it.arrival, it.deadline.value_or(1));
    }

    void request_ended(JobId job, RequestId request) override { mix(13, job, request); }

    void pending_changed(JobId job, QueueId queue, const Backlog &it) override {
        Backlog of_queue = pending::of_queue(queue), of_job = pending::of_job(job);
        mix(14, job, queue, it.launches, it.time, of_queue.launches, of_queue.time, of_job.launches, of_job.time);
    }

    void gpus_changed(JobId job) override {
        for (const std::string &gpu : gpus::others(job)) mix(15, job, hash(gpu));
    }

    void launch_started(const Launch &it) override {
        mix(it.id, it.job, it.queue, it.thread, it.kind, it.name_hash, it.grid.x, it.grid.y, it.grid.z, it.block.x,
            it.block.y, it.block.z, it.shared_memory, it.registers, it.bytes, it.estimate, hash(host::launch_name()));
    }

    Verdict launch(const Launch &launch) override {
        launches++;
        launch_started(launch);
        if (sum % 8) return Verdict::Run;
        held[launch.queue] = launch.id;
        host::set_timer(launch.queue, sum);
        return Verdict::Hold;
    }

    std::vector<uint8_t> save() override {
        auto bytes = reinterpret_cast<const uint8_t *>(&launches);
        return {bytes, bytes + sizeof launches};
    }

    void restore(uint32_t version, std::span<const uint8_t> saved) override {
        std::memcpy(&launches, saved.data(), sizeof launches);
        host::log(std::format("C++ takes over after {} launches, in {} bytes of version {}", launches, saved.size(),
                              version));
    }
};

CUGATE_EXPORT(Echo, .name = "echo", .state_version = 7);
