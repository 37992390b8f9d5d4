/* The driver's graph functions and structures, as cuda.h has them, and what the programs here share. */
#ifndef API_H
#define API_H

#include <stddef.h>
#include <stdint.h>

typedef void *Handle;
typedef uint64_t Address;

enum Kind { KERNEL, COPY, MEMSET, HOST, CHILD, EMPTY, WAIT, RECORD, OPERATIONS = 12 };
enum { UPLOAD = 2, DEVICE_LAUNCH = 4, NODE_PRIORITY = 8, PROGRAMMATIC_EDGE = 0x010001 };

typedef struct {
    Handle function;
    unsigned grid[3], block[3], shared;
    void **parameters, **extra;
    Handle kernel, context;
} Kernel;

typedef struct {
    struct {
        size_t origin[4];
        unsigned memory;
        void *host;
        Address device;
        size_t rest[4];
    } from, to;
    size_t size[3];
} Copy;

typedef struct {
    Address address;
    size_t pitch;
    unsigned value, element;
    size_t width, height;
    Handle context;
} Memset;

typedef struct {
    unsigned kind;
    Address address;
    uint64_t value, rest[3];
} Operation;

/* CUgraphNodeParams. Each member is also what the functions for its own kind take. */
typedef struct {
    int kind, reserved[3];
    union {
        Kernel kernel;
        struct {
            uint64_t flags;
            Handle context;
            Copy copy;
        };
        Memset memset;
        struct {
            void (*function)(void *);
            void *data;
        } host;
        Handle handle;
        struct {
            Handle context;
            unsigned count;
            Operation *list;
            unsigned flags;
        } operations;
        uint64_t size[30];
    };
} Parameters;

typedef struct {
    unsigned grid[3], block[3], shared;
    Handle stream;
    void *attributes;
    unsigned attribute_count;
} LaunchConfig;

#define PLACE Handle *, Handle, const Handle *, size_t
int cuInit(unsigned), cuDevicePrimaryCtxRetain(Handle *, int), cuCtxSetCurrent(Handle), cuCtxSynchronize(void),
    cuModuleLoadData(Handle *, const void *), cuModuleGetFunction(Handle *, Handle, const char *),
    cuStreamCreate(Handle *, unsigned), cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *),
    cuEventCreate(Handle *, unsigned), cuEventRecord(Handle, Handle), cuEventElapsedTime(float *, Handle, Handle),
    cuMemAlloc_v2(Address *, size_t), cuMemsetD8_v2(Address, unsigned char, size_t),
    cuMemcpyDtoH_v2(void *, Address, size_t), cuLaunchKernelEx(const LaunchConfig *, Handle, void **, void **),
    cuGraphCreate(Handle *, unsigned), cuGraphDestroy(Handle), cuGraphGetNodes(Handle, Handle *, size_t *),
    cuGraphAddNode_v2(Handle *, Handle, const Handle *, const uint64_t *, size_t, Parameters *),
    cuGraphAddKernelNode_v2(PLACE, const Kernel *), cuGraphAddMemAllocNode(PLACE, void *),
    cuGraphAddMemsetNode(PLACE, const Memset *, Handle), cuGraphAddMemFreeNode(PLACE, Address), cuGraphKernelNodeSetAttribute(Handle, int, const void *),
    cuGraphKernelNodeSetParams_v2(Handle, const Kernel *), cuGraphChildGraphNodeGetGraph(Handle, Handle *),
    cuGraphInstantiate(Handle *, Handle, Handle *, char *, size_t),
    cuGraphInstantiate_v2(Handle *, Handle, Handle *, char *, size_t),
    cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t), cuGraphInstantiateWithParams(Handle *, Handle, void *),
    cuGraphInstantiateWithParams_ptsz(Handle *, Handle, void *), cuGraphExecDestroy(Handle),
    cuGraphLaunch(Handle, Handle), cuGraphLaunch_ptsz(Handle, Handle), cuGraphUpload(Handle, Handle),
    cuGraphExecUpdate(Handle, Handle, Handle *, int *), cuGraphExecUpdate_v2(Handle, Handle, void *),
    cuGraphNodeSetEnabled(Handle, Handle, unsigned), cuGraphNodeGetEnabled(Handle, Handle, unsigned *),
    cuGraphExecNodeSetParams(Handle, Handle, Parameters *),
    cuGraphExecKernelNodeSetParams(Handle, Handle, const Kernel *),
    cuGraphExecKernelNodeSetParams_v2(Handle, Handle, const Kernel *),
    cuGraphExecMemcpyNodeSetParams(Handle, Handle, const Copy *, Handle),
    cuGraphExecMemsetNodeSetParams(Handle, Handle, const Memset *, Handle),
    cuGraphExecHostNodeSetParams(Handle, Handle, const void *),
    cuGraphExecBatchMemOpNodeSetParams(Handle, Handle, const void *),
    cuGraphExecChildGraphNodeSetParams(Handle, Handle, Handle),
    cuUserObjectCreate(Handle *, void *, void (*)(void *), unsigned, unsigned),
    cuGraphRetainUserObject(Handle, Handle, unsigned, unsigned),
    cuGraphExecEventRecordNodeSetEvent(Handle, Handle, Handle), cuGraphExecEventWaitNodeSetEvent(Handle, Handle, Handle);

enum { STREAMS = 3, WORDS = 1024 };
extern Handle context, streams[STREAMS];
/* Device memory of WORDS words of 64 bits, at first zero. */
extern Address words;

/* Ends the program with status 70 if a call fails. */
#define MUST(call) must(call, #call)
void must(int status, const char *call);

/* A kernel that lasts so long, and then folds the value into a word. It is valid until the next call. */
Kernel mix(int word, uint64_t value, uint64_t microseconds);

void run_random(uint64_t seed, long steps);

#endif
