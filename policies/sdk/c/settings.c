// Reading settings and labels.
#include <string.h>

#include "cugate_sdk.h"

static const char *find(cugate_list_pair_t pairs, const char *key) {
    for (size_t i = 0; i < pairs.len; i++)
        if (strcmp(cugate_text(pairs.ptr[i].key), key) == 0) return cugate_text(pairs.ptr[i].value);
    return NULL;
}

const char *cugate_label(const cugate_job_t *job, const char *key) { return find(job->labels, key); }

const char *cugate_setting(const cugate_setup_t *setup, const char *key) {
    const char *value = find(setup->settings, key);
    if (!value) cugate_reject("`%s` is missing from policy_description.settings; declare it", key);
    return value ? value : "";
}

#define READER(type, kind, expected)                                                                      \
    type cugate_##kind(const cugate_setup_t *setup, const char *key) {                                    \
        const char *text = cugate_setting(setup, key);                                                    \
        type value = 0;                                                                                   \
        if (!cugate_parse_##kind(text, &value)) cugate_reject("%s: `%s` is not %s", key, text, expected); \
        return value;                                                                                     \
    }

READER(cugate_nanos_t, duration, "a duration; give a number and a unit, such as 20ms or 1.5s")
READER(double, fraction, "a percentage; give one from 0% to 100%, with the % sign")
READER(uint64_t, count, "a whole number; give 0 or more, in digits")
READER(bool, switch, "a switch; give on or off")
