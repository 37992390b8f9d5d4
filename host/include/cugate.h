/* Requests and hints, from an application to cugate's scheduling policy.
 *
 * Header-only, for C and C++. Any thread may call these. Without cugate in the process, every call does nothing.
 * Link with -ldl on glibc older than 2.34.
 */
#ifndef CUGATE_H
#define CUGATE_H

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Sets a function pointer to cugate's function of this name, or to null. It is looked up once. */
#define CUGATE_LOOK_UP(pointer, name)                                          \
    do {                                                                       \
        static void *symbol;                                                   \
        static int resolved;                                                   \
        void *found;                                                           \
        if (!__atomic_load_n(&resolved, __ATOMIC_ACQUIRE)) {                   \
            /* Null is RTLD_DEFAULT, which strict C modes do not declare. */   \
            found = dlsym(NULL, name);                                         \
            if (!found) dlerror();                                             \
            __atomic_store_n(&symbol, found, __ATOMIC_RELAXED);                \
            __atomic_store_n(&resolved, 1, __ATOMIC_RELEASE);                  \
        }                                                                      \
        found = __atomic_load_n(&symbol, __ATOMIC_RELAXED);                    \
        memcpy(&(pointer), &found, sizeof(pointer));                           \
    } while (0)

/* Passes a key and a value to the policy's `hint` hook. */
static inline void cugate_send_hint(const char *key, const char *value) {
    void (*hint)(const char *, const char *);
    CUGATE_LOOK_UP(hint, "cugate_hint");
    if (hint) hint(key, value);
}

/* The job's current work is due this many microseconds from now. */
static inline void cugate_deadline_us(unsigned long microseconds) {
    char value[32];
    snprintf(value, sizeof value, "%luus", microseconds);
    cugate_send_hint("deadline", value);
}

/* The launches from here to cugate_request_end() are one request. A job has one such at a time. */
static inline void cugate_request_begin(void) { cugate_send_hint("request", "begin"); }

static inline void cugate_request_end(void) { cugate_send_hint("request", "end"); }

/* Begins a request, beside any others that are open, and gives what cugate_request_close() takes.
 *
 * `name` tells the policy what kind it is, and may be null. It arrived `waited_us` ago, and is due `deadline_us` after
 * its arrival; zero is no deadline.
 */
static inline uint64_t cugate_request_open(const char *name, unsigned long waited_us, unsigned long deadline_us) {
    uint64_t (*begin)(const char *, const char *, const char *);
    char waited[32], deadline[32] = "";
    CUGATE_LOOK_UP(begin, "cugate_open_request");
    if (!begin) {
        /* An earlier cugate has only hints. */
        if (deadline_us) cugate_deadline_us(deadline_us > waited_us ? deadline_us - waited_us : 0);
        cugate_request_begin();
        return 0;
    }
    snprintf(waited, sizeof waited, "%luus", waited_us);
    if (deadline_us) snprintf(deadline, sizeof deadline, "%luus", deadline_us);
    return begin(name, waited, deadline);
}

/* Ends it, on any thread. Wait for its results first: launches return before the GPU has run them. */
static inline void cugate_request_close(uint64_t request) {
    void (*end)(uint64_t);
    CUGATE_LOOK_UP(end, "cugate_close_request");
    if (end) end(request);
    else cugate_request_end();
}

#undef CUGATE_LOOK_UP

#endif
