// A search along a line for a point that meets the strong Wolfe conditions: the loss has fallen enough, and so has the
// slope (Nocedal and Wright, Numerical Optimization, algorithms 3.5 and 3.6). Its safeguards are PyTorch's.

/** The loss at a distance `t` along the line, and its derivative by `t`. */
export interface Probe {
  readonly t: number;
  readonly loss: number;
  readonly slope: number;
}

const [ENOUGH_DECREASE, ENOUGH_FLATTENING] = [1e-4, 0.9];
/** The share of a bracket at each end where a probe would tell little. */
const MARGIN = 0.1;

/** Where the cubic through two probes is least, within bounds. */
function leastOfCubic(a: Probe, b: Probe, low: number, high: number): number {
  const [left, right] = a.t <= b.t ? [a, b] : [b, a];
  const d1 = left.slope + right.slope - (3 * (left.loss - right.loss)) / (left.t - right.t);
  const d2 = Math.sqrt(d1 * d1 - left.slope * right.slope);
  const t = right.t - (right.t - left.t) * ((right.slope + d2 - d1) / (right.slope - left.slope + 2 * d2));
  return Number.isNaN(t) ? (low + high) / 2 : Math.min(Math.max(t, low), high);
}

/** Tries `t` first, and then makes at most `mostProbes` more. It gives up on a bracket that is shorter than `resolution`. */
export function strongWolfe<P extends Probe>(
  probe: (t: number) => P,
  start: P,
  t: number,
  { mostProbes, resolution }: { readonly mostProbes: number; readonly resolution: number },
): P {
  const isTooHigh = (at: P): boolean => !(at.loss <= start.loss + ENOUGH_DECREASE * at.t * start.slope);
  const isFlat = (at: P): boolean => Math.abs(at.slope) <= -ENOUGH_FLATTENING * start.slope;

  // Go further until a minimum lies between two probes.
  let [last, next, probes] = [start, probe(t), 0];
  for (; probes < mostProbes; probes++) {
    if (isTooHigh(next) || (probes > 1 && next.loss >= last.loss)) break;
    if (isFlat(next)) return next;
    if (next.slope >= 0) break;
    [last, next] = [next, probe(leastOfCubic(last, next, next.t + 0.01 * (next.t - last.t), 10 * next.t))];
  }
  if (probes >= mostProbes) last = start;

  let [best, other] = next.loss < last.loss ? [next, last] : [last, next];
  for (let wasNearEnd = false; probes < mostProbes; probes++) {
    const [low, high] = [Math.min(best.t, other.t), Math.max(best.t, other.t)];
    if (high - low < resolution) break;
    const margin = MARGIN * (high - low);
    t = leastOfCubic(best, other, low, high);
    const isNearEnd: boolean = Math.min(high - t, t - low) < margin;
    const movesIn: boolean = isNearEnd && (wasNearEnd || t === low || t === high);
    if (movesIn) t = high - t < t - low ? high - margin : low + margin;
    wasNearEnd = isNearEnd && !movesIn;
    next = probe(t);
    if (isTooHigh(next) || next.loss >= best.loss) [best, other] = next.loss < best.loss ? [next, best] : [best, next];
    else if (isFlat(next)) return next;
    else [best, other] = [next, next.slope * (other.t - best.t) >= 0 ? best : other];
  }
  return best;
}
