// Turns the component's exports into calls of the policy's hooks, and frees what they were given.
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/cugate.h"

#pragma clang diagnostic ignored "-Wunused-parameter"
#define DEFAULT __attribute__((weak))
#define OVERLOADED __attribute__((overloadable, unused))

// A type that hooks take: what the bindings pass for it, how that `value` becomes the argument, and how it is freed.
// `passed_for` is never called; it only maps the one type to the other.
#define TYPE(Taken, Passed, argument, cleanup)                      \
    OVERLOADED Passed passed_for(void (*hook)(Taken));              \
    OVERLOADED static Taken lend(Passed value) { return argument; } \
    OVERLOADED static void discard(Passed value) { cleanup; }

TYPE(bool, bool, value, )
TYPE(uint32_t, uint32_t, value, )
TYPE(uint64_t, uint64_t, value, )
TYPE(const char *, cugate_string_t *, (const char *)value->ptr, cugate_string_free(value))
TYPE(const cugate_job_t *, cugate_job_t *, value, cugate_job_free(value))
TYPE(const cugate_client_t *, cugate_client_t *, value, cugate_client_free(value))
TYPE(const cugate_queue_t *, cugate_queue_t *, value, )
TYPE(const cugate_launch_t *, cugate_launch_t *, value, )
TYPE(const cugate_work_t *, cugate_work_t *, value, )
TYPE(const cugate_pending_backlog_t *, cugate_pending_backlog_t *, value, )
TYPE(const exports_cugate_request_hooks_request_t *, exports_cugate_request_hooks_request_t *, value,
     exports_cugate_request_hooks_request_free(value))

// Applies a macro to each of up to four parameter declarations, with a name for that parameter of the export.
#define EACH(F, ...) FIFTH(__VA_ARGS__, EACH4, EACH3, EACH2, EACH1, )(F, __VA_ARGS__)
#define FIFTH(a, b, c, d, e, ...) e
#define EACH1(F, a) F(a, first)
#define EACH2(F, a, b) EACH1(F, a), F(b, second)
#define EACH3(F, a, b, c) EACH2(F, a, b), F(c, third)
#define EACH4(F, a, b, c, d) EACH3(F, a, b, c), F(d, fourth)

#define PARAMETER(declaration, name) __typeof__(passed_for((void (*)(declaration))NULL)) name
#define LEND(declaration, name) lend(name)
#define DISCARD(declaration, name) discard(name)

// With these, each line of the header's table defines the hook's default and its export.
#define CUGATE_HOOK(interface, name, ...)                                    \
    void policy_##name(__VA_ARGS__);                                         \
    void exports_cugate_##interface##_##name(EACH(PARAMETER, __VA_ARGS__)) { \
        policy_##name(EACH(LEND, __VA_ARGS__));                              \
        EACH(DISCARD, __VA_ARGS__);                                          \
    }                                                                        \
    DEFAULT void policy_##name(__VA_ARGS__) {}

#define CUGATE_QUESTION(type, fallback, interface, name, ...)                \
    type policy_##name(__VA_ARGS__);                                         \
    type exports_cugate_##interface##_##name(EACH(PARAMETER, __VA_ARGS__)) { \
        type answer = policy_##name(EACH(LEND, __VA_ARGS__));                \
        EACH(DISCARD, __VA_ARGS__);                                          \
        return answer;                                                       \
    }                                                                        \
    DEFAULT type policy_##name(__VA_ARGS__) { return fallback; }

#include "cugate_sdk.h"

DEFAULT void policy_configure(const cugate_setup_t *setup) {}
DEFAULT const void *policy_save(size_t *size) { return NULL; }
DEFAULT void policy_restore(uint32_t version, const void *saved, size_t size) {}

// Debian's compiler runtime, which 128-bit division and std::format call, needs these, and its wasi-libc lacks them.
DEFAULT uintptr_t __stack_chk_guard = 0x5ca1ab00;
void __stack_chk_fail(void);
DEFAULT void __stack_chk_fail(void) { abort(); }

// The host allocates every string and list here. One spare zero makes each string a C string.
void *cabi_realloc(void *old, size_t old_size, size_t align, size_t size);
__attribute__((export_name("cabi_realloc"))) void *cabi_realloc(void *old, size_t old_size, size_t align, size_t size) {
    // The bindings free nothing that is empty.
    static max_align_t empty;
    (void)align;
    if (size == 0) return &empty;
    char *block = size < SIZE_MAX ? realloc(old_size ? old : NULL, size + 1) : NULL;
    if (!block) abort();
    block[size] = 0;
    return block;
}

static void copy_text(cugate_string_t *copy, const char *text) { cugate_string_dup(copy, text ? text : ""); }

void exports_cugate_hooks_describe(cugate_description_t *description) {
    size_t count = 0;
    while (count < CUGATE_MAX_SETTINGS && policy_description.settings[count].key) count++;
    cugate_setting_t *settings = cabi_realloc(NULL, 0, 4, count * sizeof *settings);
    for (size_t i = 0; i < count; i++) {
        copy_text(&settings[i].key, policy_description.settings[i].key);
        copy_text(&settings[i].fallback, policy_description.settings[i].fallback);
        copy_text(&settings[i].about, policy_description.settings[i].about);
    }
    copy_text(&description->name, policy_description.name);
    copy_text(&description->about, policy_description.about);
    description->settings = (cugate_list_setting_t){settings, count};
    description->state_version = policy_description.state_version;
}

static char *rejection;

void cugate_reject(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!rejection && vasprintf(&rejection, format, arguments) < 0) abort();
    va_end(arguments);
}

bool exports_cugate_hooks_configure(cugate_setup_t *setup, cugate_string_t *error) {
    // A policy never exits, so nothing else would flush a line.
    setvbuf(stdout, NULL, _IOLBF, 0);
    policy_configure(setup);
    cugate_setup_free(setup);
    if (rejection) copy_text(error, rejection);
    return !rejection;
}

void exports_cugate_state_save(cugate_list_u8_t *saved) {
    size_t size = 0;
    const void *state = policy_save(&size);
    *saved = (cugate_list_u8_t){cabi_realloc(NULL, 0, 1, size), size};
    if (size) memcpy(saved->ptr, state, size);
}

void exports_cugate_state_restore(uint32_t version, cugate_list_u8_t *saved) {
    policy_restore(version, saved->ptr, saved->len);
    cugate_list_u8_free(saved);
}
