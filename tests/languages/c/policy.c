// Prints its settings, and aborts when a job joins.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "faulty",
    .settings = {{"duration", " 1.5 MS", ""}, {"fraction", "25 %", ""}, {"count", "4", ""}, {"switch", "On", ""}},
};

static char values[100];

void policy_configure(const cugate_setup_t *setup) {
    snprintf(values, sizeof values, "%" PRIu64 " %g %" PRIu64 " %d", cugate_duration(setup, "duration"),
             cugate_fraction(setup, "fraction"), cugate_count(setup, "count"), cugate_switch(setup, "switch"));
}

__attribute__((noinline)) static void explode(const cugate_job_t *job) { assert(job->id == 0 && "on purpose"); }

void policy_job_joined(const cugate_job_t *job) {
    printf("read %s mps %d\n", values, cugate_under_mps());
    explode(job);
}
