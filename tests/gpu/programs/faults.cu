// Things that applications do and interposers break: faults capture|reset|deadlock
#include <cstring>

#include "common.cuh"

// Captures in each mode, with work pending elsewhere and a second stream that joins by an event.
static void capture() {
    Chain origin(new_stream()), joined(new_stream(cudaStreamDefault)), pending(new_stream()), legacy(cudaStreamLegacy);
    cudaEvent_t fork, join;
    MUST(cudaEventCreateWithFlags(&fork, cudaEventDisableTiming));
    MUST(cudaEventCreateWithFlags(&join, cudaEventDisableTiming));
    for (double begin = seconds(); seconds() < begin + 3;) {
        for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed}) {
            spin<<<1, 1, 0, pending.stream>>>(500000);
            for (Chain *chain : {&pending, &legacy, &joined, &origin}) chain->launch(2);

            MUST(cudaStreamBeginCapture(origin.stream, mode));
            origin.launch(2);
            MUST(cudaEventRecord(fork, origin.stream));
            MUST(cudaStreamWaitEvent(joined.stream, fork));
            joined.launch(3);
            usleep(10000);
            MUST(cudaEventRecord(join, joined.stream));
            MUST(cudaStreamWaitEvent(origin.stream, join));

            cudaGraph_t graph;
            size_t nodes = 0;
            cudaStreamCaptureStatus status;
            MUST(cudaStreamGetCaptureInfo(origin.stream, &status, nullptr, &graph));
            MUST(cudaGraphGetNodes(graph, nullptr, &nodes));
            if (nodes != 5) fprintf(stderr, "the graph has %zu nodes, not 5\n", nodes), _Exit(1);

            // The graph's nodes are not ordered after the joined stream's own earlier work.
            MUST(cudaStreamEndCapture(origin.stream, &graph));
            MUST(cudaStreamSynchronize(joined.stream));
            launch_and_destroy(graph, origin.stream);
            for (Chain *chain : {&pending, &legacy, &joined, &origin}) chain->verify();
        }
    }
    puts("every capture held");
}

// Resets the context with work in flight, then uses the new one, whose handles may repeat.
static void reset() {
    for (int round = 0; round < 3; round++) {
        Chain own(new_stream()), legacy(cudaStreamLegacy);
        own.launch(50);
        legacy.launch(50);
        printf("%u %u\n", own.verify(), legacy.verify());
        spin<<<1, 1, 0, own.stream>>>(5000000);
        own.launch(50);
        MUST(cudaDeviceReset());
    }
}

// Gives up after 20 s, so that a failure leaves no kernel on the GPU.
static __global__ void wait_for(volatile unsigned *flag, unsigned *saw) {
    for (unsigned long long begin = nanoseconds(); !*flag && nanoseconds() - begin < 20000000000ull;) {}
    *saw = *flag;
}

// One kernel spins until a later one on another stream has run, as collectives do.
static void deadlock() {
    Chain waiter(new_stream()), setter(new_stream());
    // Loading a kernel can wait for running ones, so both have run once before they overlap.
    setter.launch(1);
    setter.verify();
    wait_for<<<1, 1, 0, waiter.stream>>>(setter.value, waiter.value);
    MUST(cudaMemsetAsync(setter.value, 0, sizeof(unsigned), waiter.stream));
    MUST(cudaStreamSynchronize(waiter.stream));

    wait_for<<<1, 1, 0, waiter.stream>>>(setter.value, waiter.value);
    usleep(20000);
    fold<<<1, 1, 0, setter.stream>>>(setter.value, 42);
    waiter.expected = 42;
    printf("the waiting kernel saw %u\n", waiter.verify());
}

int main(int argc, char **argv) {
    const char *name = argc == 2 ? argv[1] : "";
    if (!strcmp(name, "capture")) capture();
    else if (!strcmp(name, "reset")) reset();
    else if (!strcmp(name, "deadlock")) deadlock();
    else return fputs("usage: faults capture|reset|deadlock\n", stderr), 2;
}
