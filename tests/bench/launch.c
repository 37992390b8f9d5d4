/* Measures launches of an empty kernel through the driver API. It prints a line of JSON about its own
 * start-up, then one for each line of standard input, which gives a number of threads and of rounds. */
#define _GNU_SOURCE
#include <pthread.h>

#include "timing.h"

/* A round is far shorter than the driver's queue, so no launch waits for the GPU. */
enum { MOST_THREADS = 8, MOST_ROUNDS = 1000, ROUND = 200 };

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry empty() { ret; }\n";

static void *context, *kernel, *streams[MOST_THREADS];
static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
static int (*synchronize)(void *), (*make_current)(void *);
static pthread_barrier_t together;
static int rounds;
static double began[MOST_ROUNDS][MOST_THREADS], ended[MOST_ROUNDS][MOST_THREADS];

static void launch_some(int count, void *stream) {
    while (count--) must("launch", launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

static void *run_rounds(void *argument) {
    long thread = (long)argument;
    must("make current", make_current(context));
    for (int round = 0; round < rounds; round++) {
        pthread_barrier_wait(&together);
        began[round][thread] = now();
        launch_some(ROUND, streams[thread]);
        ended[round][thread] = now();
        must("synchronize", synchronize(streams[thread]));
    }
    return NULL;
}

/* The median over rounds of the wall time per launch, of all threads together. */
static void measure(int threads) {
    pthread_t handles[MOST_THREADS];
    double spans[MOST_ROUNDS];
    for (int thread = 0; thread < threads; thread++)
        if (!streams[thread]) CALL("cuStreamCreate", (void **, unsigned), &streams[thread], 1 /* non-blocking */);
    pthread_barrier_init(&together, NULL, threads);
    for (long thread = 0; thread < threads; thread++) pthread_create(&handles[thread], NULL, run_rounds, (void *)thread);
    for (int thread = 0; thread < threads; thread++) pthread_join(handles[thread], NULL);
    pthread_barrier_destroy(&together);

    for (int round = 0; round < rounds; round++) {
        qsort(began[round], threads, sizeof(double), ascending);
        qsort(ended[round], threads, sizeof(double), ascending);
        spans[round] = ended[round][threads - 1] - began[round][0];
    }
    printf("{\"launch_us\": %f}\n", median(spans, rounds) * 1e6 / ROUND / threads);
}

static double resident_megabytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) perror("/proc/self/statm"), exit(1);
    fclose(file);
    return pages * 4096 / 1e6;
}

int main(void) {
    double entered = now();
    open_driver();
    launch = find("cuLaunchKernel");
    synchronize = find("cuStreamSynchronize");
    make_current = find("cuCtxSetCurrent");

    void *module;
    CALL("cuInit", (unsigned), 0);
    double initialised = now();
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    must("make current", make_current(context));
    double retained = now();
    CALL("cuModuleLoadData", (void **, const void *), &module, PTX);
    CALL("cuModuleGetFunction", (void **, void *, const char *), &kernel, module, "empty");
    CALL("cuStreamCreate", (void **, unsigned), &streams[0], 1);
    launch_some(1, streams[0]);
    must("synchronize", synchronize(streams[0]));
    double ready = now();
    printf("{\"ready\": %f, \"init_ms\": %f, \"context_ms\": %f, \"first_launch_ms\": %f, \"resident_mb\": %f}\n", ready,
           (initialised - entered) * 1e3, (retained - initialised) * 1e3, (ready - retained) * 1e3, resident_megabytes());

    for (int threads; scanf("%d %d", &threads, &rounds) == 2; measure(threads))
        if (threads < 1 || threads > MOST_THREADS || rounds < 1 || rounds > MOST_ROUNDS)
            return fprintf(stderr, "give 1-%d threads and 1-%d rounds\n", MOST_THREADS, MOST_ROUNDS), 2;
}
