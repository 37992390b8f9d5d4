/* A CUDA program that does what the script in its arguments says. This file reads the script. */
#define _GNU_SOURCE
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const Command *const tables[] = {stream_commands,  control_commands, context_commands, event_commands,
                                        capture_commands, green_commands,   memory_commands,  move_commands,
                                        reserve_commands, size_commands,    copy_commands,    variant_commands};

long number(const char *text) {
    char *end;
    long value = strtol(text, &end, 0);
    if (*end || end == text) fail("`%s` is not a number", text);
    return value;
}

/* A copy of the next word, or of the inside of the next block. Null at the end. */
static char *next_word(const char **script) {
    const char *start = *script + strspn(*script, " \n"), *end = start;
    if (!*start) return NULL;
    if (*start != '[') {
        *script = start + strcspn(start, " \n");
        return strndup(start, *script - start);
    }
    for (int depth = 0; depth += (*end == '[') - (*end == ']'), depth > 0; end++)
        if (!*end) fail("a `[` is not closed");
    *script = end + 1;
    return strndup(start + 1, end - start - 1);
}

static const Command *find_command(const char *name) {
    for (size_t table = 0; table < sizeof tables / sizeof *tables; table++)
        for (const Command *command = tables[table]; command->name; command++)
            if (!strcmp(command->name, name)) return command;
    fail("there is no command `%s`", name);
}

/* Runs commands until one fails, and returns its status and its name. */
static int run_until_failure(State *state, const char *script, const char **failed) {
    for (char *name; (name = next_word(&script));) {
        const Command *command = find_command(name);
        char *arguments[4] = {NULL};
        free(name);
        for (int i = 0; i < command->argument_count; i++)
            if (!(arguments[i] = next_word(&script))) fail("`%s` needs %d arguments", command->name, command->argument_count);
        int status = command->run(state, arguments);
        for (int i = 0; i < command->argument_count; i++) free(arguments[i]);
        *failed = command->name;
        if (status) return status;
    }
    return 0;
}

int run_command(State *state, const char *script) {
    const char *failed;
    return run_until_failure(state, script, &failed);
}

void run_script(State *state, const char *script) {
    const char *failed;
    int status = run_until_failure(state, script, &failed);
    if (status) fail("`%s` failed with CUDA error %d", failed, status);
}

int main(int count, char **words) {
    static State state = {.api = "kernel", .blocks = 1, .threads = 32, .stream_flags = 1};
    char *script;
    size_t length;
    FILE *joined = open_memstream(&script, &length);
    for (int i = 1; i < count; i++) fprintf(joined, "%s ", words[i]);
    fclose(joined);
    setvbuf(stdout, NULL, _IOLBF, 0);
    run_script(&state, script);
    return 0;
}
