/* Random builds, updates, launches and destroys. Every status and result is printed, and depends only on the seed.
 *
 * Each executable has words of its own, so the order between executables does not show, and that between the launches
 * of one does. A graph is stages in a row, and a stage is up to three like branches, each on another word. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api.h"

enum { SLOTS = 3, LANES = 3, MOST_NODES = 160, EVENTS = 1024 };

/* A node. Only its own word is safe to use once an update may have paired it with another branch's. */
typedef struct {
    Handle handle;
    enum Kind kind;
    int lane, own;
    uint64_t child_shape;
} Node;

typedef struct {
    Handle graph;
    Node nodes[MOST_NODES];
    int count, base;
} Graph;

typedef struct {
    Handle executable;
    uint64_t shape;
    int shuffled;
    Graph source;
} Slot;

static uint64_t state, host_words[WORDS];
static Handle long_ago, events[EVENTS];
static int events_used;

static uint64_t below(uint64_t *seed, uint64_t bound) {
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 33) % bound;
}

static uint64_t pick(uint64_t bound) { return below(&state, bound); }

/* The data is a word's index, and above it a value. */
static void mix_on_host(void *data) {
    uint64_t *word = &host_words[(uintptr_t)data % WORDS];
    *word = *word * 31 + (uintptr_t)data / WORDS;
}

static Kernel random_kernel(int word) { return mix(word, pick(1000), (int[]){0, 70, 150, 300}[pick(4)]); }

/* Kernels in a row, of which one may be in a graph of its own again. */
static Handle build_child(uint64_t shape, int word, int depth) {
    Handle graph, last = NULL, before = NULL;
    MUST(cuGraphCreate(&graph, 0));
    for (int left = 1 + below(&shape, 3); left--; before = last) {
        Parameters node = {.kind = !depth && !below(&shape, 4) ? CHILD : KERNEL};
        if (node.kind == CHILD) node.handle = build_child(shape, word, 1);
        if (node.kind == KERNEL) node.kernel = random_kernel(word);
        MUST(cuGraphAddNode_v2(&last, graph, &before, NULL, before != NULL, &node));
        if (node.kind == CHILD) MUST(cuGraphDestroy(node.handle));
    }
    return graph;
}

/* New parameters for a node that works on a word. The caller destroys a child graph. */
static Parameters parameters(const Node *node, int word) {
    enum { ON_DEVICE = 2, WRITE_32 = 2 };
    static Operation write;
    Parameters made;
    memset(&made, 0, sizeof made);
    made.kind = node->kind;
    Address address = words + 8 * word, own = words + 8 * node->own;
    switch (node->kind) {
    case KERNEL: made.kernel = random_kernel(word); break;
    case COPY:
        made.context = context;
        made.copy = (Copy){{.memory = ON_DEVICE, .device = address + pick(4)}, {.memory = ON_DEVICE, .device = own + 4}, {1, 1, 1}};
        break;
    case MEMSET: made.memset = (Memset){own + pick(4), 0, pick(256), 1, 1, 1, context}; break;
    case HOST: made.host.function = mix_on_host, made.host.data = (void *)(pick(1000) * WORDS + word); break;
    case CHILD: made.handle = build_child(node->child_shape, word, 0); break;
    case WAIT: made.handle = long_ago; break;
    case RECORD: made.handle = events[events_used++ % EVENTS]; break;
    case OPERATIONS:
        write = (Operation){WRITE_32, own, pick(1000), {0}};
        made.operations.context = context, made.operations.count = 1, made.operations.list = &write;
        break;
    case EMPTY: break;
    }
    return made;
}

static Node *note(Graph *graph, enum Kind kind, int lane, uint64_t child_shape) {
    graph->nodes[graph->count] = (Node){NULL, kind, lane, graph->base + LANES + graph->count, child_shape};
    return &graph->nodes[graph->count++];
}

/* A program can also name a node inside a child graph. */
static void note_nested(Graph *graph, const Node *parent) {
    Handle child;
    MUST(cuGraphChildGraphNodeGetGraph(parent->handle, &child));
    MUST(cuGraphGetNodes(child, &note(graph, KERNEL, parent->lane, 0)->handle, &(size_t){1}));
}

