/* Records for made_up.c: 20,000 calls of cudaLaunchKernel, each followed 3 us later by a kernel of 7 us. Their name is
   so long that together they are more than a client may leave unsent to the arbiter. */
#include <string.h>

#include "made_up.h"

const uint32_t record_count = 2 * 20000;

/* As in the real one, a call's record follows its kernel's, in the same buffer or the next, and a run of
   launches may come before an earlier one. */
Record record(uint32_t index) {
    static char name[1000];
    memset(name, 'k', sizeof name - 1);
    uint32_t run = index / 2 / 500, launch = (run ^ 1) * 500 + index / 2 % 500;
    uint64_t at = EPOCH + launch * 10000ull;
    if (index % 2) return (Record){.call = {RUNTIME_CALL, 211, at, at + 2000, .correlation = launch}};
    return (Record){.kernel = {KERNEL, .start = at + 3000, at + 10000, .correlation = launch, .name = name}};
}
