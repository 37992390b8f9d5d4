/* Built several times with another NUMBER. Each copy defines the same names, and looks them up itself. */
#define _GNU_SOURCE
#include <dlfcn.h>

int plain(void) { return NUMBER; }
int cudnnCreate(void) { return NUMBER; }
int curl_easy_init(void) { return NUMBER; }

#if NUMBER == 3
int only_in_the_third(void) { return NUMBER; }
#endif

/* The number of the copy that the lookup finds, or 0. */
int look_up(void *handle, const char *name) {
    int (*found)(void) = dlsym(handle, name);
    return found ? found() : 0;
}
