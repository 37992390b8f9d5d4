/* Starts a program with an environment of its own: launcher CALL [NAME=VALUE...] PATH ARGUMENT
 * CALL is the C library's function to start it by, or `syscall` or `syscall-in-place` for none. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int wait_for_child(void) {
    int status;
    return wait(&status) < 0 || status;
}

int main(int count, char **words) {
    char *call = words[1], **own = calloc(count, sizeof *own), **arguments = words + count - 2, *path = arguments[0], *line;
    memcpy(own, words + 2, (count - 4) * sizeof *own);
    if (asprintf(&line, "'%s' '%s'", path, arguments[1]) < 0) return 1;
#define BY(name) if (!strcmp(call, #name))
    BY(execve) execve(path, arguments, own);
    BY(execvpe) execvpe(path, arguments, own);
    BY(execle) execle(path, path, arguments[1], "say", "a", "say", "b", "say", "c", NULL, own);
    BY(fexecve) fexecve(open(path, O_RDONLY), arguments, own);
    BY(execveat) execveat(AT_FDCWD, path, arguments, own, 0);
    BY(posix_spawn) return posix_spawn(NULL, path, NULL, NULL, arguments, own) || wait_for_child();
    BY(posix_spawnp) return posix_spawnp(NULL, path, NULL, NULL, arguments, own) || wait_for_child();
    BY(vfork) {
        if (!vfork()) execve(path, arguments, own), _exit(1);
        return wait_for_child();
    }
    BY(syscall) {
        if (!fork()) syscall(SYS_execve, path, arguments, own), _exit(1);
        return wait_for_child();
    }
    BY(syscall-in-place) syscall(SYS_execve, path, arguments, own);
    environ = own;
    BY(execv) execv(path, arguments);
    BY(execvp) execvp(path, arguments);
    BY(execl) execl(path, path, arguments[1], NULL);
    BY(execlp) execlp(path, path, arguments[1], NULL);
    BY(system) return system(line) != 0;
    BY(popen) return pclose(popen(line, "w")) != 0;
    perror(call);
    return 1;
}
