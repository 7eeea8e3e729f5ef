// How published.js and its peers time a call that is warm. published.py does the same.

const LEAST_MILLISECONDS = 2000;

async function timesOf(call, leastCalls) {
  const times = [];
  for (const end = performance.now() + LEAST_MILLISECONDS; times.length < leastCalls || performance.now() < end; ) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return times;
}

/** The median of two seconds of calls, and of at least five, after as long a warm-up. */
export async function steadyTime(call) {
  await timesOf(call, 1);
  const times = await timesOf(call, 5);
  return times.sort((a, b) => a - b)[times.length >> 1];
}
