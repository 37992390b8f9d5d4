/* What the commands of the workload client share. README.md describes its scripts. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <pthread.h>

#include "driver.h"

enum { MIB = 1 << 20, SLOTS = 16, ALLOCATIONS = 64, WORDS = 4096 };
enum Kernel { SPIN, MIX, AWAIT, RAISE, TRAP, KERNELS };

/* A context, and what was loaded and allocated in it. */
typedef struct {
    int device;
    Handle handle, functions[KERNELS], kernels[KERNELS], events[SLOTS], greens[SLOTS];
    /* Pinned. The first is the flag of `await` and `raise`; each lane has one of the rest. */
    volatile uint64_t *words;
    int words_used;
} Context;

/* What a run of `mix` kernels does to a word: word * times + plus. */
typedef struct {
    uint64_t times, plus;
} Mixing;

/* A stream, its word, and the value that the word will have once the stream has finished. */
typedef struct {
    Handle stream;
    volatile uint64_t *word;
    uint64_t expected;
    /* The latest captured graph, and its instance. */
    Handle graph, executable;
    Mixing captured;
    int capturing;
} Lane;

typedef struct State State;

typedef struct Allocation {
    int (*free)(State *, struct Allocation *);
    Address address, physical;
    size_t size;
} Allocation;

/* One thread's settings and objects. */
struct State {
    Context *context;
    /* The green context that new streams go in, or null. */
    Handle green;
    Lane lanes[SLOTS], *lane;
    const char *api;
    unsigned blocks, threads, stream_flags;
    int priority;
    Allocation allocations[ALLOCATIONS];
    int allocation_count;
    pthread_t children[64];
    int child_count;
};

/* A command returns the driver's status. A block in brackets comes as one argument. */
typedef struct {
    const char *name;
    int argument_count;
    int (*run)(State *state, char **arguments);
} Command;

extern const Command control_commands[], context_commands[], stream_commands[], event_commands[], capture_commands[],
    green_commands[], memory_commands[], move_commands[], reserve_commands[], size_commands[], copy_commands[], variant_commands[];

/* Kernel and graph launches of this process that succeeded outside a capture. */
extern uint64_t launches;

/* Adds a launch to `launches` if `status` is success and the lane is not capturing. Returns `status`. */
int counted(State *state, int status);
void run_script(State *state, const char *script);
int run_command(State *state, const char *script);
long number(const char *text);
/* The number of a stream, event or green context. */
long slot(const char *text);
/* The current lane, which is stream 0 until another is chosen. */
Lane *lane(State *state);
Context *context(State *state);
Allocation *latest(State *state);
/* Makes the context current for the script, and loads the kernels into it. */
int adopt(State *state, Handle handle, int device);
/* Creates a stream in the chosen green context. */
int create_green_stream(State *state, Handle *stream);
/* The context handle of the chosen green context, or without one the script's own. */
Handle chosen_context(State *state);

#define COMMAND(name) static int name(__attribute__((unused)) State *state, __attribute__((unused)) char **arguments)
#define TRY(call) \
    do { \
        int status = (call); \
        if (status) return status; \
    } while (0)

#endif
