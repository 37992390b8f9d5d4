/* Memory that passes between streams, and between GPUs. */
#include <stdio.h>

#include "api.h"

int cuEventCreate(Handle *, unsigned), cuEventRecord(Handle, Handle), cuEventSynchronize(Handle),
    cuStreamWaitEvent(Handle, Handle, unsigned);

/* One stream allocates, and another that is always behind uses and frees. */
void run_pipeline(void) {
    Handle producer = new_stream(), consumer = new_stream(), made, used[2];
    uint64_t random = 1, all = UINT64_MAX, most;
    Buffer sums;
    MUST(cuMemPoolSetAttribute(pool, 4, &all));
    MUST(allocate(&sums, PLAIN, 16, consumer, &random));
    MUST(cuEventCreate(&made, 2) || cuEventCreate(&used[0], 2) || cuEventCreate(&used[1], 2));
    for (int round = 0; round < 60; round++) {
        Address address;
        MUST(cuMemAllocFromPoolAsync(&address, 32 * MIB, pool, producer));
        MUST(cuMemsetD8Async(address, round, 8, producer));
        MUST(cuEventRecord(made, producer) || cuStreamWaitEvent(consumer, made, 0));
        for (int launch = 0; launch < 100; launch++) {
            launch_mix(&sums, 0, round, consumer);
            expect_mix(&sums, 0, round);
        }
        MUST(cuMemcpyDtoDAsync_v2(sums.address + 8 + round % 8, address, 1, consumer));
        sums.expected[8 + round % 8] = round;
        MUST(cuMemFreeAsync(address, consumer) || cuEventRecord(used[round % 2], consumer));
        if (round > 0) MUST(cuEventSynchronize(used[(round - 1) % 2]));
    }
    verify(&sums, consumer);
    MUST(cuMemPoolGetAttribute(pool, 6, &most));
    printf("most %zu\n", most / MIB);
}

void cross_gpus(void) {
    Handle near = new_stream(), other;
    uint64_t random = 1;
    Buffer here, there;
    MUST(allocate(&here, PLAIN, 3 * MIB, near, &random) || cuStreamSynchronize(near));
    MUST(cuCtxCreate_v2(&other, 0, 1));
    Handle far = new_stream();
    MUST(allocate(&there, PLAIN, 3 * MIB, far, &random) || cuStreamSynchronize(far));
    puts("ready");
    getchar();
    MUST(cuMemcpyDtoDAsync_v2(there.address, here.address, here.size, far));
    there.expected = here.expected;
    verify(&there, far);
    puts("right");
}
