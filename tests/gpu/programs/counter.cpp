// An independent count of a process's GPU work, loaded through CUDA_INJECTION64_PATH.
// At exit it appends a line of JSON to the file that COUNTER_FILE names.
#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

static std::atomic<unsigned long long> kernels, graphs, gpu_time;
static pid_t owner;

static void must(CUptiResult result) {
    if (result == CUPTI_SUCCESS) return;
    const char *text = "unknown error";
    cuptiGetResultString(result, &text);
    fprintf(stderr, "counter: %s\n", text);
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 4 << 20;
    *buffer = static_cast<uint8_t *>(aligned_alloc(8, *size));
    *most_records = 0;
}

template <typename Record> static void add_time(CUpti_Activity *activity) {
    auto *record = reinterpret_cast<Record *>(activity);
    if (record->start && record->end > record->start) gpu_time += record->end - record->start;
}

// While graphs are traced as wholes, CUPTI gives no records for their nodes.
static void CUPTIAPI read_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid) {
    for (CUpti_Activity *record = nullptr; cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS;) {
        switch (record->kind) {
        case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
            kernels += reinterpret_cast<CUpti_ActivityKernel10 *>(record)->graphId == 0;
            add_time<CUpti_ActivityKernel10>(record);
            break;
        case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
            graphs++;
            add_time<CUpti_ActivityGraphTrace2>(record);
            break;
        case CUPTI_ACTIVITY_KIND_MEMCPY: add_time<CUpti_ActivityMemcpy6>(record); break;
        case CUPTI_ACTIVITY_KIND_MEMSET: add_time<CUpti_ActivityMemset4>(record); break;
        default: break;
        }
    }
    free(buffer);
}

// The total so far. Call it while the GPU is idle.
extern "C" unsigned long long counter_gpu_time() {
    must(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    return gpu_time;
}

static void report() {
    const char *path = getenv("COUNTER_FILE");
    if (!path || getpid() != owner) return;
    counter_gpu_time();
    if (FILE *file = fopen(path, "a")) {
        fprintf(file, "{\"kernels\": %llu, \"graphs\": %llu}\n", kernels.load(), graphs.load());
        fclose(file);
    }
}

extern "C" int InitializeInjection() {
    if (owner) return 1;
    owner = getpid();
    must(cuptiActivityRegisterCallbacks(give_buffer, read_buffer));
    for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_GRAPH_TRACE, CUPTI_ACTIVITY_KIND_MEMCPY,
                      CUPTI_ACTIVITY_KIND_MEMSET})
        must(cuptiActivityEnable(kind));
    atexit(report);
    return 1;
}
