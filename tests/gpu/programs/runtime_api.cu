// Calls a broad sweep of the runtime API, legally and not, and prints each status.
#include <cstdio>
#include <cstdlib>

#define T(function, ...) printf("%s %s\n", #function, cudaGetErrorName(function(__VA_ARGS__)))

constexpr size_t WIDTH = 256, HEIGHT = 16, DEPTH = 4, BYTES = WIDTH * HEIGHT * DEPTH;
constexpr auto IN = cudaMemcpyHostToDevice, OUT = cudaMemcpyDeviceToHost, WITHIN = cudaMemcpyDeviceToDevice;

__device__ int symbol[4];
__global__ void touch(int *value) { atomicAdd(value, 1); }

static cudaStream_t stream;
static char *device, *other, *host;
static cudaChannelFormatDesc format;

static void devices() {
    int number, low, high, first = 0;
    unsigned flags;
    size_t size, total;
    char bus[32] = "";
    cudaDeviceProp properties;
    cudaFuncCache cache;
    cudaSharedMemConfig banks;
    T(cudaDriverGetVersion, &number);
    T(cudaRuntimeGetVersion, &number);
    T(cudaGetDeviceCount, &number);
    T(cudaSetValidDevices, &first, 1);
    T(cudaSetDeviceFlags, cudaDeviceScheduleBlockingSync);
    T(cudaSetDevice, 0);
    T(cudaSetDevice, 1000);
    T(cudaPeekAtLastError);
    T(cudaGetLastError);
    T(cudaGetLastError);
    printf("cudaGetErrorName %s\n", cudaGetErrorName(cudaErrorNotReady));
    printf("cudaGetErrorString %s\n", cudaGetErrorString(cudaErrorNotReady));
    T(cudaGetDevice, &number);
    T(cudaGetDeviceFlags, &flags);
    T(cudaGetDeviceProperties, &properties, 0);
    T(cudaChooseDevice, &number, &properties);
    T(cudaDeviceGetAttribute, &number, cudaDevAttrWarpSize, 0);
    T(cudaDeviceGetLimit, &size, cudaLimitStackSize);
    T(cudaDeviceSetLimit, cudaLimitStackSize, size);
    T(cudaDeviceGetCacheConfig, &cache);
    T(cudaDeviceSetCacheConfig, cache);
    T(cudaDeviceGetSharedMemConfig, &banks);
    T(cudaDeviceSetSharedMemConfig, banks);
    T(cudaDeviceGetStreamPriorityRange, &low, &high);
    T(cudaDeviceGetPCIBusId, bus, sizeof bus, 0);
    T(cudaDeviceGetByPCIBusId, &number, bus);
    T(cudaDeviceGetP2PAttribute, &number, cudaDevP2PAttrAccessSupported, 0, 0);
    T(cudaDeviceCanAccessPeer, &number, 0, 0);
    T(cudaDeviceEnablePeerAccess, 0, 0);
    T(cudaDeviceDisablePeerAccess, 0);
    T(cudaMemGetInfo, &size, &total);
}

