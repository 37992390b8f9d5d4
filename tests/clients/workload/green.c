/* Commands for green contexts. */
#include <stdio.h>
#include <string.h>

#include "workload.h"

/* CUdevResource, which only the driver reads here. */
typedef struct {
    uint64_t opaque[18];
} Resource;

/* A green context of 16 multiprocessors. */
static int create(Handle *green, int device) {
    enum { MULTIPROCESSORS = 1, DEFAULT_STREAM = 1 };
    Resource whole = {0}, group = {0}, rest = {0};
    Handle descriptor;
    TRY(LATE(cuDeviceGetDevResource, 12040, int, Resource *, int)(device, &whole, MULTIPROCESSORS));
    TRY(LATE(cuDevSmResourceSplitByCount, 12040, Resource *, unsigned *, Resource *, Resource *, unsigned, unsigned)(
        &group, &(unsigned){1}, &whole, &rest, 0, 16));
    TRY(LATE(cuDevResourceGenerateDesc, 12040, Handle *, Resource *, unsigned)(&descriptor, &group, 1));
    return LATE(cuGreenCtxCreate, 12040, Handle *, Handle, int, unsigned)(green, descriptor, device, DEFAULT_STREAM);
}

int create_green_stream(State *state, Handle *stream) {
    return LATE(cuGreenCtxStreamCreate, 12050, Handle *, Handle, unsigned, int)(stream, state->green, state->stream_flags,
                                                                                state->priority);
}

Handle chosen_context(State *state) {
    Handle handle = context(state)->handle;
    if (state->green && LATE(cuCtxFromGreenCtx, 12040, Handle *, Handle)(&handle, state->green))
        fail("the green context cannot be converted");
    return handle;
}

COMMAND(green) {
    state->green = NULL;
    if (!strcmp(arguments[0], "none")) return 0;
    Handle *chosen = &context(state)->greens[slot(arguments[0])];
    if (!*chosen) TRY(create(chosen, context(state)->device));
    state->green = *chosen;
    return 0;
}

COMMAND(bind_green) { return driver.cuCtxSetCurrent(chosen_context(state)); }

COMMAND(destroy_green) {
    TRY(LATE(cuGreenCtxDestroy, 12040, Handle)(state->green));
    for (int i = 0; i < SLOTS; i++)
        if (context(state)->greens[i] == state->green) context(state)->greens[i] = NULL;
    state->green = NULL;
    return 0;
}

static const char *describe(State *state, Handle handle) {
    if (!handle) return "none";
    if (handle == context(state)->handle) return "own";
    return handle == state->green ? "green" : handle == chosen_context(state) ? "converted" : "other";
}

COMMAND(stream_context) {
    Handle handle, owner;
    TRY(LATE_Z(cuStreamGetCtx_v2, 12050, Handle, Handle *, Handle *)(lane(state)->stream, &handle, &owner));
    printf("contexts %s %s\n", describe(state, handle), describe(state, owner));
    TRY(driver.cuStreamGetCtx(lane(state)->stream, &handle));
    return printf("context %s\n", describe(state, handle)) < 0;
}

const Command green_commands[] = {
    {"green", 1, green},
    {"bind-green", 0, bind_green},
    {"destroy-green", 0, destroy_green},
    {"stream-context", 0, stream_context},
    {0},
};
