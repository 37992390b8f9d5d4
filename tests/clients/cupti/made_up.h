/* What made_up.c shares with the file that supplies its records. */
#ifndef MADE_UP_H
#define MADE_UP_H

#include <stdint.h>

enum { RUNTIME_CALL = 5, KERNEL = 10, PEER_COPY = 22, EPOCH = 1000000 };

/* The fields that cugate reads, at the offsets of cupti_activity.h. */
typedef union {
    struct {
        uint32_t kind, id;
        uint64_t start, end, process_and_thread;
        uint32_t correlation;
    } call;
    struct {
        uint32_t kind, unread[3];
        uint64_t start, end, completed;
        uint32_t device, context, stream, shape[10], correlation;
        uint64_t grid_id;
        const char *name;
    } kernel;
    struct {
        uint32_t kind, unread;
        uint64_t bytes, start, end;
        uint32_t device, context, stream, from_device, from_context, to_device, to_context, correlation;
    } peer_copy;
} Record;

/* The id that cuptiGetStreamIdEx gave last. */
extern uint32_t latest_stream;

extern const uint32_t record_count;
Record record(uint32_t index);

#endif
