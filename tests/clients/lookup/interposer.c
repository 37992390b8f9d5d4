/* Somebody else's `dlsym` hook. It answers one name, and passes the rest to the next hook or to glibc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

typedef void *Dlsym(void *, const char *);

static int answer(void) { return 9; }

static __attribute__((noinline)) Dlsym *next(void) {
    Dlsym *glibc = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    Dlsym *volatile found = glibc(RTLD_NEXT, "dlsym");
    return found;
}

/* At -O2 the last call is a jump, so glibc sees the original caller. */
void *dlsym(void *handle, const char *name) {
    static Dlsym *after_us;
    if (!strcmp(name, "from_the_interposer")) return answer;
    if (!after_us) after_us = next();
    return after_us(handle, name);
}