static void launches() {
    int number;
    unsigned flags;
    float elapsed;
    cudaStream_t plain, urgent;
    cudaEvent_t begin, end;
    cudaFuncAttributes attributes;
    const void *kernel = (const void *)touch;
    void *arguments[] = {&device};
    T(cudaStreamCreate, &plain);
    T(cudaStreamCreateWithPriority, &urgent, cudaStreamNonBlocking, -1);
    T(cudaStreamGetPriority, urgent, &number);
    T(cudaStreamGetFlags, urgent, &flags);
    T(cudaFuncGetAttributes, &attributes, kernel);
    T(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
    T(cudaFuncSetCacheConfig, kernel, cudaFuncCachePreferNone);
    T(cudaFuncSetSharedMemConfig, kernel, cudaSharedMemBankSizeDefault);
    T(cudaOccupancyMaxActiveBlocksPerMultiprocessor, &number, kernel, 32, 0);
    T(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &number, kernel, 32, 0, cudaOccupancyDefault);
    T(cudaEventCreate, &begin);
    T(cudaEventCreateWithFlags, &end, cudaEventBlockingSync);
    T(cudaEventElapsedTime, &elapsed, begin, end);
    T(cudaEventRecord, begin, plain);
    T(cudaLaunchKernel, kernel, 2, 32, arguments, 0, plain);
    T(cudaLaunchKernel, kernel, 2, 4096, arguments, 0, plain);
    T(cudaLaunchKernel, kernel, 2, 32, arguments, 1 << 20, plain);
    T(cudaLaunchCooperativeKernel, kernel, 2, 32, arguments, 0, plain);
    T(cudaLaunchCooperativeKernel, kernel, 1 << 20, 32, arguments, 0, plain);
    T(cudaEventRecord, end, plain);
    T(cudaStreamWaitEvent, urgent, end, 0);
    T(cudaStreamAddCallback, urgent, [](cudaStream_t, cudaError_t, void *) {}, nullptr, 0);
    T(cudaEventSynchronize, end);
    T(cudaEventQuery, end);
    T(cudaEventElapsedTime, &elapsed, begin, end);
    T(cudaStreamSynchronize, urgent);
    T(cudaStreamQuery, urgent);
    T(cudaEventDestroy, begin);
    T(cudaEventDestroy, end);
    T(cudaStreamDestroy, plain);
    T(cudaStreamDestroy, urgent);
}

static void copies() {
    void *address;
    size_t size;
    T(cudaMemset, device, 1, BYTES);
    T(cudaMemsetAsync, other, 2, BYTES, stream);
    T(cudaMemset2D, device, WIDTH, 3, WIDTH, HEIGHT);
    T(cudaMemset2D, device, WIDTH / 2, 3, WIDTH, HEIGHT);
    T(cudaMemset2DAsync, other, WIDTH, 4, WIDTH, HEIGHT, stream);
    T(cudaMemcpy, device, host, BYTES, IN);
    T(cudaMemcpy, nullptr, host, BYTES, IN);
    T(cudaMemcpyAsync, host, device, BYTES, OUT, stream);
    T(cudaMemcpyPeer, other, 0, device, 0, BYTES);
    T(cudaMemcpyPeerAsync, other, 0, device, 0, BYTES, stream);
    T(cudaMemcpy2D, device, WIDTH, host, WIDTH, WIDTH, HEIGHT, IN);
    T(cudaMemcpy2DAsync, other, WIDTH, device, WIDTH, WIDTH, HEIGHT, WITHIN, stream);
    T(cudaMemcpyToSymbol, symbol, host, 16);
    T(cudaMemcpyFromSymbol, host, symbol, 16);
    T(cudaMemcpyToSymbolAsync, symbol, host, 16, 0, IN, stream);
    T(cudaMemcpyFromSymbolAsync, host, symbol, 16, 0, OUT, stream);
    T(cudaGetSymbolAddress, &address, symbol);
    T(cudaGetSymbolSize, &size, symbol);
}

static void volumes() {
    cudaExtent extent = make_cudaExtent(WIDTH, HEIGHT, DEPTH);
    cudaPitchedPtr volume = {};
    cudaArray_t array = nullptr, level;
    cudaMipmappedArray_t pyramid = nullptr;
    void *pitched = nullptr;
    size_t pitch;
    T(cudaMallocPitch, &pitched, &pitch, WIDTH, HEIGHT);
    T(cudaMalloc3D, &volume, extent);
    T(cudaMalloc3DArray, &array, &format, extent, 0);
    T(cudaMallocMipmappedArray, &pyramid, &format, extent, 2, 0);
    T(cudaGetMipmappedArrayLevel, &level, pyramid, 1);
    T(cudaMemset3D, volume, 5, extent);
    T(cudaMemset3DAsync, volume, 6, extent, stream);

    cudaMemcpy3DParms copy = {};
    cudaMemcpy3DPeerParms peer = {};
    copy.srcPtr = peer.srcPtr = volume;
    copy.dstArray = peer.dstArray = array;
    copy.extent = peer.extent = extent;
    copy.kind = WITHIN;
    T(cudaMemcpy3D, &copy);
    T(cudaMemcpy3DAsync, &copy, stream);
    T(cudaMemcpy3DPeer, &peer);
    T(cudaMemcpy3DPeerAsync, &peer, stream);
    T(cudaDeviceSynchronize);
    T(cudaFreeMipmappedArray, pyramid);
    T(cudaFreeArray, array);
    T(cudaFree, volume.ptr);
    T(cudaFree, pitched);
}

static void arrays() {
    cudaArray_t array = nullptr, twin = nullptr;
    cudaChannelFormatDesc found;
    cudaExtent extent;
    unsigned flags;
    T(cudaMallocArray, &array, &format, WIDTH, HEIGHT, cudaArraySurfaceLoadStore);
    T(cudaMallocArray, &twin, &format, WIDTH, HEIGHT, 0);
    T(cudaArrayGetInfo, &found, &extent, &flags, array);
    T(cudaGetChannelDesc, &found, array);
    T(cudaMemcpyToArray, array, 0, 0, host, WIDTH, IN);
    T(cudaMemcpyFromArray, host, array, 0, 0, WIDTH, OUT);
    T(cudaMemcpyArrayToArray, twin, 0, 0, array, 0, 0, WIDTH, WITHIN);
    T(cudaMemcpyToArrayAsync, array, 0, 0, host, WIDTH, IN, stream);
    T(cudaMemcpyFromArrayAsync, host, array, 0, 0, WIDTH, OUT, stream);
    T(cudaMemcpy2DToArray, array, 0, 0, host, WIDTH, WIDTH, HEIGHT, IN);
    T(cudaMemcpy2DFromArray, host, WIDTH, array, 0, 0, WIDTH, HEIGHT, OUT);
    T(cudaMemcpy2DArrayToArray, twin, 0, 0, array, 0, 0, WIDTH, HEIGHT, WITHIN);
    T(cudaMemcpy2DToArrayAsync, array, 0, 0, host, WIDTH, WIDTH, HEIGHT, IN, stream);
    T(cudaMemcpy2DFromArrayAsync, host, WIDTH, array, 0, 0, WIDTH, HEIGHT, OUT, stream);

    cudaResourceDesc resource = {}, described;
    cudaTextureDesc sampling = {};
    cudaResourceViewDesc view = {};
    cudaTextureObject_t texture = 0;
    cudaSurfaceObject_t surface = 0;
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    view.format = cudaResViewFormatUnsignedChar1;
    view.width = WIDTH;
    view.height = HEIGHT;
    T(cudaCreateTextureObject, &texture, &resource, &sampling, &view);
    T(cudaGetTextureObjectResourceDesc, &described, texture);
    T(cudaGetTextureObjectTextureDesc, &sampling, texture);
    T(cudaGetTextureObjectResourceViewDesc, &view, texture);
    T(cudaDestroyTextureObject, texture);
    T(cudaCreateSurfaceObject, &surface, &resource);
    T(cudaGetSurfaceObjectResourceDesc, &described, surface);
    T(cudaDestroySurfaceObject, surface);
    T(cudaDeviceSynchronize);
    T(cudaFreeArray, array);
    T(cudaFreeArray, twin);
}

static void host_and_managed_memory() {
    void *mapped = nullptr, *alias, *managed = nullptr, *own = aligned_alloc(4096, 4096);
    unsigned flags;
    cudaPointerAttributes attributes;
    T(cudaHostAlloc, &mapped, 4096, cudaHostAllocMapped);
    T(cudaHostGetDevicePointer, &alias, mapped, 0);
    T(cudaHostGetFlags, &flags, mapped);
    T(cudaFreeHost, mapped);
    T(cudaHostRegister, own, 4096, cudaHostRegisterDefault);
    T(cudaHostUnregister, own);
    T(cudaHostUnregister, own);
    T(cudaPointerGetAttributes, &attributes, device);
    T(cudaFree, own);
    T(cudaMalloc, &alias, size_t(1) << 50);

    int answer;
    void *answers[] = {&answer};
    size_t size = sizeof answer;
    cudaMemRangeAttribute question = cudaMemRangeAttributeReadMostly;
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
    T(cudaMallocManaged, &managed, 4096, cudaMemAttachGlobal);
    T(cudaMemAdvise, managed, 4096, cudaMemAdviseSetReadMostly, gpu);
    T(cudaMemPrefetchAsync, managed, 4096, gpu, 0, stream);
    T(cudaStreamAttachMemAsync, stream, managed, 0, cudaMemAttachSingle);
    T(cudaMemRangeGetAttribute, &answer, size, question, managed, 4096);
    T(cudaMemRangeGetAttributes, answers, &size, &question, 1, managed, 4096);
    T(cudaStreamSynchronize, stream);
    T(cudaFree, managed);
}

// With no second process and no graphics context, most of these can only be refused.
static void interoperation() {
    cudaIpcMemHandle_t memory = {};
    cudaIpcEventHandle_t shared = {};
    cudaEvent_t event, opened;
    void *pointer = nullptr;
    T(cudaEventCreateWithFlags, &event, cudaEventInterprocess | cudaEventDisableTiming);
    T(cudaIpcGetEventHandle, &shared, event);
    T(cudaIpcOpenEventHandle, &opened, shared);
    T(cudaIpcGetMemHandle, &memory, device);
    T(cudaIpcOpenMemHandle, &pointer, memory, cudaIpcMemLazyEnablePeerAccess);
    T(cudaIpcCloseMemHandle, pointer);

    const void *table;
    cudaUUID_t unknown = {};
    T(cudaGetExportTable, &table, &unknown);

    cudaGraphicsResource_t none = nullptr;
    cudaArray_t array;
    cudaMipmappedArray_t pyramid;
    size_t size;
    T(cudaGraphicsMapResources, 1, &none, stream);
    T(cudaGraphicsResourceGetMappedPointer, &pointer, &size, none);
    T(cudaGraphicsSubResourceGetMappedArray, &array, none, 0, 0);
    T(cudaGraphicsUnmapResources, 1, &none, stream);
    T(cudaGraphicsUnregisterResource, none);
    T(cudaGraphicsResourceSetMapFlags, none, cudaGraphicsMapFlagsNone);
    T(cudaGraphicsResourceGetMappedMipmappedArray, &pyramid, none);
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    devices();
    format = cudaCreateChannelDesc(8, 0, 0, 0, cudaChannelFormatKindUnsigned);
    printf("cudaCreateChannelDesc %d\n", format.x);
    T(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    T(cudaMalloc, (void **)&device, BYTES);
    T(cudaMalloc, (void **)&other, BYTES);
    T(cudaMallocHost, (void **)&host, BYTES);
    if (!device || !other || !host) return 1;
    launches();
    copies();
    volumes();
    arrays();
    host_and_managed_memory();
    interoperation();
    T(cudaDeviceSynchronize);
    T(cudaDeviceReset);
}
