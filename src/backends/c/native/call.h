// What every exported function takes: the block that `CallBlock` fills in, and through it the thread pool.

#ifndef FULMEN_CALL_H
#define FULMEN_CALL_H

#include "../../c-family/native/types.h"

enum {
  // What each thread has to itself while it runs a task.
  SCRATCH_BYTES = 1 << 21,
  // About what it costs to hand work to another thread and learn that it is done, several times over.
  CYCLES_PER_THREAD = 10000,
};

typedef void Task(const void *context, i64 begin, i64 end, void *scratch);

// Numbers cross as doubles, which JavaScript writes fastest and which hold any address.
typedef struct Call {
  void (*in_parallel)(const struct Call *call, Task *task, const void *context, i64 count, i64 grain, f64 cycles);
  void *scratch;
  i64 failed, witness;
  f64 site, threads, first_site, steps, streamed_bytes;
  f64 arguments[];
} Call;

#define POINTER(argument) ((void *)(i64)(argument))

// Runs task over ranges that cover 0 to count and start at multiples of grain, on several threads if it pays.
static inline void distribute(const Call *call, Task *task, const void *context, i64 count, i64 grain, f64 cycles) {
  if (cycles < 2 * CYCLES_PER_THREAD || count <= grain || call->threads < 2) task(context, 0, count, call->scratch);
  else call->in_parallel(call, task, context, count, grain, cycles);
}

// The grain that leaves one range of count for each thread that the cycles pay for.
static inline i64 even_share(const Call *call, i64 count, f64 cycles) {
  i64 threads = cycles < call->threads * CYCLES_PER_THREAD ? cycles / CYCLES_PER_THREAD : call->threads;
  return threads < 2 ? count : (count + threads - 1) / threads;
}

// Only the first failure is kept, since later ones may follow from it.
static __attribute__((cold, unused)) void fail(const Call *call, f64 site, i64 witness) {
  Call *report = (Call *)call;
  if (__atomic_exchange_n(&report->failed, 1, __ATOMIC_RELAXED)) return;
  report->site = call->first_site + site;
  report->witness = witness;
}

#endif
