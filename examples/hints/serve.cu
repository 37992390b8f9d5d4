// Tells the policy where each request begins and ends, and when it is due.
#include <unistd.h>

#include <cstdio>

#include "cugate.h"

__global__ void answer() { __nanosleep(100000); }

int main() {
    cudaFree(nullptr);
    cugate_send_hint("model", "sleepy");
    for (int request = 0; request < 5; request++) {
        uint64_t id = cugate_request_open("answer", 0, 20000);
        answer<<<1, 1>>>();
        cudaError_t status = cudaDeviceSynchronize();
        cugate_request_close(id);
        if (status != cudaSuccess) {
            fprintf(stderr, "%s\n", cudaGetErrorString(status));
            return 1;
        }
        usleep(10000);
    }
    puts("served 5 requests");
}
