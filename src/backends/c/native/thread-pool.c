// The threads that run parallel work. A process has one pool, which the threads of JavaScript take in turns: one that
// finds it busy does its work alone.

#include "call.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define CACHE_ALIGNED __attribute__((aligned(128)))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)

// The gate counts the workers inside the current job. They may enter only while it is open, so nobody waits for one
// that is asleep or has lost its core.
enum { INSIDE = 0xffff, OPEN = 1 << 16, NEXT_JOB = 1 << 17 };
enum { MAX_THREADS = 256, SPIN_NANOSECONDS = 500000, SPINS_PER_YIELD = 512, CHUNKS_PER_SHARE = 16 };

static struct {
  u64 gate;
  Task *task;
  const void *context;
  i64 chunk;
  int threads;
} job CACHE_ALIGNED;

// Each thread starts on a share of its own, which keeps data in one cache from launch to launch, then helps the others.
static struct CACHE_ALIGNED {
  i64 next, end;
} shares[MAX_THREADS];

static struct CACHE_ALIGNED {
  int busy, workers;
} owner;

static struct CACHE_ALIGNED Worker {
  int asleep;
  void *scratch;
  pthread_mutex_t mutex;
  pthread_cond_t woken;
} workers[MAX_THREADS];

static inline void relax(u32 spins) {
  if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined __x86_64__
  __asm__ volatile("pause");
#elif defined __aarch64__
  __asm__ volatile("yield");
#endif
}

static i64 nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void work(int self, void *scratch) {
  for (int turn = 0; turn < job.threads; turn++) {
    int share = (self + turn) % job.threads;
    for (i64 begin, end = shares[share].end; LOAD(shares[share].next) < end;) {
      if ((begin = __atomic_fetch_add(&shares[share].next, job.chunk, __ATOMIC_RELAXED)) >= end) break;
      job.task(job.context, begin, begin + job.chunk < end ? begin + job.chunk : end, scratch);
    }
  }
}

static inline int invites(u64 gate, u64 last_job, int self) {
  return (gate & OPEN) && gate / NEXT_JOB != last_job && self < LOAD(job.threads);
}

// Launches tend to come in bursts, so a worker spins for a while before it sleeps.
static u64 await_job(int self, u64 last_job) {
  struct Worker *worker = &workers[self];
  i64 deadline = nanoseconds() + SPIN_NANOSECONDS;
  for (u32 spins = 1;; spins++) {
    u64 gate = LOAD(job.gate);
    if (invites(gate, last_job, self)) return gate;
    relax(spins);
    if (spins % SPINS_PER_YIELD != 0 || nanoseconds() < deadline) continue;
    pthread_mutex_lock(&worker->mutex);
    __atomic_store_n(&worker->asleep, 1, __ATOMIC_SEQ_CST);
    if (!invites(LOAD(job.gate), last_job, self)) pthread_cond_wait(&worker->woken, &worker->mutex);
    __atomic_store_n(&worker->asleep, 0, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&worker->mutex);
    deadline = nanoseconds() + SPIN_NANOSECONDS;
  }
}

static void *serve(void *worker) {
  int self = (struct Worker *)worker - workers;
  for (u64 last_job = 0;;) {
    u64 gate = await_job(self, last_job);
    if (!__atomic_compare_exchange_n(&job.gate, &gate, gate + 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) continue;
    last_job = gate / NEXT_JOB;
    work(self, workers[self].scratch);
    __atomic_fetch_sub(&job.gate, 1, __ATOMIC_SEQ_CST);
  }
}

static int spawn(struct Worker *worker) {
  // The worker outlives the thread of JavaScript that loaded this library, so the library must too.
  Dl_info library;
  if (!dladdr(workers, &library) || !dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD)) return 0;
  if (posix_memalign(&worker->scratch, 4096, SCRATCH_BYTES) != 0) return 0;
  pthread_mutex_init(&worker->mutex, 0);
  pthread_cond_init(&worker->woken, 0);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, 8 << 20);
  // Signals are for the host's threads to handle.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, serve, worker);
  pthread_sigmask(SIG_SETMASK, &before, 0);
  pthread_attr_destroy(&attributes);
  if (error) free(worker->scratch);
  return !error;
}

static void wake(struct Worker *worker) {
  if (!LOAD(worker->asleep) || !__atomic_exchange_n(&worker->asleep, 0, __ATOMIC_SEQ_CST)) return;
  pthread_mutex_lock(&worker->mutex);
  pthread_mutex_unlock(&worker->mutex);
  pthread_cond_signal(&worker->woken);
}

// This is a Call's in_parallel.
void run_in_parallel(const Call *call, Task *task, const void *context, i64 count, i64 grain, f64 cycles) {
  if (__atomic_exchange_n(&owner.busy, 1, __ATOMIC_ACQUIRE)) {
    task(context, 0, count, call->scratch);
    return;
  }
  i64 grains = (count + grain - 1) / grain, worthwhile = cycles < 1e15 ? cycles / CYCLES_PER_THREAD : grains;
  int threads = call->threads < MAX_THREADS ? call->threads : MAX_THREADS;
  if (threads > grains) threads = grains;
  if (threads > worthwhile) threads = worthwhile;
  while (owner.workers + 1 < threads && spawn(&workers[owner.workers + 1])) owner.workers++;
  if (threads > owner.workers + 1) threads = owner.workers + 1;

  i64 chunks = worthwhile < threads * CHUNKS_PER_SHARE ? worthwhile / threads * threads : threads * CHUNKS_PER_SHARE;
  for (int share = 0; share < threads; share++) {
    shares[share].next = grains * share / threads * grain;
    shares[share].end = share + 1 < threads ? grains * (share + 1) / threads * grain : count;
  }
  job.task = task, job.context = context, job.chunk = (grains + chunks - 1) / chunks * grain;
  __atomic_store_n(&job.threads, threads, __ATOMIC_RELAXED);
  __atomic_fetch_add(&job.gate, NEXT_JOB + OPEN, __ATOMIC_SEQ_CST);
  for (int other = 1; other < threads; other++) wake(&workers[other]);

  work(0, call->scratch);
  __atomic_fetch_sub(&job.gate, OPEN, __ATOMIC_SEQ_CST);
  for (u32 spins = 1; LOAD(job.gate) & INSIDE; spins++) relax(spins);
  __atomic_store_n(&owner.busy, 0, __ATOMIC_RELEASE);
}
