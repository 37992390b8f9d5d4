/* Programs that use CUDA graphs in every way. ../README.md lists them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api.h"

/* Compile in this folder, where the assembler finds the file. */
__asm__(".pushsection .rodata\nptx: .incbin \"../workload/kernels.ptx\"\n.byte 0\n.popsection");
extern const char ptx[] __attribute__((visibility("hidden")));

Handle context, streams[STREAMS];
Address words;
static Handle function;

void must(int status, const char *call) {
    if (!status) return;
    fprintf(stderr, "%s failed with %d\n", call, status);
    exit(70);
}

Kernel mix(int word, uint64_t value, uint64_t microseconds) {
    static uint64_t arguments[3];
    static void *pointers[] = {arguments, arguments + 1, arguments + 2};
    arguments[0] = words + 8 * word, arguments[1] = value, arguments[2] = microseconds * 1000;
    return (Kernel){function, {1, 1, 1}, {1, 1, 1}, 0, pointers, NULL, NULL, NULL};
}

/* A row of kernels on word 0. It ends with `last`. */
static Handle row(long kernels, uint64_t value, uint64_t microseconds, Handle *last) {
    Handle graph, before = NULL;
    MUST(cuGraphCreate(&graph, 0));
    for (Kernel kernel = mix(0, value, microseconds); kernels--; before = *last)
        MUST(cuGraphAddKernelNode_v2(last, graph, &before, before != NULL, &kernel));
    return graph;
}

static void print_result(void) {
    uint64_t word;
    MUST(cuCtxSynchronize());
    MUST(cuMemcpyDtoH_v2(&word, words, sizeof word));
    printf("result %" PRIu64 "\n", word);
}

static void launch_twice(Handle graph, uint64_t flags) {
    Handle executable;
    MUST(cuGraphInstantiateWithFlags(&executable, graph, flags));
    for (int round = 0; round < 2; round++) MUST(cuGraphLaunch(executable, streams[0]));
    print_result();
}

static void run_ungatable(void) {
    enum { PINNED = 1, DEVICE = 1, DEVICE_UPDATABLE = 13, SIZE = 13, ADDRESS };
    Handle last, allocated, graph = row(4, 1, 200, &last);
    uint64_t allocation[15] = {PINNED, DEVICE, [SIZE] = 4096};
    MUST(cuGraphAddMemAllocNode(&allocated, graph, &last, 1, allocation));
    MUST(cuGraphAddMemFreeNode(&last, graph, &allocated, 1, allocation[ADDRESS]));
    launch_twice(graph, 0);
    launch_twice(row(4, 2, 200, &last), DEVICE_LAUNCH);
    graph = row(4, 3, 200, &last);
    MUST(cuGraphKernelNodeSetAttribute(last, DEVICE_UPDATABLE, &(uint64_t[8]){1}));
    launch_twice(graph, 0);

    Handle memset, executable;
    graph = row(4, 4, 200, &last);
    MUST(cuGraphAddMemsetNode(&memset, graph, &last, 1, &(Memset){words + 8, 0, 1, 1, 1, 1, context}, context));
    MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (unsigned enabled = 0; enabled < 2; enabled++) MUST(cuGraphNodeSetEnabled(executable, memset, enabled));
    MUST(cuGraphExecUpdate_v2(executable, graph, &(Handle[3]){0}));
    MUST(cuGraphLaunch(executable, streams[0]));
    print_result();
}

static Handle lasting;
static _Atomic int released[2];

static void release(void *flag) { *(_Atomic int *)flag = 1; }

static void replay(int times) {
    while (times--) MUST(cuGraphLaunch(lasting, streams[0])), print_result();
}

static Handle row_with_object(int index) {
    Handle last, object, graph = row(4, index, 200, &last);
    MUST(cuUserObjectCreate(&object, (void *)&released[index], release, 1, 1));
    MUST(cuGraphRetainUserObject(graph, object, 1, 1));
    return graph;
}

/* NCCL waits like this, with no limit. */
static void await_release(int index) {
    for (int tries = 0; !released[index] && tries < 5000; tries++) usleep(1000);
    printf("object %d released: %d\n", index, released[index]);
}

static void destroy_lasting(void) {
    printf("destroy %d\n", cuGraphExecDestroy(lasting));
    await_release(1);
}

