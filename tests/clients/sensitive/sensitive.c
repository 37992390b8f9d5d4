/* Linked into the workload, it makes a program that notices any meddling with its signals, its children
 * or its floating-point environment. With IGNORE_CHILDREN set it ignores SIGCHLD instead. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char signal_stack[64 << 10];

static void on_signal(int number) { _exit(100 + number); }

static const int watched[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPIPE, SIGXFSZ, SIGCHLD};
enum { WATCHED = sizeof watched / sizeof *watched };

static void (*handler_for(int number))(int) {
    return number == SIGCHLD && getenv("IGNORE_CHILDREN") ? SIG_IGN : on_signal;
}

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "disturbed: %s\n", what);
    _exit(99);
}

static void check(void) {
    for (int i = 0; i < WATCHED; i++) {
        struct sigaction action;
        sigaction(watched[i], NULL, &action);
        require(action.sa_handler == handler_for(watched[i]), "a signal handler");
    }
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    for (int i = 0; i < WATCHED; i++) require(!sigismember(&blocked, watched[i]), "the signal mask");
    stack_t stack;
    sigaltstack(NULL, &stack);
    require(stack.ss_sp == signal_stack && !stack.ss_flags, "the signal stack");
    require(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "the children");
    require(!fetestexcept(FE_DIVBYZERO), "the floating-point flags");
    puts("undisturbed");
}

__attribute__((constructor)) static void prepare(void) {
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    for (int i = 0; i < WATCHED; i++)
        sigaction(watched[i], &(struct sigaction){.sa_handler = handler_for(watched[i]), .sa_flags = SA_ONSTACK}, NULL);
    feenableexcept(FE_DIVBYZERO);
    atexit(check);
}
