/* Prints what the driver says of memory, which must not depend on who made it or where it is. */
#include <stdio.h>

#include "api.h"

#define SHOW(call) printf("%s: %d\n", #call, call)

static uint64_t attribute(int which, Address address) {
    uint64_t value = 0;
    MUST(cuPointerGetAttribute(&value, which, address));
    return value;
}

static void describe(const Buffer *buffer) {
    Address start, inside = buffer->address + 100;
    size_t size;
    MUST(cuMemGetAddressRange_v2(&start, &size, inside));
    printf("kind %d: range %ld+%zu type %lu device %lu", buffer->kind, (long)(start - buffer->address), size,
           attribute(2, inside), attribute(9, inside));
    Address on_gpu, on_host;
    MUST(cuPointerGetAttributes(2, (int[]){3, 4}, (void *[]){&on_gpu, &on_host}, inside));
    printf(" pointers %ld %ld %lu", (long)(attribute(3, inside) - inside), (long)(on_gpu - inside), on_host);
    printf(" host %d", cuPointerGetAttribute(&on_host, 4, inside));
    printf(" range %ld+%lu", (long)(attribute(11, inside) - buffer->address), attribute(12, inside));
    if (buffer->kind == MAPPED) {
        printf(" mapping %ld+%lu", (long)(attribute(19, inside) - buffer->address), attribute(18, inside));
    } else {
        printf(" context %d", attribute(1, inside) == (uintptr_t)context);
        printf(" pool %d", attribute(17, inside) == (uintptr_t)pool);
    }
    puts("");
}

static void show_pool(const char *when) {
    uint64_t figures[4];
    for (int index = 0; index < 4; index++) MUST(cuMemPoolGetAttribute(pool, 5 + index, &figures[index]));
    printf("%s: reserved %lu, at most %lu; used %lu, at most %lu\n", when, figures[0], figures[1], figures[2],
           figures[3]);
}

static void fail_in_capture(const Buffer *plain, Handle stream) {
    Handle graph;
    Address address;
    for (int call = 0; call < 2; call++) {
        MUST(cuStreamBeginCapture_v2(stream, 0));
        SHOW(call ? cuMemFree_v2(plain->address) : cuMemAlloc_v2(&address, 100));
        SHOW(cuStreamEndCapture(stream, &graph));
    }
}

/* Neither ends the context: the first fails, since it is not current. */
static void detach_twice(void) {
    Handle attached;
    if (cuCtxAttach(&attached, 0)) return;
    MUST(cuCtxSetCurrent(NULL));
    int refusal = cuCtxDetach(attached);
    SHOW(refusal);
    MUST(cuCtxSetCurrent(context));
    if (refusal) SHOW(cuCtxDetach(attached));
}

void ask_questions(void) {
    Buffer buffers[2 * KINDS];
    Handle stream = new_stream();
    uint64_t random = 1, handle, all = UINT64_MAX;
    Address address;
    size_t pitch;
    Properties found;
    for (int index = 0; index < 2 * KINDS; index++) {
        MUST(allocate(&buffers[index], index / 2, index % 2 ? 5 * MIB : 1024, stream, &random));
    }
    MUST(cuStreamSynchronize(stream));
    puts("ready");
    getchar();

    for (int index = 0; index < 2 * KINDS; index++) describe(&buffers[index]);
    SHOW(attribute(7, buffers[0].address) == attribute(7, buffers[2].address));
    SHOW(cuMemAlloc_v2(&address, 0));
    SHOW(cuMemAlloc_v2(NULL, 8));
    SHOW(cuMemAlloc_v2(&address, (size_t)1 << 45));
    SHOW(cuMemAllocPitch_v2(&address, &pitch, 100, 100, 3));
    SHOW(cuMemFree_v2(buffers[1].address + 512));
    SHOW(cuMemCreate(&handle, 1000, &on_device, 0));
    SHOW(cuMemRetainAllocationHandle(&handle, buffers[1].address));
    SHOW(cuMemRetainAllocationHandle(&handle, buffers[2 * MAPPED].address));
    SHOW(cuMemGetAllocationPropertiesFromHandle(&found, handle) || found.location != on_device.location);
    SHOW(cuMemRelease(handle));
    fail_in_capture(&buffers[0], stream);
    detach_twice();

    show_pool("in use");
    MUST(cuMemPoolSetAttribute(pool, 4, &all));
    for (int index = 0; index < 2 * KINDS; index++) {
        verify(&buffers[index], stream);
        release(&buffers[index], stream);
    }
    MUST(cuCtxSynchronize());
    show_pool("kept");
    MUST(cuMemPoolTrimTo(pool, 0));
    show_pool("trimmed");

    /* An allocation outlives its pool, and a plain one can be freed in a stream. */
    MUST(allocate(&buffers[0], POOL, MIB, stream, &random));
    MUST(allocate(&buffers[1], PLAIN, 3 * MIB, stream, &random));
    SHOW(cuMemPoolDestroy(pool));
    verify(&buffers[0], stream);
    SHOW(cuMemFree_v2(buffers[0].address));
    SHOW(cuMemFreeAsync(buffers[1].address, stream));
    MUST(allocate(&buffers[1], PLAIN, 3 * MIB, stream, &random));
    SHOW(cuDevicePrimaryCtxReset_v2(0));
    puts("reset");
    getchar();
}

void share(void) {
    Properties shareable = on_device;
    shareable.handle_types = 1;
    uint64_t handles[2];
    Address plain;
    char ipc[64];
    int descriptor;
    for (int index = 0; index < 2; index++) MUST(cuMemCreate(&handles[index], 4 * MIB, &shareable, 0));
    MUST(cuMemAlloc_v2(&plain, 2 * MIB));
    printf("ipc %d\n", cuIpcGetMemHandle(ipc, plain));
    MUST(cuMemAlloc_v2(&plain, 2 * MIB));
    MUST(cuPointerSetAttribute(&(int){1}, 6, plain));
    for (int index = 0; index < 2; index++) {
        printf("export %d\n", cuMemExportToShareableHandle(&descriptor, handles[index], 1, 0));
        getchar();
    }
}