/* One stream's kernels, of which some are programmatic dependent launches. Those touch only their own words. */
static void capture(Graph *graph, uint64_t shape) {
    enum { RELAXED = 2, PROGRAMMATIC = 6 };
    Handle handles[MOST_NODES];
    size_t count = 2 + below(&shape, 30);
    MUST(cuStreamBeginCapture_v2(streams[0], RELAXED));
    for (size_t index = 0; index < count; index++) {
        unsigned chained = index && below(&shape, 2), attribute[18] = {PROGRAMMATIC, 0, 1};
        Node *node = note(graph, KERNEL, graph->base, 0);
        if (chained) node->lane = node->own;
        Kernel kernel = random_kernel(node->lane);
        LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, streams[0], attribute, chained};
        MUST(cuLaunchKernelEx(&config, kernel.function, kernel.parameters, NULL));
    }
    MUST(cuStreamEndCapture(streams[0], &graph->graph));
    MUST(cuGraphGetNodes(graph->graph, handles, &count));
    for (size_t index = 0; index < count; index++) graph->nodes[index].handle = handles[index];
}

/* Graphs of one shape can update each other. With `turn`, the branches are joined in another order. With `spoiled`,
 * the last node is of another kind. */
static void build(Graph *graph, int slot, uint64_t shape, int turn, int spoiled) {
    static const enum Kind kinds[] = {KERNEL, KERNEL, KERNEL, KERNEL, KERNEL, CHILD, CHILD, COPY, MEMSET, HOST, EMPTY, WAIT, RECORD, OPERATIONS};
    graph->count = 0, graph->base = slot * (WORDS / SLOTS);
    if (!below(&shape, 4)) return capture(graph, shape);
    MUST(cuGraphCreate(&graph->graph, 0));
    Handle ends[LANES], joined[LANES];
    for (int stages = 1 + below(&shape, 6), before = 0; stages--;) {
        int width = below(&shape, 2) ? 1 : 1 + below(&shape, LANES), first_lane = below(&shape, LANES);
        uint64_t stage_shape = below(&shape, 1 << 30);
        for (int branch = 0; branch < width; branch++) {
            uint64_t own = stage_shape;
            for (int step = 0, steps = 1 + below(&own, 4); step < steps; step++) {
                enum Kind kind = kinds[below(&own, sizeof kinds / sizeof *kinds)];
                if (spoiled && !stages && step == steps - 1) kind = kind == KERNEL ? MEMSET : KERNEL;
                Node *node = note(graph, kind, graph->base + (first_lane + branch) % LANES, own);
                Parameters made = parameters(node, node->lane);
                MUST(cuGraphAddNode_v2(&node->handle, graph->graph, step ? &ends[branch] : joined, NULL, step ? 1 : before, &made));
                ends[branch] = node->handle;
                if (kind == CHILD) MUST(cuGraphDestroy(made.handle)), note_nested(graph, node);
            }
        }
        for (int branch = 0; branch < width; branch++) joined[branch] = ends[(branch + turn) % width];
        before = width;
    }
}

static Handle any_stream(void) { return pick(8) ? streams[pick(STREAMS)] : NULL; }

static int instantiate(Slot *slot, int index) {
    slot->shape = pick(1 << 30), slot->shuffled = 0;
    build(&slot->source, index, slot->shape, 0, 0);
    Handle *made = &slot->executable, graph = slot->source.graph;
    uintptr_t with[4] = {pick(2) ? UPLOAD : 0, (uintptr_t)any_stream()};
    switch (pick(5)) {
    case 0: return cuGraphInstantiate(made, graph, NULL, NULL, 0);
    case 1: return cuGraphInstantiate_v2(made, graph, NULL, NULL, 0);
    case 2: return cuGraphInstantiateWithFlags(made, graph, pick(2) ? NODE_PRIORITY : 0);
    case 3: return cuGraphInstantiateWithParams(made, graph, with);
    default: return cuGraphInstantiateWithParams_ptsz(made, graph, with);
    }
}

static int update_from(Slot *slot, Handle graph) {
    int result[6] = {0};
    int status = pick(2) ? cuGraphExecUpdate_v2(slot->executable, graph, result)
                         : cuGraphExecUpdate(slot->executable, graph, &(Handle){0}, result);
    return printf("result %d ", result[0]), status;
}

static int update(Slot *slot, int index) {
    static Graph next;
    int turn = pick(3) ? 0 : 1 + pick(2), unlike = pick(10);
    build(&next, index, slot->shape + (unlike == 0), turn, unlike == 1);
    int status = update_from(slot, next.graph);
    slot->shuffled |= turn || !unlike;
    /* The nodes of this graph are not those of the executable. */
    if (!pick(4)) printf("foreign %d ", cuGraphNodeSetEnabled(slot->executable, next.nodes[0].handle, 0));
    MUST(cuGraphDestroy(next.graph));
    return status;
}

