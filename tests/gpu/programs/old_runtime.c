/* Launches through a given libcudart, registering the kernel as that release's nvcc would:
 * old_runtime LIBCUDART FATBIN */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { unsigned x, y, z; } dim3;

static void *runtime;

static void *find(const char *name) {
    void *function = dlsym(runtime, name);
    if (!function) fprintf(stderr, "%s\n", dlerror()), exit(1);
    return function;
}

#define CALL(result, name, types, ...) ((result(*) types)find(name))(__VA_ARGS__)
#define MUST(name, ...) must(name, CALL(int, name, __VA_ARGS__))

static void must(const char *name, int status) {
    if (status) fprintf(stderr, "%s: error %d\n", name, status), exit(1);
}

int main(int argc, char **argv) {
    static unsigned long long fatbin[1 << 14];
    static struct { int magic, version; void *data, *unused; } wrapper = {0x466243b1, 1, fatbin, NULL};
    static char kernel;

    if (argc != 3) return fputs("usage: old_runtime LIBCUDART FATBIN\n", stderr), 2;
    if (!(runtime = dlopen(argv[1], RTLD_NOW))) return fprintf(stderr, "%s\n", dlerror()), 1;
    FILE *file = fopen(argv[2], "rb");
    if (!file || !fread(fatbin, 1, sizeof fatbin, file)) return perror(argv[2]), 1;

    void **module = CALL(void **, "__cudaRegisterFatBinary", (void *), &wrapper);
    CALL(void, "__cudaRegisterFunction", (void **, char *, char *, char *, int, void *, void *, void *, void *, int *),
         module, &kernel, "add", "add", -1, NULL, NULL, NULL, NULL, NULL);
    CALL(void, "__cudaRegisterFatBinaryEnd", (void **), module);

    int version;
    unsigned found, term = 3;
    void *total, *stream, *arguments[] = {&total, &term};
    dim3 grid = {2, 1, 1}, block = {32, 1, 1};
    MUST("cudaRuntimeGetVersion", (int *), &version);
    MUST("cudaMalloc", (void **, size_t), &total, sizeof found);
    MUST("cudaMemset", (void *, int, size_t), total, 0, sizeof found);
    MUST("cudaStreamCreate", (void **), &stream);
    for (int launch = 0; launch < 10; launch++)
        MUST("cudaLaunchKernel", (void *, dim3, dim3, void **, size_t, void *), &kernel, grid, block, arguments, 0,
             launch % 2 ? stream : NULL);
    MUST("cudaMemcpy", (void *, void *, size_t, int), &found, total, sizeof found, 2 /* device to host */);
    printf("runtime %d computed %u\n", version, found);
    CALL(void, "__cudaUnregisterFatBinary", (void **), module);
    return found != 10 * 64 * term;
}
