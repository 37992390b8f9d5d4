// Pairing by resource use, as in Orion (Strati, Ma and Klimovic, EuroSys 2024): a batch job's kernel runs beside the
// service only if it is small and of the other kind.
#include <algorithm>
#include <deque>
#include <set>

#include "sdk/cugate.hpp"

using namespace cugate;

class Pairing : public Policy {
    // The launches of one batch queue, oldest first.
    struct Lane {
        std::deque<Launch> held, running;
    };

    cugate_device_t gpu;
    double small;
    Nanos budget, patience;
    std::map<JobId, Job> jobs;
    std::set<JobId> busy;
    std::map<QueueId, Lane> lanes;

    bool is_service(JobId job) { return jobs[job].priority > 0; }

    // The part of the GPU that a launch takes, by the resource of which it needs most. A graph counts as all of it.
    double size(const Launch &it) const {
        double blocks = 1. * it.grid.x * it.grid.y * it.grid.z, threads = 1. * it.block.x * it.block.y * it.block.z;
        double block = std::max({1. / gpu.blocks_per_multiprocessor, threads / gpu.threads_per_multiprocessor,
                                 threads * it.registers / gpu.registers_per_multiprocessor,
                                 1. * it.shared_memory / gpu.shared_memory_per_multiprocessor});
        return it.kind == CUGATE_LAUNCH_KIND_GRAPH ? 1 : block * blocks / gpu.multiprocessors;
    }

    bool may_run(const Launch &launch, const Lane &lane) {
        Nanos load = 0;
        for (const Launch &running : lane.running) load += running.estimate ? running.estimate : budget;
        const std::string &bound = jobs[launch.job].labels["bound"];
        for (JobId job : busy)
            if (is_service(job) && (size(launch) > small || bound == jobs[job].labels["bound"])) return false;
        return load < budget;
    }

    void admit(QueueId queue) {
        for (Lane &lane = lanes[queue]; !lane.held.empty() && may_run(lane.held.front(), lane); lane.held.pop_front()) {
            host::release(lane.held.front().id);
            host::set_timer(queue, patience);
            lane.running.push_back(lane.held.front());
        }
    }

    static void forget(std::deque<Launch> &launches, LaunchId through) {
        while (!launches.empty() && launches.front().id <= through) launches.pop_front();
    }

public:
    explicit Pairing(const Setup &setup)
        : gpu(setup.device), small(setup.fraction("small")), budget(setup.duration("budget")),
          patience(setup.duration("patience")) {}

    void job_joined(const Job &job) override { job_changed(job); }
    void job_changed(const Job &job) override {
        jobs[job.id] = job;
        host::set_job_mode(job.id, is_service(job.id) ? Mode::Open : Mode::Ask);
    }
    void job_left(JobId job) override { jobs.erase(job); }
    void queue_closed(JobId, QueueId queue) override { lanes.erase(queue); }

    void job_busy(JobId job) override { busy.insert(job); }
    void job_idle(JobId job) override {
        busy.erase(job);
        for (const auto &[queue, lane] : lanes) admit(queue);
    }

    Verdict launch(const Launch &launch) override {
        if (lanes[launch.queue].held.empty()) host::set_timer(launch.queue, patience);
        lanes[launch.queue].held.push_back(launch);
        admit(launch.queue);
        return Verdict::Hold;
    }
    void launch_started(const Launch &launch) override { forget(lanes[launch.queue].held, launch.id); }
    void completed(const Work &work) override {
        forget(lanes[work.queue].running, work.through);
        admit(work.queue);
    }

    // A queue that has stood still for too long gets all that it holds, so that nothing starves.
    void timer(QueueId queue) override {
        if (!lanes.contains(queue) || lanes[queue].held.empty()) return;
        host::release(lanes[queue].held.back().id);
        lanes[queue].held.clear();
    }
};

CUGATE_EXPORT(Pairing, .name = "pairing", .about = "Runs small kernels of batch jobs beside the service",
              .settings = {{"small", "40%", "The largest part of the GPU that such a kernel may take"},
                           {"budget", "200us", "The most work that a batch stream has on the GPU at once"},
                           {"patience", "100ms", "The longest that a batch stream stands still"}});
