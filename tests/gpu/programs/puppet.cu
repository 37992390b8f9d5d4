// Does what each line of standard input says, and answers with a line of JSON.
#include <poll.h>

#include <iostream>
#include <string>

#include "common.cuh"

static __global__ void never_launched_before(unsigned *value) { *value = *value * 31 + 5; }

static bool input_waiting(int milliseconds) {
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, milliseconds) > 0;
}

static void run(const std::string &command, Chain &chain) {
    if (command == "launch") {
        // Says whether work that takes microseconds is still waiting much later.
        chain.launch(3);
        usleep(300000);
        printf("{\"stopped\": %s}\n", cudaStreamQuery(chain.stream) == cudaErrorNotReady ? "true" : "false");
        return;
    }
    if (command == "allocate") {
        size_t free, total, wanted = 4ull << 30;
        void *memory;
        MUST(cudaMalloc(&memory, wanted));
        MUST(cudaMemsetAsync(memory, 1, wanted, chain.stream));
        MUST(cudaMemGetInfo(&free, &total));
        chain.verify();
        MUST(cudaFree(memory));
        printf("{\"total\": %zu}\n", total);
        return;
    }
    if (command == "exit") exit(7);
    if (command == "bursts") {
        while (!input_waiting(10)) {
            spin<<<1, 1, 0, chain.stream>>>(300000);
            MUST(cudaStreamSynchronize(chain.stream));
        }
    } else if (command == "hog") {
        // Never idle: each batch is launched before the one ahead of it is waited for.
        cudaEvent_t previous;
        MUST(cudaEventCreateWithFlags(&previous, cudaEventDisableTiming));
        while (!input_waiting(0)) {
            MUST(cudaEventRecord(previous, chain.stream));
            for (int kernel = 0; kernel < 100; kernel++) spin<<<1, 1, 0, chain.stream>>>(500000);
            MUST(cudaEventSynchronize(previous));
        }
    } else if (command == "flood") {
        chain.launch(20000);
    } else if (command == "free") {
        void *memory;
        MUST(cudaMalloc(&memory, 64 << 20));
        MUST(cudaFree(memory));
    } else if (command == "load") {
        never_launched_before<<<1, 1, 0, chain.stream>>>(chain.value);
        chain.expect(5);
    } else if (command != "synchronize") {
        fprintf(stderr, "unknown command: %s\n", command.c_str());
        exit(2);
    }
    printf("{\"value\": %u}\n", chain.verify());
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    Chain chain(new_stream());
    spin<<<1, 1, 0, chain.stream>>>(1000);
    chain.launch(10);
    chain.verify();
    puts("{\"ready\": true}");
    for (std::string command; std::getline(std::cin, command);) run(command, chain);
}
