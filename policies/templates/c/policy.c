#include <assert.h>
#include <string.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "my-policy",
    .about = "Busy jobs take turns, and one that has just woken goes first",
    .settings = {{"slice", "10ms", "The length of a turn"}},
};

static cugate_nanos_t slice;
// The busy jobs. The one in front has the GPU.
static cugate_job_id_t line[4096];
static size_t length;

static void schedule(void) {
    for (size_t place = 0; place < length; place++)
        cugate_set_job_mode(line[place], place == 0 ? CUGATE_MODE_GATED : CUGATE_MODE_CLOSED);
    if (length > 1) cugate_set_timer(0, slice);
}

void policy_configure(const cugate_setup_t *setup) { slice = cugate_duration(setup, "slice"); }

void policy_job_busy(cugate_job_id_t job) {
    assert(length < sizeof line / sizeof *line);
    memmove(line + 1, line, length++ * sizeof *line);
    line[0] = job;
    schedule();
}

void policy_job_idle(cugate_job_id_t job) {
    size_t kept = 0;
    for (size_t place = 0; place < length; place++)
        if (line[place] != job) line[kept++] = line[place];
    length = kept;
    schedule();
}

void policy_timer(uint32_t token) {
    if (length > 0) policy_job_busy(line[--length]);
}
