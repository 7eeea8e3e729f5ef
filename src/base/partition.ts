export interface Compilers {
  readonly free: number;
  /** Starting one costs about as much as compiling this many characters. */
  readonly startCost: number;
}

/** Partitions sources into files of about equal length, as many as are worth a compiler each. */
export function partition<Source>(
  sources: readonly Source[],
  textOf: (source: Source) => string,
  { free, startCost }: Compilers,
): Source[][] {
  const sized = sources.map((source) => ({ source, size: textOf(source).length })).sort((a, b) => b.size - a.size);
  const total = sized.reduce((sum, { size }) => sum + size, 0);
  const count = Math.min(Math.max(1, free), sources.length, Math.ceil(total / startCost));
  const files = Array.from({ length: count }, () => ({ sources: [] as Source[], size: 0 }));
  for (const { source, size } of sized) {
    const smallest = files.reduce((best, file) => (file.size < best.size ? file : best));
    smallest.sources.push(source);
    smallest.size += size;
  }
  return files.map((file) => file.sources);
}
