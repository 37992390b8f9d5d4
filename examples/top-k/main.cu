// The vertices of highest degree in a random graph, found with Thrust and checked on the CPU.
#include <thrust/device_vector.h>
#include <thrust/for_each.h>
#include <thrust/functional.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

constexpr unsigned VERTICES = 1 << 20, EDGES = 1 << 23, K = 10;

struct CountEndpoint {
    unsigned *degrees;
    __device__ void operator()(unsigned vertex) const { atomicAdd(&degrees[vertex], 1); }
};

// Both ends of every edge. The lower of two draws makes some vertices far more popular than others.
static std::vector<unsigned> random_endpoints() {
    std::mt19937 random(1);
    std::vector<unsigned> endpoints(2 * EDGES);
    for (unsigned &vertex : endpoints) {
        unsigned first = random() % VERTICES, second = random() % VERTICES;
        vertex = std::min(first, second) * 2654435761u % VERTICES;
    }
    return endpoints;
}

int main() {
    std::vector<unsigned> endpoints = random_endpoints();

    thrust::device_vector<unsigned> on_gpu(endpoints), degrees(VERTICES, 0), vertices(VERTICES);
    thrust::for_each(on_gpu.begin(), on_gpu.end(), CountEndpoint{thrust::raw_pointer_cast(degrees.data())});
    thrust::sequence(vertices.begin(), vertices.end());
    thrust::stable_sort_by_key(degrees.begin(), degrees.end(), vertices.begin(), thrust::greater<unsigned>());

    std::vector<unsigned> degree_of(VERTICES), best(VERTICES);
    for (unsigned vertex : endpoints) degree_of[vertex]++;
    std::iota(best.begin(), best.end(), 0);
    std::partial_sort(best.begin(), best.begin() + K, best.end(), [&](unsigned a, unsigned b) {
        return degree_of[a] != degree_of[b] ? degree_of[a] > degree_of[b] : a < b;
    });

    bool right = true;
    for (unsigned rank = 0; rank < K; rank++) {
        unsigned vertex = vertices[rank], degree = degrees[rank];
        printf("%2u. vertex %7u, degree %u\n", rank + 1, vertex, degree);
        right = right && vertex == best[rank] && degree == degree_of[vertex];
    }
    puts(right ? "the CPU agrees" : "the CPU disagrees");
    return !right;
}
