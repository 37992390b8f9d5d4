/* The part of the CUDA driver API that the clients use, and the routes by which they reach it. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>
#include <stdint.h>

typedef void *Handle;
typedef uint64_t Address;

typedef struct {
    unsigned grid[3], block[3], shared;
    Handle stream;
    void *attributes;
    unsigned attribute_count;
} LaunchConfig;

typedef struct {
    Handle function;
    unsigned grid[3], block[3], shared;
    void **parameters, **extra;
    Handle kernel, context;
} KernelNode;

/* Serves as CUmemAllocationProp and as CUmemPoolProps. */
typedef struct {
    unsigned type, handle_types, location, device;
    char rest[72];
} MemoryProperties;

#define SHAPE unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

/* The resolver's name, the exported suffix, the version to ask for, and the parameters.
 * P has no per-thread twin, Z has a `_ptsz` one and D a `_ptds` one. */
#define DRIVER_FUNCTIONS(P, Z, D) \
    P(cuInit, , 11040, (unsigned)) \
    P(cuDeviceGetUuid, _v2, 11040, (unsigned char *, int)) \
    P(cuDevicePrimaryCtxRetain, , 11040, (Handle *, int)) \
    P(cuDevicePrimaryCtxRelease, _v2, 11040, (int)) \
    P(cuDevicePrimaryCtxReset, _v2, 11040, (int)) \
    P(cuCtxCreate, _v2, 3020, (Handle *, unsigned, int)) \
    P(cuCtxDestroy, _v2, 11040, (Handle)) \
    P(cuCtxSetCurrent, , 11040, (Handle)) \
    P(cuCtxGetCurrent, , 11040, (Handle *)) \
    P(cuCtxSynchronize, , 11040, (void)) \
    P(cuModuleLoadData, , 11040, (Handle *, const void *)) \
    P(cuModuleGetFunction, , 11040, (Handle *, Handle, const char *)) \
    P(cuLibraryLoadData, , 12000, (Handle *, const void *, void *, void *, unsigned, void *, void *, unsigned)) \
    P(cuLibraryGetKernel, , 12000, (Handle *, Handle, const char *)) \
    P(cuStreamCreateWithPriority, , 11040, (Handle *, unsigned, int)) \
    P(cuStreamDestroy, _v2, 11040, (Handle)) \
    Z(cuStreamSynchronize, , 11040, (Handle)) \
    Z(cuStreamGetCtx, , 11040, (Handle, Handle *)) \
    Z(cuStreamQuery, , 11040, (Handle)) \
    Z(cuStreamWaitEvent, , 11040, (Handle, Handle, unsigned)) \
    Z(cuStreamWaitValue32, _v2, 11070, (Handle, Address, uint32_t, unsigned)) \
    Z(cuStreamBeginCapture, _v2, 11040, (Handle, int)) \
    Z(cuStreamEndCapture, , 11040, (Handle, Handle *)) \
    P(cuThreadExchangeStreamCaptureMode, , 11040, (int *)) \
    P(cuEventCreate, , 11040, (Handle *, unsigned)) \
    P(cuEventDestroy, _v2, 11040, (Handle)) \
    Z(cuEventRecord, , 11040, (Handle, Handle)) \
    P(cuEventQuery, , 11040, (Handle)) \
    P(cuEventSynchronize, , 11040, (Handle)) \
    P(cuEventElapsedTime, , 11040, (float *, Handle, Handle)) \
    Z(cuLaunchKernel, , 11040, (Handle, SHAPE, Handle, void **, void **)) \
    Z(cuLaunchKernelEx, , 11060, (const LaunchConfig *, Handle, void **, void **)) \
    Z(cuLaunchCooperativeKernel, , 11040, (Handle, SHAPE, Handle, void **)) \
    Z(cuLaunchHostFunc, , 11040, (Handle, void (*)(void *), void *)) \
    P(cuGraphCreate, , 11040, (Handle *, unsigned)) \
    P(cuGraphAddKernelNode, , 11040, (Handle *, Handle, const Handle *, size_t, const KernelNode *)) \
    P(cuGraphGetNodes, , 11040, (Handle, Handle *, size_t *)) \
    P(cuGraphInstantiateWithFlags, , 11040, (Handle *, Handle, uint64_t)) \
    P(cuGraphDestroy, , 11040, (Handle)) \
    Z(cuGraphLaunch, , 11040, (Handle, Handle)) \
    P(cuMemGetInfo, _v2, 11040, (size_t *, size_t *)) \
    P(cuMemAlloc, _v2, 11040, (Address *, size_t)) \
    P(cuMemAllocPitch, _v2, 11040, (Address *, size_t *, size_t, size_t, unsigned)) \
    P(cuMemAllocManaged, , 11040, (Address *, size_t, unsigned)) \
    Z(cuMemAllocAsync, , 11040, (Address *, size_t, Handle)) \
    Z(cuMemAllocFromPoolAsync, , 11040, (Address *, size_t, Handle, Handle)) \
    P(cuMemPoolCreate, , 11040, (Handle *, const MemoryProperties *)) \
    P(cuMemFree, _v2, 11040, (Address)) \
    Z(cuMemFreeAsync, , 11040, (Address, Handle)) \
    P(cuMemHostAlloc, , 11040, (void **, size_t, unsigned)) \
    P(cuMemCreate, , 11040, (Address *, size_t, const MemoryProperties *, uint64_t)) \
    P(cuMemRelease, , 11040, (Address)) \
    P(cuMemAddressReserve, , 11040, (Address *, size_t, size_t, Address, uint64_t)) \
    P(cuMemMap, , 11040, (Address, size_t, size_t, Address, uint64_t)) \
    P(cuMemSetAccess, , 11040, (Address, size_t, const unsigned *, size_t)) \
    P(cuMemUnmap, , 11040, (Address, size_t)) \
    D(cuMemcpyHtoD, _v2, 11040, (Address, const void *, size_t)) \
    D(cuMemcpyDtoH, _v2, 11040, (void *, Address, size_t)) \
    Z(cuMemcpyDtoDAsync, _v2, 11040, (Address, Address, size_t, Handle)) \
    Z(cuMemcpyAsync, , 11040, (Address, Address, size_t, Handle)) \
    Z(cuMemsetD32Async, , 11040, (Address, unsigned, size_t, Handle))

#define MEMBER(name, suffix, version, parameters) int(*name) parameters;
extern struct Driver {
    DRIVER_FUNCTIONS(MEMBER, MEMBER, MEMBER)
} driver;

/* Fills `driver`. The route is link, dlsym, default, next, resolver, old-resolver or nested-resolver. */
void load_driver(const char *route, int per_thread);

/* What the resolver gives for a name at a version, or null. */
void *resolve(const char *name, int version);

/* Finds a function that some drivers lack, at run time and by the script's route. It fails if this driver lacks it.
 * `symbol` is the exported name, and LATE_Z is for one with a `_ptsz` twin. The result is called with the types of
 * `cuda.h`, which the caller lists. */
void *find_late(const char *symbol, int version, int has_twin);
#define LATE(symbol, version, ...) ((int (*)(__VA_ARGS__))find_late(#symbol, version, 0))
#define LATE_Z(symbol, version, ...) ((int (*)(__VA_ARGS__))find_late(#symbol, version, 1))

void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#endif
