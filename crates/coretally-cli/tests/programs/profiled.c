/* Work for `coretally profile` to find. Its amounts are in CPU time, so load does not change them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define INLINED static inline __attribute__((always_inline))

static volatile long sink;

static long clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long cpu_ms(void) { return clock_us(CLOCK_THREAD_CPUTIME_ID) / 1000; }

INLINED void spin(long ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 200000; i++) sink += i;
}

#ifdef LIBRARY
void in_library(void) { spin(100); }
#else
KEPT void major(void) { spin(300); }
KEPT void minor(void) { spin(100); }
KEPT void in_child(void) { spin(100); }
KEPT void outer(void) { major(); minor(); sink++; }

struct gate { atomic_long entered, left; };
struct padded_gate { atomic_long entered; _Alignas(128) atomic_long left; };
static _Alignas(128) struct gate gate;
static struct padded_gate padded;
static struct gate *on_heap;

KEPT void enter(struct gate *gate) { for (int i = 0; i < 1000; i++) gate->entered++; }
KEPT void leave(struct gate *gate) { for (int i = 0; i < 1000; i++) gate->left++; }

static const char *mode;
static int is(const char *name) { return !strcmp(mode, name); }

/* Each thread's rounds, and the microseconds of its rounds in which it saw the other at work. */
static struct { _Alignas(128) atomic_long rounds, together_us; } progress[2];

static int has_shared_enough(void) {
    return progress[0].together_us + progress[1].together_us >= 600000;
}

/* On a busy machine the two may seldom run at once, so they give up after some CPU time. */
static void *share(void *is_second) {
    int own = is_second != NULL;
    for (long end = cpu_ms() + 2000; cpu_ms() < end && !has_shared_enough();) {
        long start = clock_us(CLOCK_THREAD_CPUTIME_ID), seen = progress[!own].rounds, advances = 0;
        for (int round = 0; round < 16; round++) {
            if (is("padded")) for (int i = 0; i < 1000; i++) ++*(own ? &padded.left : &padded.entered);
            else (own && !is("same") ? leave : enter)(is("heap") ? on_heap : &gate);
            progress[own].rounds++;
            advances += seen != progress[!own].rounds;
            seen = progress[!own].rounds;
        }
        /* After a preemption the other has advanced too, but only once. */
        if (advances >= 4) progress[own].together_us += clock_us(CLOCK_THREAD_CPUTIME_ID) - start;
    }
    return NULL;
}

static sem_t turns[2];

/* The first thread has most of the time, and each sleeps while the other works. */
static void *take_turns(void *is_second) {
    int own = is_second != NULL;
    for (int turn = 0; turn < 500; turn++) {
        sem_wait(&turns[own]);
        for (long end = clock_us(CLOCK_MONOTONIC) + (own ? 100 : 700); clock_us(CLOCK_MONOTONIC) < end;)
            (own ? leave : enter)(&gate);
        sem_post(&turns[!own]);
    }
    return NULL;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_waiting;

KEPT void *wait_for_lock(void *unused) {
    is_waiting = 1;
    pthread_mutex_lock(&lock);
    sink++;
    return unused;
}

KEPT void stream(volatile long *memory, long words) {
    for (long end = cpu_ms() + 1000; cpu_ms() < end;)
        for (long i = 0; i < words; i += 8) memory[i]++;
}

int main(int argc, char **argv) {
    pthread_t thread;
    mode = argv[1];
    if (is("work")) {
        outer();
    } else if (is("forever")) {
        puts("ready");
        fflush(stdout);
        for (;;) minor();
    } else if (is("family")) {
        if (fork() == 0) return in_child(), 0;
        wait(NULL);
        ((void (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "in_library"))();
        execl(argv[3], argv[3], "work", NULL);
        return 1;
    } else if (is("vanish")) {
        unlink(argv[0]);
        outer();
    } else if (is("sleep")) {
        pthread_mutex_lock(&lock);
        pthread_create(&thread, NULL, wait_for_lock, NULL);
        while (!is_waiting) usleep(1000);
        for (int i = 0; i < 100; i++) usleep(10000);
    } else if (is("stream")) {
        stream(calloc(1 << 20, sizeof(long)), 1 << 20);
    } else if (is("turns")) {
        for (int own = 0; own < 2; own++) sem_init(&turns[own], 0, !own);
        pthread_create(&thread, NULL, take_turns, &thread);
        take_turns(NULL);
        pthread_join(thread, NULL);
    } else {
        on_heap = memset(aligned_alloc(128, 128), 0, 128);
        pthread_create(&thread, NULL, share, &thread);
        share(NULL);
        pthread_join(thread, NULL);
        printf("%ld ms together\n", (progress[0].together_us + progress[1].together_us) / 1000);
    }
    return 0;
}
#endif
