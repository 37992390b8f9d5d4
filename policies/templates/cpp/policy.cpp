#include <algorithm>
#include <deque>

#include "sdk/cugate.hpp"

using namespace cugate;

class Turns : public Policy {
public:
    explicit Turns(const Setup &setup) : slice(setup.duration("slice")) {}

    void job_busy(JobId job) override {
        line.push_front(job);
        schedule();
    }

    void job_idle(JobId job) override {
        std::erase(line, job);
        schedule();
    }

    void timer(uint32_t /* token */) override {
        if (!line.empty()) std::rotate(line.begin(), line.end() - 1, line.end());
        schedule();
    }

private:
    void schedule() const {
        for (JobId job : line) host::set_job_mode(job, job == line.front() ? Mode::Gated : Mode::Closed);
        if (line.size() > 1) host::set_timer(0, slice);
    }

    Nanos slice;
    std::deque<JobId> line; // The busy jobs. The one in front has the GPU.
};

CUGATE_EXPORT(Turns, .name = "my-policy", .about = "Busy jobs take turns, and one that has just woken goes first",
              .settings = {{"slice", "10ms", "The length of a turn"}});
