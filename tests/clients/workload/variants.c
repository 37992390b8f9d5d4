/* Commands that ask the resolver for one name at a version, and call it as that version's signature says. */
#include <stdio.h>

#include "workload.h"

COMMAND(resolvable) { return printf("%s %s\n", arguments[0], resolve(arguments[0], number(arguments[1])) ? "found" : "missing") < 0; }

COMMAND(context_at) {
    int version = number(arguments[0]);
    void *create = resolve("cuCtxCreate", version);
    Handle handle;
    if (version >= 12050)
        TRY(((int (*)(Handle *, void *, unsigned, int))create)(&handle, NULL, 0, 0));
    else if (version >= 11040)
        TRY(((int (*)(Handle *, void *, int, unsigned, int))create)(&handle, NULL, 0, 0, 0));
    else
        TRY(((int (*)(Handle *, unsigned, int))create)(&handle, 0, 0));
    return adopt(state, handle, 0);
}

COMMAND(sync_context_at) {
    int version = number(arguments[0]);
    void *synchronize = resolve("cuCtxSynchronize", version);
    return version >= 13000 ? ((int (*)(Handle))synchronize)(context(state)->handle) : ((int (*)(void))synchronize)();
}

COMMAND(batch_at) {
    typedef int Before13(Address *, Address *, size_t *, size_t, unsigned *, size_t *, size_t, size_t *, Handle);
    typedef int Since13(Address *, Address *, size_t *, size_t, unsigned *, size_t *, size_t, Handle);
    int version = number(arguments[0]);
    void *copy = resolve("cuMemcpyBatchAsync", version);
    volatile uint64_t *words = context(state)->words + WORDS - 2;
    Address from = (Address)words, to = (Address)(words + 1);
    size_t size = sizeof *words, first = 0, failed;
    unsigned in_stream_order[6] = {1};
    words[0] = version;
    words[1] = 0;
    if (version >= 13000)
        TRY(((Since13 *)copy)(&to, &from, &size, 1, in_stream_order, &first, 1, lane(state)->stream));
    else
        TRY(((Before13 *)copy)(&to, &from, &size, 1, in_stream_order, &first, 1, &failed, lane(state)->stream));
    TRY(driver.cuStreamSynchronize(lane(state)->stream));
    if (words[1] != words[0]) fail("the batch copied nothing");
    return 0;
}

static void announce(void *text) { puts(text); }

COMMAND(callback_at) {
    int version = number(arguments[0]);
    void *launch = resolve("cuLaunchHostFunc", version);
    if (version >= 13010) return ((int (*)(Handle, void (*)(void *), void *, unsigned))launch)(lane(state)->stream, announce, "called", 0);
    return ((int (*)(Handle, void (*)(void *), void *))launch)(lane(state)->stream, announce, "called");
}

const Command variant_commands[] = {
    {"resolvable", 2, resolvable},
    {"context-at", 1, context_at},
    {"sync-context-at", 1, sync_context_at},
    {"batch-at", 1, batch_at},
    {"callback-at", 1, callback_at},
    {0},
};
