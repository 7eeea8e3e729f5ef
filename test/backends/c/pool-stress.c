
// Follows the pool's source. Several callers compete for the pool, with pauses in which its workers fall asleep.

#include <unistd.h>

enum { CALLERS = 3, ROUNDS = 1500, MOST = 1000 };

static int plants_race, contested;

static void count_up(const void *context, i64 begin, i64 end, void *scratch) {
  ++*(char *)scratch;
  for (i64 at = begin; at < end; at++) ((int *)context)[at]++;
  if (plants_race) contested++;
}

static void *call_often(void *unused) {
  char scratch = 0;
  Call call = {.in_parallel = run_in_parallel, .scratch = &scratch};
  for (int round = 0; round < ROUNDS; round++) {
    int visits[MOST] = {0}, count = 1 + round * 37 % MOST;
    call.threads = 1 + round % 5;
    distribute(&call, count_up, visits, count, 1 + round % 7, 1e6);
    for (int at = 0; at < MOST; at++)
      if (visits[at] != (at < count)) abort();
    if (round % 100 == 0) usleep(2000);
  }
  return 0;
}

int main(int count, char **arguments) {
  plants_race = count > 1;
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], 0, call_often, 0);
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], 0);
  return owner.workers == 4 ? 0 : 1;
}
