#include <inttypes.h>
#include <string.h>

#include "sdk/cugate_sdk.h"

const policy_description_t policy_description = {
    .name = "odometer",
    .about = "Counts launches and GPU time",
    .state_version = 2,
};

static struct {
    uint64_t launches;
    cugate_nanos_t gpu_time;
} total;

void policy_completed(const cugate_work_t *work) {
    total.launches += work->launches;
    total.gpu_time += work->gpu_time;
    cugate_set_metric("launches", (double)total.launches);
    cugate_set_metric("gpu_seconds", (double)total.gpu_time / CUGATE_SECOND);
}

const void *policy_save(size_t *size) {
    *size = sizeof total;
    return &total;
}

void policy_restore(uint32_t version, const void *saved, size_t size) {
    if (version == 1 && size == sizeof total.launches) memcpy(&total.launches, saved, size);
    else if (version == 2 && size == sizeof total) memcpy(&total, saved, size);
    else return;
    cugate_log("carrying on from %" PRIu64 " launches, saved as version %" PRIu32, total.launches, version);
}
