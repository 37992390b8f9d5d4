/* Records for made_up.c: on each of two GPUs a kernel on a stream of the driver's own, as a graph's may be, and a copy
   from the second GPU to the first on the stream that the program used last. */
#include "made_up.h"

const uint32_t record_count = 3;

Record record(uint32_t index) {
    enum { DRIVERS_STREAM = 1000 };
    static const char *const names[] = {"on_the_first", "on_the_second"};
    uint64_t at = EPOCH + index * 10000;
    if (index < 2)
        return (Record){.kernel = {KERNEL, .start = at, at + 7000, .device = index, .stream = DRIVERS_STREAM + index,
                                   .correlation = index, .name = names[index]}};
    return (Record){.peer_copy = {PEER_COPY, .bytes = 4096, at, at + 5000, .device = 1, .stream = latest_stream,
                                  .from_device = 1, .correlation = index}};
}
