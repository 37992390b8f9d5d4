/* Hints from an application to cugate's scheduling policy.
 *
 * Header-only, for C and C++. Without cugate in the process, every call does nothing.
 * Link with -ldl on glibc older than 2.34.
 */
#ifndef CUGATE_H
#define CUGATE_H

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Passes a key and a value to the policy's `hint` hook. Any thread may call it. */
static inline void cugate_send_hint(const char *key, const char *value) {
    static void *symbol;
    static int resolved;
    void (*hint)(const char *, const char *);
    void *found;

    if (!__atomic_load_n(&resolved, __ATOMIC_ACQUIRE)) {
        /* A null handle is RTLD_DEFAULT, which strict C modes do not declare. */
        found = dlsym(NULL, "cugate_hint");
        if (!found) dlerror();
        __atomic_store_n(&symbol, found, __ATOMIC_RELAXED);
        __atomic_store_n(&resolved, 1, __ATOMIC_RELEASE);
    }
    found = __atomic_load_n(&symbol, __ATOMIC_RELAXED);
    memcpy(&hint, &found, sizeof hint);
    if (hint) hint(key, value);
}

/* The job's current work is due this many microseconds from now. */
static inline void cugate_deadline_us(unsigned long microseconds) {
    char value[32];
    snprintf(value, sizeof value, "%luus", microseconds);
    cugate_send_hint("deadline", value);
}

/* The launches from here to cugate_request_end() are one request. */
static inline void cugate_request_begin(void) { cugate_send_hint("request", "begin"); }

static inline void cugate_request_end(void) { cugate_send_hint("request", "end"); }

#endif
