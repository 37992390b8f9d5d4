// The two actions that allocate, which keeps the C library's headers out of cugate_sdk.h.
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
