// Counts the programmatic dependent launches that start before their predecessor ends: in a stream, and in a graph.
#include <cstdio>

constexpr int LINKS = 500;

struct Times {
    unsigned long long start[LINKS], end[LINKS];
    unsigned hash;
};

static __device__ unsigned long long clock_now() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    return now;
}

static __global__ void chain_link(volatile Times *times, int place) {
    times->start[place] = clock_now();
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
    for (auto until = clock_now() + 100000; clock_now() < until;) {}
    times->hash = times->hash * 31 + place;
    times->end[place] = clock_now();
}

static int percent_overlapped(const Times *times, cudaStream_t stream) {
    int count = 0;
    if (cudaStreamSynchronize(stream) != cudaSuccess) return -1;
    for (int place = 1; place < LINKS; place++) count += times->start[place] < times->end[place - 1];
    return count * 100 / (LINKS - 1);
}

int main() {
    Times *times;
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, nullptr, &attribute, 1};
    cudaMallocHost(&times, sizeof *times);
    cudaStreamCreateWithFlags(&config.stream, cudaStreamNonBlocking);
    times->hash = 0;
    auto chain = [&] {
        for (int place = 0; place < LINKS; place++) cudaLaunchKernelEx(&config, chain_link, times, place);
    };

    // The first time, each is being measured.
    int in_stream = 0, in_graph = 0;
    for (int round = 0; round < 2; round++) chain(), in_stream = percent_overlapped(times, config.stream);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(config.stream, cudaStreamCaptureModeGlobal);
    chain();
    cudaStreamEndCapture(config.stream, &graph);
    cudaGraphInstantiate(&executable, graph);
    for (int round = 0; round < 2; round++)
        cudaGraphLaunch(executable, config.stream), in_graph = percent_overlapped(times, config.stream);
    printf("{\"stream\": %d, \"graph\": %d, \"hash\": %u}\n", in_stream, in_graph, times->hash);
    return cudaGetLastError() != cudaSuccess;
}
