/* Commands that ask how much memory the GPU has, and print it in MiB. */
#include <dlfcn.h>
#include <stdio.h>

#include "workload.h"

COMMAND(memory_info) {
    size_t available, total;
    TRY(driver.cuMemGetInfo(&available, &total));
    return printf("memory %zu of %zu\n", available / MIB, total / MIB) < 0;
}

COMMAND(total_memory) {
    size_t total;
    TRY(LATE(cuDeviceTotalMem_v2, 3020, size_t *, int)(&total, 0));
    return printf("total %zu\n", total / MIB) < 0;
}

static void *in_nvml(const char *name) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *found = library ? dlsym(library, name) : NULL;
    if (!found) fail("%s", dlerror());
    return found;
}

#define NVML(name, ...) ((int (*)(__VA_ARGS__))in_nvml(#name))

/* Both versions of the call, which must agree. The first counts what the driver reserves as used. */
COMMAND(nvml) {
    struct {
        size_t total, free, used;
    } first;
    struct {
        size_t version, total, reserved, free, used;
    } second = {.version = sizeof second | 2 << 24};
    Handle device;
    TRY(NVML(nvmlInit_v2, void)());
    TRY(NVML(nvmlDeviceGetHandleByIndex_v2, unsigned, Handle *)(0, &device));
    TRY(NVML(nvmlDeviceGetMemoryInfo, Handle, void *)(device, &first));
    TRY(NVML(nvmlDeviceGetMemoryInfo_v2, Handle, void *)(device, &second));
    if (first.total != second.total || first.free != second.free || first.used != second.used + second.reserved)
        fail("the two versions of nvmlDeviceGetMemoryInfo disagree");
    printf("used %zu free %zu of %zu\n", second.used / MIB, second.free / MIB, second.total / MIB);
    return NVML(nvmlShutdown, void)();
}

/* The calls that only a MIG instance, or a GPU set up for confidential computing, answers. */
COMMAND(nvml_others) {
    size_t attributes[5], kibibytes[2], protected[3];
    Handle device;
    TRY(NVML(nvmlInit_v2, void)());
    TRY(NVML(nvmlDeviceGetHandleByIndex_v2, unsigned, Handle *)(0, &device));
    TRY(NVML(nvmlDeviceGetAttributes_v2, Handle, void *)(device, attributes));
    TRY(NVML(nvmlDeviceGetConfComputeMemSizeInfo, Handle, void *)(device, kibibytes));
    TRY(NVML(nvmlDeviceGetConfComputeProtectedMemoryUsage, Handle, void *)(device, protected));
    printf("instance %zu protected %zu unprotected %zu\n", attributes[4], kibibytes[0] >> 10, kibibytes[1] >> 10);
    printf("used %zu free %zu of %zu\n", protected[2] / MIB, protected[1] / MIB, protected[0] / MIB);
    return NVML(nvmlShutdown, void)();
}

const Command size_commands[] = {
    {"memory-info", 0, memory_info}, {"total-memory", 0, total_memory}, {"nvml", 0, nvml}, {"nvml-others", 0, nvml_others}, {0}};
