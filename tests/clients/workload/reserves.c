/* Commands for memory that the driver keeps: in the default pool, for graphs, and for kernels. Sizes are in MiB. */
#include <stdio.h>
#include <string.h>

#include "workload.h"

enum { RELEASE_THRESHOLD = 4, POOL_RESERVED = 5, GRAPHS_RESERVED = 2, STACK = 0, HEAP = 2 };

static Handle default_pool(State *state) {
    Handle pool;
    if (LATE(cuDeviceGetDefaultMemPool, 11020, Handle *, int)(&pool, context(state)->device)) fail("there is no default pool");
    return pool;
}

COMMAND(keep) {
    return LATE(cuMemPoolSetAttribute, 11020, Handle, int, void *)(default_pool(state), RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
}

COMMAND(trim) {
    TRY(LATE(cuMemPoolTrimTo, 11020, Handle, size_t)(default_pool(state), 0));
    return LATE(cuDeviceGraphMemTrim, 11040, int)(context(state)->device);
}

COMMAND(reserved) {
    uint64_t pool, graphs;
    TRY(LATE(cuMemPoolGetAttribute, 11020, Handle, int, void *)(default_pool(state), POOL_RESERVED, &pool));
    TRY(LATE(cuDeviceGetGraphMemAttribute, 11040, int, int, void *)(context(state)->device, GRAPHS_RESERVED, &graphs));
    return printf("reserved %d\n", (int)((pool + graphs) / MIB)) < 0;
}

/* A graph that allocates and frees. */
static int build_graph(State *state, size_t size) {
    struct {
        MemoryProperties where;
        size_t access[2], size;
        Address address;
    } block = {{.type = 1, .location = 1, .device = context(state)->device}, .size = size * MIB};
    Lane *own = lane(state);
    Handle first, last;
    own->captured = (Mixing){1, 0};
    TRY(driver.cuGraphCreate(&own->graph, 0));
    TRY(LATE(cuGraphAddMemAllocNode, 11040, Handle *, Handle, Handle *, size_t, void *)(&first, own->graph, NULL, 0, &block));
    return LATE(cuGraphAddMemFreeNode, 11040, Handle *, Handle, Handle *, size_t, Address)(&last, own->graph, &first, 1, block.address);
}

COMMAND(allocating_graph) {
    TRY(build_graph(state, number(arguments[0])));
    return driver.cuGraphInstantiateWithFlags(&lane(state)->executable, lane(state)->graph, 0);
}

COMMAND(uploaded_graph) {
    enum { UPLOAD = 2 };
    struct {
        uint64_t flags;
        Handle stream, failed, result;
    } how = {.flags = UPLOAD, .stream = lane(state)->stream};
    TRY(build_graph(state, number(arguments[0])));
    return LATE_Z(cuGraphInstantiateWithParams, 12000, Handle *, Handle, void *)(&lane(state)->executable, lane(state)->graph, &how);
}

COMMAND(upload) { return LATE_Z(cuGraphUpload, 11010, Handle, Handle)(lane(state)->executable, lane(state)->stream); }

COMMAND(limit) {
    return LATE(cuCtxSetLimit, 3010, int, size_t)(strcmp(arguments[0], "stack") ? HEAP : STACK, number(arguments[1]) << 10);
}

/* Launches a kernel with 4 KiB of stack, which is four times what a context starts with. */
COMMAND(deep) {
    static const char ptx[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                              ".visible .entry cugate_deep(.param .u64 word) {\n"
                              ".local .align 8 .b8 frame[4096]; .reg .u64 %word, %at, %value;\n"
                              "ld.param.u64 %word, [word]; ld.volatile.u64 %value, [%word];\n"
                              "mov.u64 %at, frame; and.b64 %value, %value, 4088; add.u64 %at, %at, %value;\n"
                              "st.local.u64 [frame+8], %word; st.local.u64 [%at], %at; ld.local.u64 %value, [frame+8];\n"
                              "st.volatile.u64 [%word], %value; }\n";
    Handle module, function;
    volatile uint64_t *word = context(state)->words + WORDS - 4;
    TRY(driver.cuModuleLoadData(&module, ptx));
    TRY(driver.cuModuleGetFunction(&function, module, "cugate_deep"));
    return counted(state, driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, lane(state)->stream, (void *[]){&word}, NULL));
}

const Command reserve_commands[] = {
    {"keep", 0, keep},     {"trim", 0, trim},   {"reserved", 0, reserved}, {"allocating-graph", 1, allocating_graph},
    {"upload", 0, upload}, {"limit", 2, limit}, {"deep", 0, deep},         {"uploaded-graph", 1, uploaded_graph},
    {0},
};
