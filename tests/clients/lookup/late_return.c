/* Preloaded after cugate, it keeps a synchronous copy from returning, as if its thread had lost the processor.
   It prints `copied` once the driver is done, and returns when a file called `return` exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size) {
    int status = ((typeof(cuMemcpyDtoH_v2) *)dlsym(RTLD_NEXT, "cuMemcpyDtoH_v2"))(to, from, size);
    puts("copied");
    while (access("return", F_OK)) usleep(1000);
    return status;
}