static int set_by_kind(Handle executable, Handle node, Parameters *made) {
    switch (made->kind) {
    case KERNEL: return (pick(2) ? cuGraphExecKernelNodeSetParams : cuGraphExecKernelNodeSetParams_v2)(executable, node, &made->kernel);
    case COPY: return cuGraphExecMemcpyNodeSetParams(executable, node, &made->copy, context);
    case MEMSET: return cuGraphExecMemsetNodeSetParams(executable, node, &made->memset, context);
    case HOST: return cuGraphExecHostNodeSetParams(executable, node, &made->host);
    case CHILD: return cuGraphExecChildGraphNodeSetParams(executable, node, made->handle);
    case WAIT: return cuGraphExecEventWaitNodeSetEvent(executable, node, made->handle);
    case RECORD: return cuGraphExecEventRecordNodeSetEvent(executable, node, made->handle);
    default: return cuGraphExecBatchMemOpNodeSetParams(executable, node, &made->operations);
    }
}

static int set(Slot *slot, Node node) {
    /* Now and then the parameters are of the wrong kind, or a child graph of another shape. */
    if (node.kind == EMPTY || !pick(12)) node.kind = node.kind == KERNEL ? MEMSET : KERNEL;
    node.child_shape += !pick(8);
    /* After an update, another node may have this one's own word. */
    node.own += MOST_NODES;
    Parameters made = parameters(&node, slot->shuffled ? node.own : node.lane);
    int status = pick(3) ? set_by_kind(slot->executable, node.handle, &made)
                         : cuGraphExecNodeSetParams(slot->executable, node.handle, &made);
    if (node.kind == CHILD) MUST(cuGraphDestroy(made.handle));
    return printf("kind %d ", node.kind), status;
}

/* A memset stays enabled: driver 580 otherwise leaves kernels out, or runs them in a later launch. */
static int enable(Slot *slot, Handle node, enum Kind kind) {
    unsigned was = 2;
    int status = cuGraphNodeGetEnabled(slot->executable, node, &was);
    printf("was %u (%d) ", was, status);
    return cuGraphNodeSetEnabled(slot->executable, node, kind == MEMSET || (pick(3) ? !was : was));
}

static void print_results(void) {
    static uint64_t seen[WORDS];
    uint64_t hash = 0;
    MUST(cuCtxSynchronize());
    MUST(cuMemcpyDtoH_v2(seen, words, sizeof seen));
    for (int word = 0; word < WORDS; word++) hash = (hash * 1000003 + seen[word]) * 1000003 + host_words[word];
    for (int event = 0; event < EVENTS && event < events_used; event++)
        hash = hash * 1000003 + cuEventElapsedTime(&(float){0}, long_ago, events[event]);
    printf("results %016" PRIx64 "\n", hash);
}

#define DO(name, call) printf(name " %d\n", call)

static void destroy_source(Slot *slot) {
    if (slot->source.graph) DO("destroy graph", cuGraphDestroy(slot->source.graph));
    slot->source.graph = NULL;
}

static void step(Slot *slot, int index) {
    if (!slot->executable) return (void)DO("instantiate", instantiate(slot, index));
    Node node = slot->source.nodes[pick(slot->source.count)];
    int choice = pick(100);
    if (choice < 50) {
        Handle stream = any_stream();
        DO("launch", (pick(4) ? cuGraphLaunch : cuGraphLaunch_ptsz)(slot->executable, stream));
    } else if (choice < 53) {
        DO("upload", cuGraphUpload(slot->executable, any_stream()));
    } else if (choice < 58) {
        DO("update", update(slot, index));
    } else if (choice < 61) {
        DO("destroy", cuGraphExecDestroy(slot->executable));
        slot->executable = NULL;
        destroy_source(slot);
        /* The next executable has the same words, and is not ordered after this one. */
        print_results();
    } else if (choice < 62) {
        destroy_source(slot);
    } else if (choice < 66 || !slot->source.graph) {
        print_results();
    } else if (choice < 88) {
        DO("set", set(slot, node));
    } else if (choice < 95) {
        DO("enable", enable(slot, node.handle, node.kind));
    } else if (choice < 98) {
        Kernel kernel = random_kernel(node.lane);
        DO("change the graph alone", cuGraphKernelNodeSetParams_v2(node.handle, &kernel));
    } else {
        DO("update from its own graph", update_from(slot, slot->source.graph));
    }
}

void run_random(uint64_t seed, long steps) {
    static Slot slots[SLOTS];
    state = seed;
    MUST(cuEventCreate(&long_ago, 0));
    MUST(cuEventRecord(long_ago, streams[0]));
    for (int event = 0; event < EVENTS; event++) MUST(cuEventCreate(&events[event], 0));
    while (steps--) {
        int index = pick(SLOTS);
        printf("%d: ", index);
        step(&slots[index], index);
    }
    print_results();
}
