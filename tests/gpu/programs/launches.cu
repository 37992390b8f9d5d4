// Every way to launch, on every kind of stream, from the main thread and from short-lived ones.
#include <thread>
#include <vector>

#include "common.cuh"

static unsigned launch_every_way(cudaStream_t stream) {
    Chain chain(stream);
    spin<<<1, 1, 0, stream>>>(300000);
    chain.launch(20);

    unsigned term = 7;
    void *arguments[] = {&chain.value, &term};
    MUST(cudaLaunchCooperativeKernel((void *)fold, 1, 1, arguments, 0, stream));
    chain.expect(term);

    cudaLaunchConfig_t config = {};
    config.gridDim = config.blockDim = 1;
    config.stream = stream;
    MUST(cudaLaunchKernelEx(&config, fold, chain.value, term));
    chain.expect(term);
    return chain.verify();
}

static unsigned launch_graph(cudaStream_t stream) {
    Chain chain(stream);
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    chain.launch(5);
    cudaGraph_t graph;
    MUST(cudaStreamEndCapture(stream, &graph));
    launch_and_destroy(graph, stream);
    return chain.verify();
}

int main() {
    cudaStream_t streams[] = {nullptr, cudaStreamLegacy, cudaStreamPerThread, new_stream(), new_stream(cudaStreamDefault)};
    for (cudaStream_t stream : streams) printf("stream %u\n", launch_every_way(stream));
    printf("graph %u\n", launch_graph(new_stream()));
    printf("graph %u\n", launch_graph(cudaStreamPerThread));

    unsigned results[4];
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) threads.emplace_back([&, i] { results[i] = launch_every_way(streams[i]); });
    for (auto &thread : threads) thread.join();
    for (unsigned result : results) printf("thread %u\n", result);
}
