/* A library that a launcher preloads for its own ends. */
#include <unistd.h>

__attribute__((constructor)) static void greet(void) {
    if (write(1, "own library\n", 12) != 12) _exit(1);
}
