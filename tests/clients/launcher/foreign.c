/* Prints what it was asked to preload. The test links it to a loader that is named as musl's is. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    const char *list = getenv("LD_PRELOAD");
    return printf("preload %s\n", list ? list : "unset") < 0;
}
