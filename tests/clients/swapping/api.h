/* The driver's functions, as cuda.h has them, and the buffers that the programs here share. */
#ifndef API_H
#define API_H

#include <stddef.h>
#include <stdint.h>

typedef void *Handle;
typedef uint64_t Address;

/* CUmemAllocationProp, and the start of CUmemPoolProps. */
typedef struct {
    int kind, handle_types, location, device;
    uint64_t rest[9];
} Properties;

int cuInit(unsigned), cuDevicePrimaryCtxRetain(Handle *, int), cuDevicePrimaryCtxReset_v2(int), cuCtxSetCurrent(Handle),
    cuCtxCreate_v2(Handle *, unsigned, int), cuCtxAttach(Handle *, unsigned), cuCtxDetach(Handle),
    cuPointerSetAttribute(const void *, int, Address), cuCtxSynchronize(void), cuModuleLoadData(Handle *, const void *),
    cuModuleGetFunction(Handle *, Handle, const char *), cuStreamCreate(Handle *, unsigned),
    cuStreamSynchronize(Handle), cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *),
    cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t), cuGraphLaunch(Handle, Handle), cuGraphDestroy(Handle),
    cuGraphExecDestroy(Handle),
    cuLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **,
                   void **),
    cuMemAlloc_v2(Address *, size_t), cuMemAllocPitch_v2(Address *, size_t *, size_t, size_t, unsigned),
    cuMemFree_v2(Address), cuMemAllocAsync(Address *, size_t, Handle), cuMemFreeAsync(Address, Handle),
    cuMemPoolCreate(Handle *, const Properties *), cuMemPoolDestroy(Handle),
    cuMemAllocFromPoolAsync(Address *, size_t, Handle, Handle), cuMemPoolGetAttribute(Handle, int, uint64_t *),
    cuMemPoolSetAttribute(Handle, int, const uint64_t *), cuMemPoolTrimTo(Handle, size_t),
    cuMemCreate(uint64_t *, size_t, const Properties *, uint64_t), cuMemRelease(uint64_t),
    cuMemRetainAllocationHandle(uint64_t *, Address), cuMemGetAllocationPropertiesFromHandle(Properties *, uint64_t),
    cuMemAddressReserve(Address *, size_t, size_t, Address, uint64_t), cuMemAddressFree(Address, size_t),
    cuMemMap(Address, size_t, size_t, uint64_t, uint64_t), cuMemUnmap(Address, size_t),
    cuMemSetAccess(Address, size_t, const int *, size_t), cuMemExportToShareableHandle(int *, uint64_t, int, uint64_t),
    cuIpcGetMemHandle(void *, Address), cuMemGetInfo_v2(size_t *, size_t *),
    cuMemGetAddressRange_v2(Address *, size_t *, Address), cuPointerGetAttribute(void *, int, Address),
    cuPointerGetAttributes(unsigned, const int *, void **, Address),
    cuMemsetD8Async(Address, unsigned char, size_t, Handle),
    cuMemcpyHtoDAsync_v2(Address, const void *, size_t, Handle),
    cuMemcpyDtoHAsync_v2(void *, Address, size_t, Handle), cuMemcpyDtoDAsync_v2(Address, Address, size_t, Handle),
    cuStreamWriteValue32_v2(Handle, Address, uint32_t, unsigned);

#define MIB ((size_t)1 << 20)

/* Ends the program with status 70 if a call fails. */
#define MUST(call) must(call, #call)
void must(int status, const char *call);

enum Kind { PLAIN, PITCHED, ASYNC, POOL, MAPPED, KINDS };

/* Device memory, and on the host what it should hold. */
typedef struct {
    enum Kind kind;
    Address address;
    size_t size;
    unsigned char *expected;
} Buffer;

extern Handle context, pool;
extern const Properties on_device;

uint64_t next(uint64_t *random);
Handle new_stream(void);
/* Whether standard input has a line or has ended. It does not wait. */
int is_told(void);
/* Gives the driver's status. The buffer is then filled with random bytes. */
int allocate(Buffer *buffer, enum Kind kind, size_t size, Handle stream, uint64_t *random);
void release(Buffer *buffer, Handle stream);
/* Launches a kernel that folds the value into the buffer's word at this offset. */
void launch_mix(const Buffer *buffer, size_t offset, uint64_t value, Handle stream);
/* Does the same to what is expected. */
void expect_mix(Buffer *buffer, size_t offset, uint64_t value);
/* Ends the program with status 71 unless each byte is as expected. */
void verify(const Buffer *buffer, Handle stream);

void run_random(uint64_t seed, int threads);
void ask_questions(void);
void share(void);
void run_pipeline(void);
void cross_gpus(void);

#endif
