/* Commands for streams and launches. */
#include <inttypes.h>
#include <string.h>

#include "workload.h"

uint64_t launches;
/* Stands for Python's global interpreter lock. */
static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;

long slot(const char *text) {
    if (number(text) < 0 || number(text) >= SLOTS - 3) fail("`%s` is not from 0 to %d", text, SLOTS - 4);
    return number(text);
}

static Lane *choose(State *state, Lane *chosen) {
    if (!chosen->word) {
        int index = __atomic_fetch_add(&context(state)->words_used, 1, __ATOMIC_RELAXED);
        if (index >= WORDS) fail("too many streams were used");
        chosen->word = &context(state)->words[index];
        *chosen->word = chosen->expected = 0;
    }
    return state->lane = chosen;
}

/* The last three lanes are those of the special handles 0, 1 and 2. */
static Lane *choose_special(State *state, uintptr_t handle) {
    state->lanes[SLOTS - 3 + handle].stream = (Handle)handle;
    return choose(state, &state->lanes[SLOTS - 3 + handle]);
}

Lane *lane(State *state) { return state->lane ? state->lane : choose_special(state, 0); }

COMMAND(stream) {
    static const char *const special[] = {"default", "legacy", "per-thread"};
    for (int handle = 0; handle < 3; handle++)
        if (!strcmp(arguments[0], special[handle])) return !choose_special(state, handle);
    Lane *chosen = choose(state, &state->lanes[slot(arguments[0])]);
    if (chosen->stream) return 0;
    if (state->green) return create_green_stream(state, &chosen->stream);
    return driver.cuStreamCreateWithPriority(&chosen->stream, state->stream_flags, state->priority);
}

COMMAND(destroy_stream) {
    TRY(driver.cuStreamDestroy(lane(state)->stream));
    lane(state)->stream = NULL;
    return 0;
}

COMMAND(blocking) { return state->stream_flags = 0; }

COMMAND(priority) {
    state->priority = number(arguments[0]);
    return 0;
}

COMMAND(grid) {
    state->blocks = number(arguments[0]);
    state->threads = number(arguments[1]);
    return 0;
}

COMMAND(api) {
    state->api = strdup(arguments[0]);
    return 0;
}

int counted(State *state, int status) {
    if (!status && !lane(state)->capturing) __atomic_fetch_add(&launches, 1, __ATOMIC_RELAXED);
    return status;
}

static int launch_in_graph(State *state, Handle function, void **parameters) {
    KernelNode kernel = {function, {state->blocks, 1, 1}, {state->threads, 1, 1}, 0, parameters, NULL, NULL, NULL};
    Handle graph, node, executable;
    TRY(driver.cuGraphCreate(&graph, 0));
    TRY(driver.cuGraphAddKernelNode(&node, graph, NULL, 0, &kernel));
    TRY(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    TRY(driver.cuGraphDestroy(graph));
    return driver.cuGraphLaunch(executable, lane(state)->stream);
}

static int launch(State *state, enum Kernel kernel, void **parameters) {
    Handle function = strcmp(state->api, "library") ? context(state)->functions[kernel] : context(state)->kernels[kernel];
    Handle stream = lane(state)->stream;
    unsigned blocks = state->blocks, threads = state->threads;
    LaunchConfig config = {{blocks, 1, 1}, {threads, 1, 1}, 0, stream, NULL, 0};
    if (!strcmp(state->api, "kernel") || !strcmp(state->api, "library"))
        return counted(state, driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, NULL));
    enum { PROGRAMMATIC = 6 };
    unsigned chained[18] = {PROGRAMMATIC, 0, 1};
    if (!strcmp(state->api, "chained")) config.attributes = chained, config.attribute_count = 1;
    if (!strcmp(state->api, "ex") || config.attributes)
        return counted(state, driver.cuLaunchKernelEx(&config, function, parameters, NULL));
    if (!strcmp(state->api, "cooperative"))
        return counted(state, driver.cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters));
    if (!strcmp(state->api, "graph")) return counted(state, launch_in_graph(state, function, parameters));
    fail("there is no api `%s`", state->api);
}

COMMAND(mix) {
    Lane *own = lane(state);
    uint64_t nanoseconds = number(arguments[0]) * 1000;
    /* Each value depends on all before it, so no loss, repeat or swap gives the same result. */
    uint64_t value = ((own->capturing ? own->captured.plus : own->expected) >> 7) % 1000003 + 1;
    TRY(launch(state, MIX, (void *[]){&own->word, &value, &nanoseconds}));
    if (own->capturing)
        own->captured = (Mixing){own->captured.times * 31, own->captured.plus * 31 + value};
    else
        own->expected = own->expected * 31 + value;
    return 0;
}

COMMAND(spin) { return launch(state, SPIN, (void *[]){&(uint64_t){number(arguments[0]) * 1000}}); }

COMMAND(await) { return launch(state, AWAIT, (void *[]){&context(state)->words}); }

COMMAND(raise_flag) { return launch(state, RAISE, (void *[]){&context(state)->words}); }

COMMAND(trap) { return launch(state, TRAP, NULL); }

COMMAND(wait_flag) { return driver.cuStreamWaitValue32(lane(state)->stream, (Address)context(state)->words, 1, 0); }

COMMAND(set_flag) {
    context(state)->words[0] = number(arguments[0]);
    return 0;
}

COMMAND(lock) { return pthread_mutex_lock(&big_lock); }

COMMAND(unlock) { return pthread_mutex_unlock(&big_lock); }

static void take_big_lock(void *unused) {
    (void)unused;
    pthread_mutex_lock(&big_lock);
    pthread_mutex_unlock(&big_lock);
}

COMMAND(callback) { return driver.cuLaunchHostFunc(lane(state)->stream, take_big_lock, NULL); }

COMMAND(synchronize) { return driver.cuStreamSynchronize(lane(state)->stream); }

COMMAND(query) { return driver.cuStreamQuery(lane(state)->stream); }

COMMAND(verify) {
    Lane *own = lane(state);
    if (*own->word != own->expected) fail("the result is %" PRIx64 " and should be %" PRIx64, *own->word, own->expected);
    return 0;
}

COMMAND(check) {
    TRY(synchronize(state, NULL));
    return verify(state, NULL);
}

const Command stream_commands[] = {
    {"mix", 1, mix},
    {"spin", 1, spin},
    {"sync", 0, synchronize},
    {"check", 0, check},
    {"verify", 0, verify},
    {"query", 0, query},
    {"stream", 1, stream},
    {"destroy-stream", 0, destroy_stream},
    {"blocking", 0, blocking},
    {"priority", 1, priority},
    {"grid", 2, grid},
    {"api", 1, api},
    {"await", 0, await},
    {"raise", 0, raise_flag},
    {"trap", 0, trap},
    {"wait-flag", 0, wait_flag},
    {"set-flag", 1, set_flag},
    {"lock", 0, lock},
    {"unlock", 0, unlock},
    {"callback", 0, callback},
    {0},
};
