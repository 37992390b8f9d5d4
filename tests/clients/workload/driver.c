#define _GNU_SOURCE
#include "driver.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef int Resolver(const char *, void **, int, uint64_t, int *);
typedef int OldResolver(const char *, void **, int, uint64_t);

struct Driver driver;
static char late_route[32];
static int late_per_thread;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("workload: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    _exit(70);
}

static void *library(void) {
    void *handle = dlopen("libcuda.so.1", RTLD_NOW);
    if (!handle) fail("%s", dlerror());
    return handle;
}

void *resolve(const char *name, int version) {
    void *found = NULL;
    ((Resolver *)dlsym(library(), "cuGetProcAddress_v2"))(name, &found, version, 0, NULL);
    return found;
}

static void *find(const char *route, const char *name, const char *symbol, int version, int per_thread) {
    void *found = NULL;
    uint64_t flags = per_thread ? 2 : 0;
    if (!strcmp(route, "dlsym")) found = dlsym(library(), symbol);
    if (!strcmp(route, "default")) found = dlsym(RTLD_DEFAULT, symbol);
    if (!strcmp(route, "next")) found = dlsym(RTLD_NEXT, symbol);
    if (!strcmp(route, "resolver")) ((Resolver *)dlsym(library(), "cuGetProcAddress_v2"))(name, &found, version, flags, NULL);
    if (!strcmp(route, "old-resolver")) ((OldResolver *)dlsym(library(), "cuGetProcAddress"))(name, &found, version, flags);
    if (!strcmp(route, "nested-resolver")) ((Resolver *)resolve("cuGetProcAddress", 12000))(name, &found, version, flags, NULL);
    /* A driver from before 12.0 lacks some, which only the scripts that use them need. */
    if (!found && version < 12000) fail("route %s does not find %s", route, symbol);
    return found;
}

void *find_late(const char *symbol, int version, int has_twin) {
    char name[64], exported[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    snprintf(exported, sizeof exported, "%s%s", symbol, has_twin && late_per_thread ? "_ptsz" : "");
    void *found = find(late_route, name, exported, version, late_per_thread);
    if (!found) fail("this driver lacks %s", exported);
    return found;
}

#ifdef UNLINKED
#define LINKED(symbol) NULL
#else
#define LINKED(symbol) symbol
#define DECLARE(name, suffix, version, parameters) int name##suffix parameters;
#define DECLARE_Z(name, suffix, version, parameters) int name##suffix parameters, name##suffix##_ptsz parameters;
#define DECLARE_D(name, suffix, version, parameters) int name##suffix parameters, name##suffix##_ptds parameters;
DRIVER_FUNCTIONS(DECLARE, DECLARE_Z, DECLARE_D)
#endif

#define FIND(name, symbol, version) (strcmp(route, "link") ? find(route, #name, #symbol, version, per_thread) : LINKED(symbol))
#define LOAD(name, plain, twin, version) driver.name = per_thread ? FIND(name, twin, version) : FIND(name, plain, version);
#define LOAD_P(name, suffix, version, parameters) driver.name = FIND(name, name##suffix, version);
#define LOAD_Z(name, suffix, version, parameters) LOAD(name, name##suffix, name##suffix##_ptsz, version)
#define LOAD_D(name, suffix, version, parameters) LOAD(name, name##suffix, name##suffix##_ptds, version)

void load_driver(const char *route, int per_thread) {
    snprintf(late_route, sizeof late_route, "%s", strcmp(route, "link") ? route : "dlsym");
    late_per_thread = per_thread;
    DRIVER_FUNCTIONS(LOAD_P, LOAD_Z, LOAD_D)
    if (!driver.cuInit) fail("this build is not linked to the driver; choose another route");
}
