/* Measures an allocation and its free, through cugate's hooks and past them in turn, within one process. For each line
 * of standard input, which gives `plain` or `pool` and a number of bytes, it prints a line of JSON. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "timing.h"

enum { ROUNDS = 201, PAIRS = 20 };

/* The driver's, then cugate's. */
static struct Calls {
    int (*allocate)(void **, size_t), (*free)(void *);
    int (*allocate_on)(void **, size_t, void *), (*free_on)(void *, void *);
} ways[2];
static void *stream;

static double microseconds(const struct Calls *calls, int pooled, size_t bytes) {
    double began = now();
    for (int pair = 0; pair < PAIRS; pair++) {
        void *address;
        must("allocate", pooled ? calls->allocate_on(&address, bytes, stream) : calls->allocate(&address, bytes));
        must("free", pooled ? calls->free_on(address, stream) : calls->free(address));
    }
    return (now() - began) * 1e6 / PAIRS;
}

int main(void) {
    void *context, *pool, *kept, *(*lookups[])(void *, const char *) = {dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"), dlsym};
    open_driver();
    for (int way = 0; way < 2; way++)
        ways[way] = (struct Calls){lookups[way](driver, "cuMemAlloc_v2"), lookups[way](driver, "cuMemFree_v2"),
                                   lookups[way](driver, "cuMemAllocAsync"), lookups[way](driver, "cuMemFreeAsync")};
    must("finding cugate's hooks", ways[0].allocate == ways[1].allocate);
    CALL("cuInit", (unsigned), 0);
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    CALL("cuCtxSetCurrent", (void *), context);
    CALL("cuStreamCreate", (void **, unsigned), &stream, 1);
    CALL("cuDeviceGetDefaultMemPool", (void **, int), &pool, 0);
    CALL("cuMemPoolSetAttribute", (void *, int, void *), pool, 4 /* release threshold */, &(size_t){-1});
    /* Small allocations then share a page that is open already, which is the fastest case. */
    must("allocate", ways[1].allocate(&kept, 256));

    char kind[8];
    for (size_t bytes; scanf("%7s %zu", kind, &bytes) == 2;) {
        double times[2][ROUNDS];
        for (int turn = 0; turn < 2 * ROUNDS; turn++) {
            int way = (turn ^ turn >> 1) & 1;
            times[way][turn / 2] = microseconds(&ways[way], !strcmp(kind, "pool"), bytes);
        }
        printf("{\"native_us\": %f, \"us\": %f}\n", median(times[0], ROUNDS), median(times[1], ROUNDS));
    }
}
