#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "odometer",
    .about = "Counts launches",
    .state_version = 1,
};

static uint64_t launches;

void policy_completed(const cugate_work_t *work) {
    launches += work->launches;
    cugate_set_metric("launches", (double)launches);
}

const void *policy_save(size_t *size) {
    *size = sizeof launches;
    return &launches;
}
