/* Prints what `dlsym` finds. It is linked to two copies of library.c, and its argument is a third. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int look_up(void *handle, const char *name);

static void missing(void *handle, const char *name) {
    void *found = dlsym(handle, name);
    const char *error = dlerror();
    printf("%s: %s, %s\n", name, found ? "found" : "null", error && strstr(error, name) ? "named" : "not named");
}

int main(int count, char **arguments) {
    void *third = dlopen(arguments[count - 1], RTLD_NOW | RTLD_LOCAL);
    int (*third_look_up)(void *, const char *) = dlsym(third, "look_up");
    const char *names[] = {"plain", "cudnnCreate", "curl_easy_init"};
    for (int i = 0; i < 3; i++)
        printf("%s: default %d, next %d, handle %d\n", names[i], look_up(RTLD_DEFAULT, names[i]), look_up(RTLD_NEXT, names[i]),
               look_up(third, names[i]));
    printf("error after success: %s\n", dlerror() ? "some" : "none");
    printf("local: inside %d", third_look_up(RTLD_DEFAULT, "only_in_the_third"));
    printf(", outside %d\n", look_up(RTLD_DEFAULT, "only_in_the_third"));
    missing(RTLD_DEFAULT, "no_such_name");
    missing(RTLD_DEFAULT, "cuLaunchKernel");
    missing(RTLD_NEXT, "cuLaunchKernel");
    missing(third, "cuGetProcAddress_v2");
    printf("interposed: %d\n", look_up(RTLD_DEFAULT, "from_the_interposer"));
    return 0;
}
