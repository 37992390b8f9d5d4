/* Preloaded ahead of cugate, this lets a program go past cugate's hooks and back while it runs. Each function for
 * which cugate's resolver and the driver's disagree is handed out as a stub that jumps to the one or the other. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { STUBS = 512, STUB_BYTES = 8 };

typedef int Resolver(const char *name, void **found, int version, uint64_t flags, int *status);
typedef void *Dlsym(void *handle, const char *name);

__attribute__((visibility("hidden"))) void *targets[STUBS];
extern char stubs[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n.balign 8\nstubs:\n.set slot, 0\n.rept 512\n"
        "jmp *targets + slot(%rip)\n.balign 8\n.set slot, slot + 8\n.endr\n.popsection");

/* The driver's, then cugate's. */
static Resolver *resolvers[2];
static void *functions[STUBS][2];
static int count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns how many functions it has switched. */
int use_hooks(int hooked) {
    for (int stub = 0; stub < count; stub++) targets[stub] = functions[stub][hooked];
    return count;
}

static int resolve(const char *name, void **found, int version, uint64_t flags, int *status) {
    void *direct = NULL;
    int result = resolvers[1](name, found, version, flags, status);
    if (result || resolvers[0](name, &direct, version, flags, NULL) || direct == *found) return result;
    if (!strcmp(name, "cuGetProcAddress")) return *found = version >= 12000 ? (void *)resolve : *found, 0;

    pthread_mutex_lock(&lock);
    int stub = 0;
    while (stub < count && functions[stub][1] != *found) stub++;
    if (stub == STUBS) abort();
    if (stub == count) functions[stub][0] = direct, targets[stub] = functions[count++][1] = *found;
    pthread_mutex_unlock(&lock);
    *found = stubs + stub * STUB_BYTES;
    return 0;
}

/* Compile with -O2, so that the last call is a jump: glibc answers by the caller's address. */
void *dlsym(void *handle, const char *name) {
    static Dlsym *glibc, *next;
    if (!next) glibc = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"), next = glibc(RTLD_NEXT, "dlsym");
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && !strcmp(name, "cuGetProcAddress_v2") && glibc(handle, name)) {
        resolvers[0] = glibc(handle, name), resolvers[1] = next(handle, name);
        return resolve;
    }
    return next(handle, name);
}
