/* Runs the `main` of the library in its first argument, loaded privately as Python loads an extension. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    return ((int (*)(int, char **))dlsym(library, "main"))(count - 1, arguments + 1);
}
