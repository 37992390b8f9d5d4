/* Commands that make no CUDA call: loops, threads, processes, input and output. */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../../host/include/cugate.h"
#include "workload.h"

typedef struct {
    State state;
    char *script;
} Task;

/* The same settings and context, and no streams or allocations. */
static Task *new_task(const State *parent, const char *script) {
    Task *task = malloc(sizeof *task);
    task->state = (State){.context = parent->context, .green = parent->green, .api = parent->api, .blocks = parent->blocks,
                          .threads = parent->threads, .stream_flags = parent->stream_flags, .priority = parent->priority};
    task->script = strdup(script);
    return task;
}

static void *run_task(void *argument) {
    Task *task = argument;
    run_script(&task->state, task->script);
    free(task->script);
    free(task);
    return NULL;
}

static void run_last_task(void *task) { run_task(task); }

static void run_exit_task(__attribute__((unused)) int status, void *task) { run_task(task); }

static int start_thread(State *state, const char *script, size_t stack) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    if (state->child_count == 64) fail("too many threads; `join` some");
    if (pthread_create(&state->children[state->child_count++], &attributes, run_task, new_task(state, script)))
        fail("cannot start a thread");
    return 0;
}

COMMAND(thread) { return start_thread(state, arguments[0], 1 << 20); }

COMMAND(small_thread) { return start_thread(state, arguments[0], 64 << 10); }

COMMAND(join) {
    while (state->child_count) pthread_join(state->children[--state->child_count], NULL);
    return 0;
}

COMMAND(at_exit) { return on_exit(run_exit_task, new_task(state, arguments[0])); }

COMMAND(at_thread_exit) {
    pthread_key_t key;
    pthread_key_create(&key, run_last_task);
    return pthread_setspecific(key, new_task(state, arguments[0]));
}

COMMAND(fork_child) {
    pid_t child = fork();
    if (child < 0) fail("cannot fork");
    if (child > 0) return 0;
    launches = 0;
    state->child_count = 0;
    run_script(state, arguments[0]);
    exit(0);
}

COMMAND(reap) {
    for (int status = 0; wait(&status) > 0 || errno == EINTR;)
        if (status) fail("a child ended with wait status %#x", status);
    return 0;
}

COMMAND(repeat) {
    for (long left = number(arguments[0]); left > 0; left--) TRY(run_command(state, arguments[1]));
    return 0;
}

COMMAND(await_line) {
    for (char byte = 0; byte != '\n' && read(0, &byte, 1) > 0;) continue;
    return 0;
}

COMMAND(until_line) {
    do TRY(run_command(state, arguments[0]));
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) <= 0);
    return await_line(state, arguments);
}

COMMAND(attempt) {
    printf("status %d\n", run_command(state, arguments[0]));
    return 0;
}

COMMAND(say) { return puts(arguments[0]) < 0; }

COMMAND(count) { return printf("launches %" PRIu64 "\n", __atomic_load_n(&launches, __ATOMIC_RELAXED)) < 0; }

COMMAND(pid) { return printf("pid %d\n", getpid()) < 0; }

COMMAND(sleep_for) {
    long microseconds = number(arguments[0]);
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (nanosleep(&left, &left)) continue;
    return 0;
}

COMMAND(exit_with) { exit(number(arguments[0])); }

COMMAND(close_descriptors) {
    for (int descriptor = 3; descriptor < 4096; descriptor++) close(descriptor);
    return 0;
}

/* Files of the program's own, which take the lowest free descriptors and must stay empty. */
static FILE *decoys[32];

COMMAND(open_decoys) {
    for (int i = 0; i < 32; i++) decoys[i] = tmpfile();
    return 0;
}

COMMAND(check_decoys) {
    for (int i = 0; i < 32; i++)
        if (lseek(fileno(decoys[i]), 0, SEEK_END) != 0) fail("descriptor %d was written to or closed", fileno(decoys[i]));
    return 0;
}

COMMAND(hint) {
    cugate_send_hint(arguments[0], arguments[1]);
    return 0;
}

static uint64_t requests[16];

COMMAND(open_request) {
    requests[number(arguments[0]) % 16] = cugate_request_open(arguments[1], number(arguments[2]), number(arguments[3]));
    return 0;
}

COMMAND(close_request) {
    cugate_request_close(requests[number(arguments[0]) % 16]);
    return 0;
}

const Command control_commands[] = {
    {"repeat", 2, repeat},
    {"until-line", 1, until_line},
    {"await-line", 0, await_line},
    {"try", 1, attempt},
    {"say", 1, say},
    {"count", 0, count},
    {"pid", 0, pid},
    {"sleep", 1, sleep_for},
    {"exit", 1, exit_with},
    {"thread", 1, thread},
    {"small-thread", 1, small_thread},
    {"join", 0, join},
    {"at-exit", 1, at_exit},
    {"at-thread-exit", 1, at_thread_exit},
    {"fork", 1, fork_child},
    {"reap", 0, reap},
    {"close-descriptors", 0, close_descriptors},
    {"open-decoys", 0, open_decoys},
    {"check-decoys", 0, check_decoys},
    {"hint", 2, hint},
    {"request", 4, open_request},
    {"end-request", 1, close_request},
    {0},
};
