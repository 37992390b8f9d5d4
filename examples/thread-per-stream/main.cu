// Four threads, each with a stream, a priority and a launch shape of its own.
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

constexpr int THREADS = 4, LAUNCHES = 3;

static void must(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    _Exit(1);
}

extern "C" __global__ void count_threads(unsigned *total) { atomicAdd(total, 1); }

static void work(int index, unsigned *counted) {
    cudaStream_t stream;
    unsigned *total;
    must(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -index));
    must(cudaMalloc(&total, sizeof *total));
    must(cudaMemsetAsync(total, 0, sizeof *total, stream));
    for (int launch = 0; launch < LAUNCHES; launch++) {
        count_threads<<<dim3(index + 1, 2, 3), dim3(32, index + 1, 2), 1024 * index, stream>>>(total);
        must(cudaGetLastError());
    }
    must(cudaStreamSynchronize(stream));
    must(cudaMemcpyAsync(counted, total, sizeof *total, cudaMemcpyDeviceToHost, stream));
    must(cudaStreamSynchronize(stream));
    must(cudaFree(total));
    must(cudaStreamDestroy(stream));
}

int main() {
    unsigned counted[THREADS];
    std::vector<std::thread> threads;
    for (int index = 0; index < THREADS; index++) threads.emplace_back(work, index, &counted[index]);
    for (auto &thread : threads) thread.join();

    int wrong = 0;
    for (int index = 0; index < THREADS; index++) {
        unsigned expected = LAUNCHES * 6 * 64 * (index + 1) * (index + 1);
        printf("priority %2d: %u GPU threads ran, %u expected\n", -index, counted[index], expected);
        wrong += counted[index] != expected;
    }
    return wrong != 0;
}
