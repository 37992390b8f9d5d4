/* Commands that capture a stream, and replay the result. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "workload.h"

static int mode(const char *text) {
    static const char *const names[] = {"global", "thread-local", "relaxed"};
    for (int i = 0; i < 3; i++)
        if (!strcmp(text, names[i])) return i;
    fail("there is no capture mode `%s`", text);
}

COMMAND(capture_mode) { return driver.cuThreadExchangeStreamCaptureMode(&(int){mode(arguments[0])}); }

static int began(State *state, int status) {
    if (status) return status;
    lane(state)->capturing = 1;
    lane(state)->captured = (Mixing){1, 0};
    return 0;
}

COMMAND(capture) { return began(state, driver.cuStreamBeginCapture(lane(state)->stream, mode(arguments[0]))); }

COMMAND(recapture) {
    Lane *own = lane(state);
    return began(state, LATE_Z(cuStreamBeginRecaptureToGraph, 13030, Handle, int, Handle, void *, void *)(
                            own->stream, mode(arguments[0]), own->graph, NULL, NULL));
}

COMMAND(end_capture) {
    Lane *own = lane(state);
    Handle graph;
    size_t nodes;
    own->capturing = 0;
    TRY(driver.cuStreamEndCapture(own->stream, &graph));
    TRY(driver.cuGraphGetNodes(graph, NULL, &nodes));
    printf("nodes %zu\n", nodes);
    if (own->graph && own->graph != graph) TRY(driver.cuGraphDestroy(own->graph));
    own->graph = graph;
    return driver.cuGraphInstantiateWithFlags(&own->executable, graph, 0);
}

/* The simulated driver's graphics command list: a pinned word, which receives the number of commands. */
static volatile uint64_t *command_list(State *state) { return context(state)->words + WORDS - 3; }

COMMAND(capture_graphics) {
    enum { VULKAN = 2 };
    struct {
        unsigned kind;
        volatile void *list;
    } graphics = {VULKAN, command_list(state)}, *parameters = &graphics;
    return began(state, LATE_Z(cuStreamBeginCaptureToCig, 13010, Handle, void *)(lane(state)->stream, &parameters));
}

COMMAND(end_graphics) {
    lane(state)->capturing = 0;
    TRY(LATE_Z(cuStreamEndCaptureToCig, 13010, Handle)(lane(state)->stream));
    return printf("commands %" PRIu64 "\n", *command_list(state)) < 0;
}

COMMAND(replay) {
    Lane *own = lane(state);
    TRY(counted(state, driver.cuGraphLaunch(own->executable, own->stream)));
    own->expected = own->expected * own->captured.times + own->captured.plus;
    return 0;
}

const Command capture_commands[] = {
    {"capture-mode", 1, capture_mode},
    {"capture", 1, capture},
    {"recapture", 1, recapture},
    {"end-capture", 0, end_capture},
    {"capture-graphics", 0, capture_graphics},
    {"end-graphics", 0, end_graphics},
    {"replay", 0, replay},
    {0},
};
