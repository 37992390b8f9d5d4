// The scheduler's actions, over plain C values.
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cugate_sdk.h"

cugate_nanos_t cugate_now(void) { return cugate_host_now(); }
void cugate_set_job_mode(cugate_job_id_t job, cugate_mode_t mode) { cugate_host_set_job_mode(job, mode); }
void cugate_release(cugate_launch_id_t launch) { cugate_host_release(launch); }
void cugate_set_timer(uint32_t token, cugate_nanos_t delay) { cugate_host_set_timer(token, delay); }
void cugate_cancel_timer(uint32_t token) { cugate_host_cancel_timer(token); }

void cugate_set_queue_mode(cugate_queue_id_t queue, cugate_mode_t mode) {
    cugate_host_set_queue_mode(queue, mode == CUGATE_MODE_NONE ? NULL : &mode);
}

const char *cugate_launch_name(void) {
    static cugate_string_t name;
    cugate_string_free(&name);
    cugate_host_launch_name(&name);
    return cugate_text(name);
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

void cugate_set_metric(const char *name, double value) {
    cugate_string_t text;
    cugate_string_set(&text, name);
    cugate_host_set_metric(&text, value);
}
