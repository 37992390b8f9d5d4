// Prints its settings, and aborts when a job joins. With `switch` off it moves jobs instead, and with `watch` on
// it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.
#include <cassert>
#include <iostream>

#include "sdk/cugate.hpp"

using namespace cugate;

static void print(const auto &...parts) { (std::cout << ... << parts) << '\n'; }

__attribute__((noinline)) static void explode(const Job &job) { assert(job.id == 0 && "on purpose"); }

class Faulty : public Policy {
    Nanos duration;
    double fraction;
    uint64_t count, free_bytes = 0;
    bool explodes, watches, is_out = false;
    JobId holder = 0, waiter = 0;
    int beginnings = 0, ends = 0, changes = 0;

    bool prints(int &so_far) const { return watches && so_far++ < 3; }

public:
    explicit Faulty(const Setup &setup)
        : duration(setup.duration("duration")), fraction(setup.fraction("fraction")), count(setup.count("count")),
          explodes(setup.is_on("switch")), watches(setup.is_on("watch")) {
        assert(parse::duration("2us") == 2 * microsecond && parse::fraction("50%") == 0.5);
        assert(!parse::count("many") && parse::is_on("no") == false);
        residency::manage();
    }

    void job_joined(const Job &job) override {
        if (watches) print("job ", job.id, " tenant [", tenants::of_job(job.id), "] gpu [", gpus::current(), "]");
        else print("read ", duration, " ", fraction, " ", count, " ", explodes, " mps ", sharing::under_mps());
        if (explodes) explode(job);
    }

    void card_changed(uint64_t bytes) override { free_bytes = bytes; }

    void residency_changed(JobId job, uint64_t on_card, uint64_t off_card, uint64_t fixed) override {
        if (on_card > off_card + fixed) holder = job;
    }

    void room_wanted(JobId job, uint64_t bytes) override {
        if (bytes == 0) return;
        waiter = job;
        if (job > 2) residency::refuse(job);
        else residency::evict(holder);
    }

    void move_began(JobId job, bool out) override { is_out = out && job == holder; }

    void move_ended(JobId job, bool done, Nanos took) override {
        print("moved ", job, " ", done, " ", took, " free ", free_bytes);
        if (is_out) residency::restore(waiter);
    }

    void gpus_changed(JobId job) override {
        std::string others;
        for (const auto &gpu : gpus::others(job)) others += (others.empty() ? "" : " ") + gpu;
        if (watches) print("job ", job, " others [", others, "]");
    }

    void request_began(const Request &it) override {
        if (!prints(beginnings)) return;
        print("began ", it.id, " job ", it.job, " client ", it.client, " thread ", it.thread, " [", it.name,
              "] arrival ", it.arrival, " due ", it.deadline ? std::to_string(*it.deadline) : "never");
    }

    void request_ended(JobId job, RequestId request) override {
        if (prints(ends)) print("ended ", request, " job ", job);
    }

    void pending_changed(JobId job, QueueId queue, const Backlog &backlog) override {
        if (!prints(changes)) return;
        Backlog of_queue = pending::of_queue(queue), of_job = pending::of_job(job);
        print("pending ", backlog.launches, " ", backlog.time, " queue ", queue, " has ", of_queue.launches, " ",
              of_queue.time, " job ", job, " has ", of_job.launches, " ", of_job.time);
    }
};

CUGATE_EXPORT(Faulty, .name = "faulty",
              .settings = {{"duration", " 1.5 MS", ""},
                           {"fraction", "25 %", ""},
                           {"count", "4", ""},
                           {"switch", "On", ""},
                           {"watch", "off", ""}});
