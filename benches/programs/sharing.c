/* Two threads that share memory in the way that the first argument names, for as many seconds as the
 * second says. It prints their ops. With -DPADDED, the false sharing is fixed. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PADDED
#define SLOT _Alignas(128)
#else
#define SLOT
#endif

struct queue { SLOT atomic_long head; SLOT atomic_long tail; };
struct sums { SLOT volatile long x; volatile long xx; };
struct shard { SLOT pthread_spinlock_t lock; long count; };

static struct { _Alignas(128) atomic_int is_set; } stop;
static _Alignas(128) struct queue queue;
static _Alignas(128) struct shard shards[2];
static struct sums *sums;
static const char *kind;

#define LOOP(op) for (; !atomic_load_explicit(&stop.is_set, memory_order_relaxed); ops++) { op; }

static void *work(void *argument) {
    long thread = (long)argument, ops = 0;
    struct sums *own = &sums[thread];
    struct shard *shard = &shards[thread];
    if (!strcmp(kind, "globals")) LOOP(atomic_fetch_add(thread ? &queue.head : &queue.tail, 1))
    else if (!strcmp(kind, "sums")) LOOP(own->x += ops; own->xx += ops * ops)
    else if (!strcmp(kind, "spinlocks"))
        LOOP(pthread_spin_lock(&shard->lock); shard->count++; pthread_spin_unlock(&shard->lock))
    else abort();
    return (void *)ops;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    long total = 0;
    kind = argc > 1 ? argv[1] : "";
    sums = memset(aligned_alloc(128, 256), 0, 256);
    for (long i = 0; i < 2; i++) pthread_spin_init(&shards[i].lock, 0);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    usleep(1e6 * (argc > 2 ? atof(argv[2]) : 1));
    stop.is_set = 1;
    for (int i = 0; i < 2; i++) {
        void *ops;
        pthread_join(threads[i], &ops);
        total += (long)ops;
    }
    printf("%ld\n", total);
}
