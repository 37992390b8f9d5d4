// The calls that allocate or return a record. They are here to keep the C library's headers out of cugate_sdk.h.
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cugate_sdk.h"

const char *cugate_launch_name(void) {
    static cugate_string_t name;
    cugate_string_free(&name);
    cugate_host_launch_name(&name);
    return cugate_text(name);
}

const char *cugate_tenant(cugate_job_id_t job) {
    static cugate_string_t tenant;
    cugate_string_free(&tenant);
    cugate_tenants_of_job(job, &tenant);
    return cugate_text(tenant);
}

const char *cugate_gpu(void) {
    static cugate_string_t gpu;
    cugate_string_free(&gpu);
    cugate_gpus_current(&gpu);
    return cugate_text(gpu);
}

cugate_list_string_t cugate_other_gpus(cugate_job_id_t job) {
    static cugate_list_string_t others;
    cugate_list_string_free(&others);
    cugate_gpus_others(job, &others);
    return others;
}

cugate_backlog_t cugate_queue_pending(cugate_queue_id_t queue) {
    cugate_backlog_t backlog;
    cugate_pending_of_queue(queue, &backlog);
    return backlog;
}

cugate_backlog_t cugate_job_pending(cugate_job_id_t job) {
    cugate_backlog_t backlog;
    cugate_pending_of_job(job, &backlog);
    return backlog;
}

void cugate_log(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) abort();
    va_end(arguments);
    cugate_string_t message;
    cugate_string_set(&message, text);
    cugate_host_log(&message);
    free(text);
}
