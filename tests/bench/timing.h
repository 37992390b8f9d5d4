/* What the programs that time the driver's calls share. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *driver;

static void open_driver(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) fprintf(stderr, "%s\n", dlerror()), exit(1);
}

static void *find(const char *name) {
    void *function = dlsym(driver, name);
    if (!function) fprintf(stderr, "%s\n", dlerror()), exit(1);
    return function;
}

static void must(const char *what, int status) {
    if (status) fprintf(stderr, "%s: CUDA error %d\n", what, status), exit(1);
}

#define CALL(name, types, ...) must(name, ((int(*) types)find(name))(__VA_ARGS__))

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}
