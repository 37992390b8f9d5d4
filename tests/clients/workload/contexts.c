/* Commands that load the driver and make, switch and destroy contexts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

/* Compile in this folder, where the assembler finds the file. */
__asm__(".pushsection .rodata\nptx: .incbin \"kernels.ptx\"\n.byte 0\n.popsection");
extern const char ptx[] __attribute__((visibility("hidden")));

static const char *const kernel_names[KERNELS] = {"spin", "cugate_mix", "cugate_await", "cugate_raise", "cugate_trap"};
static int per_thread;

Context *context(State *state) {
    if (!state->context) fail("there is no context; begin with `gpu 0`");
    return state->context;
}

COMMAND(load_module) {
    Handle module;
    TRY(driver.cuModuleLoadData(&module, ptx));
    for (int i = 0; i < KERNELS; i++) TRY(driver.cuModuleGetFunction(&context(state)->functions[i], module, kernel_names[i]));
    return 0;
}

COMMAND(load_and_unload) {
    Handle module;
    TRY(driver.cuModuleLoadData(&module, ptx));
    return LATE(cuModuleUnload, 2000, Handle)(module);
}

COMMAND(load_library) {
    Handle library;
    TRY(driver.cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    for (int i = 0; i < KERNELS; i++) TRY(driver.cuLibraryGetKernel(&context(state)->kernels[i], library, kernel_names[i]));
    return 0;
}

int adopt(State *state, Handle handle, int device) {
    enum { PORTABLE_AND_MAPPED = 3 };
    Context *made = calloc(1, sizeof *made);
    *made = (Context){.device = device, .handle = handle, .words_used = 1};
    state->context = made;
    state->green = NULL;
    state->lane = NULL;
    memset(state->lanes, 0, sizeof state->lanes);
    TRY(driver.cuCtxSetCurrent(handle));
    TRY(driver.cuMemHostAlloc((void **)&made->words, WORDS * sizeof *made->words, PORTABLE_AND_MAPPED));
    made->words[0] = 0;
    return load_module(state, NULL);
}

COMMAND(use_per_thread) {
    per_thread = 1;
    return 0;
}

COMMAND(route) {
    load_driver(arguments[0], per_thread);
    return 0;
}

COMMAND(init) {
    if (!driver.cuInit) load_driver("link", per_thread);
    return driver.cuInit(0);
}

COMMAND(gpu) {
    Handle handle;
    TRY(init(state, NULL));
    TRY(driver.cuDevicePrimaryCtxRetain(&handle, number(arguments[0])));
    return adopt(state, handle, number(arguments[0]));
}

COMMAND(new_context) {
    Handle handle;
    TRY(init(state, NULL));
    TRY(driver.cuCtxCreate(&handle, 0, number(arguments[0])));
    return adopt(state, handle, number(arguments[0]));
}

COMMAND(bind) { return driver.cuCtxSetCurrent(context(state)->handle); }

COMMAND(bind_other) { return driver.cuCtxCreate(&(Handle){0}, 0, context(state)->device); }

COMMAND(unbind) { return driver.cuCtxSetCurrent(NULL); }

COMMAND(current) {
    Handle handle;
    TRY(driver.cuCtxGetCurrent(&handle));
    return printf("current %s\n", !handle ? "none" : handle == context(state)->handle ? "own" : "other") < 0;
}

COMMAND(destroy_context) { return driver.cuCtxDestroy(context(state)->handle); }

COMMAND(reset) { return driver.cuDevicePrimaryCtxReset(context(state)->device); }

COMMAND(release) { return driver.cuDevicePrimaryCtxRelease(context(state)->device); }

COMMAND(sync_context) { return driver.cuCtxSynchronize(); }

COMMAND(uuid) {
    unsigned char bytes[16];
    TRY(driver.cuDeviceGetUuid(bytes, context(state)->device));
    printf("uuid GPU");
    for (int i = 0; i < 16; i++) printf(i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
    return puts("") < 0;
}

const Command context_commands[] = {
    {"per-thread", 0, use_per_thread},
    {"route", 1, route},
    {"init", 0, init},
    {"gpu", 1, gpu},
    {"new-context", 1, new_context},
    {"load-module", 0, load_module},
    {"load-and-unload", 0, load_and_unload},
    {"load-library", 0, load_library},
    {"bind", 0, bind},
    {"bind-other", 0, bind_other},
    {"unbind", 0, unbind},
    {"current", 0, current},
    {"destroy-context", 0, destroy_context},
    {"reset", 0, reset},
    {"release", 0, release},
    {"sync-context", 0, sync_context},
    {"uuid", 0, uuid},
    {0},
};
