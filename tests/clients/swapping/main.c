/* Programs whose memory is moved under them. tests/clients/README.md lists them. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

/* Compile in this folder, where the assembler finds the file. */
__asm__(".pushsection .rodata\nkernels: .incbin \"../workload/kernels.ptx\"\n.byte 0\n.popsection");
extern const char kernels[] __attribute__((visibility("hidden")));

Handle context, pool;
static Handle mix;

void must(int status, const char *call) {
    if (!status) return;
    fprintf(stderr, "%s gave %d\n", call, status);
    exit(70);
}

Handle new_stream(void) {
    Handle stream;
    MUST(cuStreamCreate(&stream, 1));
    return stream;
}

int is_told(void) { return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0; }

void launch_mix(const Buffer *buffer, size_t offset, uint64_t value, Handle stream) {
    uint64_t word = buffer->address + offset, nanoseconds = 20000;
    MUST(cuLaunchKernel(mix, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&word, &value, &nanoseconds}, NULL));
}

static enum Kind kind_named(const char *name) {
    const char *names[KINDS] = {"plain", "pitched", "async", "pool", "mapped"};
    enum Kind kind = 0;
    while (kind < KINDS && strcmp(names[kind], name)) kind++;
    MUST(kind == KINDS);
    return kind;
}

static void work(Buffer *buffer, Handle stream, uint64_t *random) {
    for (int launch = 0; launch < 20; launch++) {
        size_t offset = next(random) % (buffer->size / 8) * 8;
        launch_mix(buffer, offset, launch, stream);
        expect_mix(buffer, offset, launch);
    }
    MUST(cuStreamSynchronize(stream));
}

/* A busy one works until it is told to stop, and another once for each line. */
static void keep(int is_busy, enum Kind kind, size_t size, int count) {
    Buffer *buffers = calloc(count, sizeof *buffers);
    Handle stream = new_stream();
    uint64_t random = size;
    for (int index = 0; index < count; index++) {
        int status = allocate(&buffers[index], kind, size, stream, &random);
        if (status) exit(printf("status %d\n", status) < 0);
    }
    MUST(cuStreamSynchronize(stream));
    puts("status 0");
    for (long round = 1; is_busy ? !is_told() : getchar() != EOF; round++) {
        work(&buffers[round % count], stream, &random);
        for (int index = 0; index < count && !is_busy; index++) verify(&buffers[index], stream);
        if (!is_busy) printf("round %ld\n", round);
    }
    for (int index = 0; index < count; index++) verify(&buffers[index], stream);
    puts("right");
}

int main(int count, char **words) {
    Handle module;
    setvbuf(stdout, NULL, _IOLBF, 0);
    MUST(count < 2 || cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuModuleLoadData(&module, kernels));
    MUST(cuModuleGetFunction(&mix, module, "cugate_mix"));
    MUST(cuMemPoolCreate(&pool, &on_device));
    printf("pid %d\n", getpid());
    if (!strcmp(words[1], "random") && count == 4) {
        run_random(atol(words[2]), atoi(words[3]));
    } else if (!strcmp(words[1], "questions")) {
        ask_questions();
    } else if (!strcmp(words[1], "pipeline")) {
        run_pipeline();
    } else if (!strcmp(words[1], "two-gpus")) {
        cross_gpus();
    } else if (!strcmp(words[1], "share")) {
        share();
    } else {
        MUST(count < 4);
        keep(!strcmp(words[1], "busy"), kind_named(words[2]), atol(words[3]) << 10, count > 4 ? atoi(words[4]) : 1);
    }
}
