// For the fuzzers of file formats. `FUZZ_RUNS` and `FUZZ_SEED` make a longer campaign.

export const SEEDED = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 200) };

/** What the engine says when a parser trips over its input. */
export const ACCIDENT =
  /Cannot (read|convert|mix)|is not (a function|iterable)|Invalid \w+ (array )?length|call stack|outside the bounds|allocat/;
