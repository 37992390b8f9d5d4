// Values as people type them, in settings, labels and hints.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cugate_sdk.h"

#define DIGITS "0123456789"

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

// Whether the text is one of the words, in any case and with any spaces around it. `|` ends each word.
static bool is_one_of(const char *text, const char *words) {
    text = skip_spaces(text);
    for (size_t length; *words; words += length + 1) {
        length = strcspn(words, "|");
        if (strncasecmp(text, words, length) == 0 && !*skip_spaces(text + length)) return true;
    }
    return false;
}

// Reads a plain decimal number, and returns what follows it, or NULL.
static const char *read_number(const char *text, double *number) {
    text = skip_spaces(text);
    char *end;
    *number = strtod(text, &end);
    return end > text && end == text + strspn(text, DIGITS ".") ? end : NULL;
}

bool cugate_parse_duration(const char *text, cugate_nanos_t *value) {
    static const struct {
        const char *names;
        double nanos;
    } units[] = {
        {"ns|nsec|", 1},
        {"us|usec|µs|μs|", 1e3},
        {"ms|msec|", 1e6},
        {"s|sec|secs|second|seconds|", 1e9},
        {"m|min|mins|minute|minutes|", 60e9},
        {"h|hour|hours|", 3600e9},
    };
    double number;
    const char *unit = read_number(text, &number);
    for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
        bool named = is_one_of(unit, units[i].names) || (number == 0 && is_one_of(unit, "|"));
        if (named && number * units[i].nanos < 0x1p64) {
            *value = (cugate_nanos_t)(number * units[i].nanos + 0.5);
            return true;
        }
    }
    return false;
}

bool cugate_parse_fraction(const char *text, double *value) {
    double number;
    const char *unit = read_number(text, &number);
    if (!unit) return false;
    bool percent = is_one_of(unit, "%|");
    if (percent ? number > 100 : (number >= 1 || !is_one_of(unit, "|"))) return false;
    *value = percent ? number / 100 : number;
    return true;
}

bool cugate_parse_count(const char *text, uint64_t *value) {
    text = skip_spaces(text);
    char *end;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno || *skip_spaces(end)) return false;
    *value = count;
    return true;
}

bool cugate_parse_switch(const char *text, bool *value) {
    bool on = is_one_of(text, "on|true|yes|1|");
    if (!on && !is_one_of(text, "off|false|no|0|")) return false;
    *value = on;
    return true;
}
