// Turns the component's exports into calls of the policy's hooks, and frees what they were given.
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cugate_sdk.h"

#define HOOK(name) exports_cugate_hooks_##name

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

void HOOK(describe)(cugate_description_t *description) {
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

bool HOOK(configure)(cugate_setup_t *setup, cugate_string_t *error) {
    // A policy never exits, so nothing else would flush a line.
    setvbuf(stdout, NULL, _IOLBF, 0);
    policy_configure(setup);
    cugate_setup_free(setup);
    if (rejection) copy_text(error, rejection);
    return !rejection;
}

void HOOK(job_joined)(cugate_job_t *job) {
    policy_job_joined(job);
    cugate_job_free(job);
}

void HOOK(job_changed)(cugate_job_t *job) {
    policy_job_changed(job);
    cugate_job_free(job);
}

void HOOK(client_joined)(cugate_client_t *client) {
    policy_client_joined(client);
    cugate_client_free(client);
}

void HOOK(hint)(uint32_t job, cugate_string_t *key, cugate_string_t *value) {
    policy_hint(job, cugate_text(*key), cugate_text(*value));
    cugate_string_free(key);
    cugate_string_free(value);
}

void HOOK(job_left)(uint32_t job) { policy_job_left(job); }
void HOOK(client_left)(uint32_t job, uint32_t client) { policy_client_left(job, client); }
void HOOK(queue_opened)(cugate_queue_t *queue) { policy_queue_opened(queue); }
void HOOK(queue_closed)(uint32_t job, uint32_t queue) { policy_queue_closed(job, queue); }
void HOOK(job_busy)(uint32_t job) { policy_job_busy(job); }
void HOOK(job_idle)(uint32_t job) { policy_job_idle(job); }
void HOOK(queue_busy)(uint32_t job, uint32_t queue) { policy_queue_busy(job, queue); }
void HOOK(queue_idle)(uint32_t job, uint32_t queue) { policy_queue_idle(job, queue); }
void HOOK(queue_waits)(uint32_t job, uint32_t queue, uint32_t other) { policy_queue_waits(job, queue, other); }
void HOOK(synchronized)(uint32_t job, uint32_t client, uint32_t thread) { policy_synchronized(job, client, thread); }
cugate_verdict_t HOOK(launch)(cugate_launch_t *launch) { return policy_launch(launch); }
void HOOK(launch_started)(cugate_launch_t *launch) { policy_launch_started(launch); }
void HOOK(completed)(cugate_work_t *work) { policy_completed(work); }
void HOOK(timer)(uint32_t token) { policy_timer(token); }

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

void exports_cugate_memory_memory_changed(uint32_t job, uint64_t bytes) { policy_memory_changed(job, bytes); }
bool exports_cugate_memory_allow_allocation(uint32_t job, uint64_t bytes) {
    return policy_allow_allocation(job, bytes);
}
