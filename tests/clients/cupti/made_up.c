/* A libcupti that, at its first flush, reports 20,000 calls of cudaLaunchKernel, each followed 3 us later by a kernel
   of 7 us. Their name is so long that together they are more than a client may leave unsent to the arbiter. */
#include <stdint.h>
#include <string.h>

enum { LAUNCHES = 20000, RUNTIME_CALL = 5, KERNEL = 10, NO_MORE_RECORDS = 12, EPOCH = 1000000 };

/* The fields that cugate reads, at the offsets of cupti_activity.h. */
typedef union {
    struct {
        uint32_t kind, id;
        uint64_t start, end, process_and_thread;
        uint32_t correlation;
    } call;
    struct {
        uint32_t kind, unread[3];
        uint64_t start, end, completed_and_context[2];
        uint32_t stream, shape[10], correlation;
        uint64_t grid_id;
        const char *name;
    } kernel;
} Record;

static void (*request)(Record **buffer, size_t *size, size_t *most_records);
static void (*complete)(void *context, uint32_t stream, Record *buffer, size_t size, size_t used);

int cuptiSubscribe(void) { return 0; }
int cuptiUnsubscribe(void) { return 0; }
int cuptiActivityEnable(void) { return 0; }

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

/* As in the real one, a call's record follows its kernel's, in the same buffer or the next, and a run of
   launches may come before an earlier one. */
static Record record(uint32_t index) {
    static char name[1000];
    memset(name, 'k', sizeof name - 1);
    uint32_t run = index / 2 / 500, launch = (run ^ 1) * 500 + index / 2 % 500;
    uint64_t at = EPOCH + launch * 10000ull;
    if (index % 2) return (Record){.call = {RUNTIME_CALL, 211, at, at + 2000, .correlation = launch}};
    return (Record){.kernel = {KERNEL, .start = at + 3000, at + 10000, .correlation = launch, .name = name}};
}

int cuptiActivityFlushAll(void) {
    static uint32_t given;
    while (given < 2 * LAUNCHES) {
        Record *buffer;
        size_t size, most_records, count = 0;
        request(&buffer, &size, &most_records);
        while (given < 2 * LAUNCHES && (count + 1) * sizeof(Record) <= size) buffer[count++] = record(given++);
        complete(0, 0, buffer, size, count * sizeof(Record));
    }
    return 0;
}
