/** The vector unit that the compiler generates code for. */
export interface CpuTarget {
  /** `generic` is whatever the compiler makes of 16-byte vectors, such as SSE. */
  readonly isa: "AVX-512" | "AVX2" | "NEON" | "generic";
  readonly vectorBytes: number;
  readonly registers: number;
}

export const CACHE_LINE = 64;

const TARGETS: readonly (readonly [macros: readonly string[], CpuTarget])[] = [
  [
    ["__x86_64__", "__AVX512F__", "__AVX512BW__", "__AVX512DQ__", "__AVX512VL__", "__FMA__"],
    { isa: "AVX-512", vectorBytes: 64, registers: 32 },
  ],
  [["__x86_64__", "__AVX2__", "__FMA__", "__F16C__"], { isa: "AVX2", vectorBytes: 32, registers: 16 }],
  [["__aarch64__", "__ARM_NEON"], { isa: "NEON", vectorBytes: 16, registers: 32 }],
  [[], { isa: "generic", vectorBytes: 16, registers: 16 }],
];

export const VECTOR_UNITS = TARGETS.map(([, unit]) => unit);

/** The best target that a compiler's predefined macros allow. */
export function targetOf(macros: string): CpuTarget {
  return VECTOR_UNITS[TARGETS.findIndex(([needed]) => needed.every((name) => macros.includes(`#define ${name} `)))];
}
