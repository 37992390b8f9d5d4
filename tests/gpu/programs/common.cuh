// Shared by the programs that check.py builds.
#pragma once
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#define MUST(call)                                                                         \
    do {                                                                                   \
        cudaError_t status_ = (call);                                                      \
        if (status_ != cudaSuccess) {                                                      \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #call, cudaGetErrorName(status_)); \
            _Exit(1);                                                                      \
        }                                                                                  \
    } while (0)

static __device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void spin(unsigned long long duration) {
    for (unsigned long long begin = nanoseconds(); nanoseconds() - begin < duration;) {}
}

// Folds `term` into `value` so that a lost, repeated or reordered launch changes the result.
static __global__ void fold(unsigned *value, unsigned term) { *value = *value * 31 + term; }

inline double seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A stream and the value that its launches fold into, with the CPU's own copy of the answer.
struct Chain {
    cudaStream_t stream;
    unsigned *value, expected = 0;

    explicit Chain(cudaStream_t on) : stream(on) {
        MUST(cudaMalloc(&value, sizeof *value));
        MUST(cudaMemsetAsync(value, 0, sizeof *value, stream));
    }

    void expect(unsigned term) { expected = expected * 31 + term; }

    void launch(unsigned count) {
        for (unsigned term = 1; term <= count; term++) {
            fold<<<1, 1, 0, stream>>>(value, term);
            expect(term);
        }
        MUST(cudaGetLastError());
    }

    // Waits for the stream, and exits unless the GPU's value is the expected one.
    unsigned verify() {
        unsigned found;
        MUST(cudaMemcpyAsync(&found, value, sizeof found, cudaMemcpyDeviceToHost, stream));
        MUST(cudaStreamSynchronize(stream));
        if (found == expected) return found;
        fprintf(stderr, "the GPU computed %u, not %u\n", found, expected);
        _Exit(1);
    }
};

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream;
    MUST(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

inline void launch_and_destroy(cudaGraph_t graph, cudaStream_t stream) {
    cudaGraphExec_t executable;
    MUST(cudaGraphInstantiate(&executable, graph));
    MUST(cudaGraphLaunch(executable, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaGraphExecDestroy(executable));
    MUST(cudaGraphDestroy(graph));
}
