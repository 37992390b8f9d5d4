/* Commands for events. */
#include <stdio.h>

#include "workload.h"

static Handle *event(State *state, const char *text) { return &context(state)->events[slot(text)]; }

COMMAND(create) { return *event(state, arguments[0]) ? 0 : driver.cuEventCreate(event(state, arguments[0]), 0); }

COMMAND(destroy) {
    TRY(driver.cuEventDestroy(*event(state, arguments[0])));
    *event(state, arguments[0]) = NULL;
    return 0;
}

COMMAND(record_context) {
    TRY(create(state, arguments));
    return LATE(cuCtxRecordEvent, 12050, Handle, Handle)(chosen_context(state), *event(state, arguments[0]));
}

COMMAND(record) {
    TRY(create(state, arguments));
    return driver.cuEventRecord(*event(state, arguments[0]), lane(state)->stream);
}

COMMAND(wait_event) { return driver.cuStreamWaitEvent(lane(state)->stream, *event(state, arguments[0]), 0); }

COMMAND(sync_event) { return driver.cuEventSynchronize(*event(state, arguments[0])); }

COMMAND(query_event) { return driver.cuEventQuery(*event(state, arguments[0])); }

COMMAND(elapsed) {
    float milliseconds;
    TRY(driver.cuEventElapsedTime(&milliseconds, *event(state, arguments[0]), *event(state, arguments[1])));
    return printf("elapsed %.0f\n", milliseconds * 1000) < 0;
}

const Command event_commands[] = {
    {"create-event", 1, create},
    {"destroy-event", 1, destroy},
    {"record-context", 1, record_context},
    {"record", 1, record},
    {"wait-event", 1, wait_event},
    {"sync-event", 1, sync_event},
    {"query-event", 1, query_event},
    {"elapsed", 2, elapsed},
    {0},
};
