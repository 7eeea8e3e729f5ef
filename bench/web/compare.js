import { differenceOf, WORKLOADS } from "./workloads.js";

const TOLERANCE = 1e-3;

/**
 * Prints the table of `rows`, or of all if there are none. `measure(library, row)` resolves to a `time` and a `result`,
 * or to a `failure`. A result must agree with the first library's.
 */
export async function compare(libraries, rows, measure) {
  const [figure, speedups] = [(value) => (value === undefined ? "" : Number(value.toPrecision(3))), []];
  const print = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  print("ms a call", ...libraries, "speedup");
  print("---", ...libraries.map(() => "--:"), "--:");
  for (const row of rows.length > 0 ? rows : Object.keys(WORKLOADS)) {
    const times = {};
    let reference;
    for (const library of libraries) {
      const { time, result, failure } = await measure(library, row);
      reference ??= result;
      const difference = result && differenceOf(result, reference);
      if (difference <= TOLERANCE) times[library] = time;
      else console.error(`${row} in ${library}: ${failure ?? `its result is off by ${difference}, after ${time} ms`}`);
    }
    const { fulmen, ...peers } = times;
    const speedup = fulmen && Object.keys(peers).length > 0 ? Math.min(...Object.values(peers)) / fulmen : undefined;
    if (speedup) speedups.push(speedup);
    print(row, ...libraries.map((library) => figure(times[library])), figure(speedup));
  }
  const mean = speedups.reduce((product, speedup) => product * speedup, 1) ** (1 / speedups.length);
  if (speedups.length > 0) print("geometric mean", ...libraries.map(() => ""), figure(mean));
}
