/* A libcupti that works. At its first flush it reports the records of the file that it is linked with, but only those
   of the kinds that were enabled. */
#include "made_up.h"

#include <dlfcn.h>
#include <stddef.h>

enum { NO_MORE_RECORDS = 12 };

uint32_t latest_stream;
static uint64_t enabled;
static void (*request)(Record **buffer, size_t *size, size_t *most_records);
static void (*complete)(void *context, uint32_t stream, Record *buffer, size_t size, size_t used);

int cuptiSubscribe(void) { return 0; }
int cuptiUnsubscribe(void) { return 0; }

int cuptiActivityEnable(uint32_t kind) {
    enabled |= 1ull << kind % 64;
    return 0;
}

int cuptiActivityRegisterCallbacks(typeof(request) requested, typeof(complete) completed) {
    request = requested, complete = completed;
    return 0;
}

int cuptiGetTimestamp(uint64_t *now) {
    *now = EPOCH;
    return 0;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name) {
    *name = domain == 2 && id == 211 ? "cudaLaunchKernel_v7000" : "wrong";
    return 0;
}

int cuptiActivityGetNextRecord(Record *buffer, size_t used, Record **record) {
    *record = *record ? *record + 1 : buffer;
    return *record < buffer + used / sizeof(Record) ? 0 : NO_MORE_RECORDS;
}

/* This library is also preloaded where there is no driver, so it is not linked to it. */
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

int cuptiGetDeviceId(void *context, uint32_t *id) { return DRIVER(cuCtxGetDevice_v2, uint32_t *, void *)(id, context); }

int cuptiGetStreamIdEx(void *context, void *stream, uint8_t per_thread, uint32_t *id) {
    uint64_t wide = 0;
    int status = DRIVER(cuCtxPushCurrent_v2, void *)(context);
    if (status) return status;
    status = DRIVER(cuStreamGetId, void *, uint64_t *)(stream || !per_thread ? stream : (void *)2, &wide);
    DRIVER(cuCtxPopCurrent_v2, void **)(NULL);
    *id = latest_stream = wide;
    return status;
}

int cuptiActivityFlushAll(void) {
    static uint32_t given;
    while (given < record_count) {
        Record *buffer;
        size_t size, most_records, count = 0;
        request(&buffer, &size, &most_records);
        while (given < record_count && (count + 1) * sizeof(Record) <= size) {
            buffer[count] = record(given++);
            count += enabled >> buffer[count].call.kind & 1;
        }
        complete(0, 0, buffer, size, count * sizeof(Record));
    }
    return 0;
}