/* A user object ends at an update, and another in a destructor at exit. */
static void run_objects(long launches) {
    for (int index = 0; index < 2; index++) {
        Handle graph = row_with_object(index);
        MUST(index ? cuGraphExecUpdate_v2(lasting, graph, &(Handle[3]){0}) : cuGraphInstantiateWithFlags(&lasting, graph, 0));
        MUST(cuGraphDestroy(graph));
        if (index) await_release(0);
        replay(launches);
    }
}

/* An executable is launched and changed while another stream is captured in global mode. */
static void run_beside_capture(void) {
    Handle last, captured, graph = row(4, 1, 200, &last);
    MUST(cuGraphInstantiateWithFlags(&lasting, graph, 0));
    replay(2);
    for (int round = 0; round < 6; round++) {
        MUST(cuStreamBeginCapture_v2(streams[1], 0));
        if (round == 3) printf("update %d ", cuGraphExecUpdate_v2(lasting, graph, &(Handle[3]){0}));
        printf("launch %d ", cuGraphLaunch(lasting, streams[0]));
        /* This fails, and so the twin is dropped. */
        if (round == 5) printf("update %d ", cuGraphExecUpdate_v2(lasting, row(3, 1, 200, &last), &(Handle[3]){0}));
        printf("capture %d ", cuStreamEndCapture(streams[1], &captured));
        print_result();
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void run_churn(const char *how, long rounds, long kernels, long length) {
    Handle last, executable, other, first = row(kernels, 0, length, &last);
    MUST(cuGraphInstantiateWithFlags(&executable, first, 0));
    double changing = 0, began = microseconds();
    for (long round = 1; round <= rounds; round++) {
        Handle graph = strcmp(how, "set") ? row(kernels, round, length, &other) : NULL;
        Kernel kernel = mix(0, round, length);
        changing -= microseconds();
        if (!graph) {
            MUST(cuGraphExecKernelNodeSetParams_v2(executable, last, &kernel));
        } else if (!strcmp(how, "update")) {
            MUST(cuGraphExecUpdate_v2(executable, graph, &(Handle[3]){0}));
        } else {
            MUST(cuGraphExecDestroy(executable));
            MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
        }
        changing += microseconds();
        if (graph) MUST(cuGraphDestroy(graph));
        MUST(cuGraphLaunch(executable, streams[0]));
        MUST(cuCtxSynchronize());
    }
    fprintf(stderr, "{\"round_us\": %f, \"change_us\": %f}\n", (microseconds() - began) / rounds, changing / rounds);
    print_result();
    /* The simulated driver gives out free handles first, so their spread shows how many objects there are. */
    MUST(cuGraphExecDestroy(executable));
    uintptr_t highest = 0;
    for (int count = 0; count < 64; count++) {
        MUST(cuGraphCreate(&other, 0));
        highest = (uintptr_t)other > highest ? (uintptr_t)other : highest;
    }
    fprintf(stderr, "graphs %" PRIuPTR "\n", (highest - (uintptr_t)first) / 64);
}

int main(int count, char **arguments) {
    Handle module;
    MUST(cuInit(0));
    /* So early, it runs after the exit handler of a preloaded library. */
    if (count == 3 && !strcmp(arguments[1], "objects")) atexit(destroy_lasting);
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuModuleLoadData(&module, ptx));
    MUST(cuModuleGetFunction(&function, module, "cugate_mix"));
    MUST(cuMemAlloc_v2(&words, 8 * WORDS));
    MUST(cuMemsetD8_v2(words, 0, 8 * WORDS));
    for (int index = 0; index < STREAMS; index++) MUST(cuStreamCreate(&streams[index], 1));
    MUST(cuCtxSynchronize());
    if (count == 4 && !strcmp(arguments[1], "random")) {
        run_random(atol(arguments[2]), atol(arguments[3]));
    } else if (count == 6 && !strcmp(arguments[1], "churn")) {
        run_churn(arguments[2], atol(arguments[3]), atol(arguments[4]), atol(arguments[5]));
    } else if (count == 2 && !strcmp(arguments[1], "ungatable")) {
        run_ungatable();
    } else if (count == 3 && !strcmp(arguments[1], "objects")) {
        run_objects(atol(arguments[2]));
    } else if (count == 2 && !strcmp(arguments[1], "beside-capture")) {
        run_beside_capture();
    } else {
        fputs("usage: see tests/clients/README.md\n", stderr);
        return 2;
    }
    return 0;
}
