/* A libcupti that a profiler already holds: it refuses to subscribe, and any other use ends the program. */
#include <stdlib.h>

enum { MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39 };

int cuptiSubscribe(void) { return MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED; }

#define DISTURBS(name) \
    void name(void) { abort(); }

DISTURBS(cuptiUnsubscribe)
DISTURBS(cuptiActivityRegisterCallbacks)
DISTURBS(cuptiActivityEnable)
DISTURBS(cuptiActivityFlushPeriod)
DISTURBS(cuptiActivityFlushAll)
DISTURBS(cuptiActivityGetNextRecord)
DISTURBS(cuptiGetTimestamp)
DISTURBS(cuptiGetStreamIdEx)
DISTURBS(cuptiGetCallbackName)
DISTURBS(cuptiGetDeviceId)
