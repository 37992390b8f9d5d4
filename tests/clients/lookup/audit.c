/* An LD_AUDIT library that acts as Nsight Compute does: `dlsym` on the driver gives wrappers in this library, while
   the resolvers still give the driver's own addresses. It prints `wrapped` when it first hands one out. */
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define WRAPPER(name, parameters, arguments) \
    static uintptr_t real_##name; \
    static int name parameters { return ((typeof(name) *)real_##name)arguments; }

WRAPPER(launch, (void *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                 void *stream, void **parameters, void **extra),
        (f, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra))
WRAPPER(old_resolver, (const char *name, void **found, int version, uint64_t flags), (name, found, version, flags))
WRAPPER(resolver, (const char *name, void **found, int version, uint64_t flags, int *why), (name, found, version, flags, why))

static const struct {
    const char *name;
    void *wrapper;
    uintptr_t *real;
} wrapped[] = {
    {"cuLaunchKernel", launch, &real_launch},
    {"cuGetProcAddress", old_resolver, &real_old_resolver},
    {"cuGetProcAddress_v2", resolver, &real_resolver},
};

static uintptr_t *driver_cookie;

unsigned la_version(unsigned version) { return version; }

unsigned la_objopen(struct link_map *map, __attribute__((unused)) Lmid_t namespace, uintptr_t *cookie) {
    if (!strstr(map->l_name, "libcuda.so")) return 0;
    driver_cookie = cookie;
    return LA_FLG_BINDTO;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, __attribute__((unused)) unsigned index, __attribute__((unused)) uintptr_t *user,
                       uintptr_t *definer, unsigned *flags, const char *name) {
    static int announced;
    if (definer != driver_cookie || !(*flags & LA_SYMB_DLSYM)) return symbol->st_value;
    for (size_t i = 0; i < sizeof wrapped / sizeof *wrapped; i++) {
        if (strcmp(wrapped[i].name, name)) continue;
        if (!announced) announced = write(1, "wrapped\n", 8);
        *wrapped[i].real = symbol->st_value;
        return (uintptr_t)wrapped[i].wrapper;
    }
    return symbol->st_value;
}
