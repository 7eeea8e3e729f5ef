// Products of a few rows with a large matrix, as in decoding. Their time is that of reading the matrix, `b`, once.
//
// A block takes a strip of columns, and its threads split the depth, `k`. They load packs along whichever dimension of
// `b` is contiguous. The number of rows may be known to the device alone.

import { bytesPerElement, isHalf } from "../../../base/dtype.js";
import type { Product, ProductTypes } from "../../calls.js";
import type { Source } from "../modules.js";
import { ceilPowerOfTwo, clamp, PACK_BYTES, WARP } from "../render/geometry.js";
import { decoded } from "../render/instructions.js";
import { gridOf, type Library, THREADS } from "./library.js";
import { launchProduct, productSource } from "./product-kernel.js";

/** With more rows it pays to count them on the host, and call cuBLAS. */
export const MAX_ROWS = 16;
/** The columns of a tensor core's tile. */
const TILE_COLUMNS = 16;
/** The first compute capability whose tensor cores take both 16-bit floats. */
const TENSOR_CORE_CAPABILITY = 80;
/** Without tensor cores, the rows whose sums a thread holds. Further rows read the strip again, from the cache. */
const ROWS_AT_ONCE = 4;
/** The loads that a thread starts before it waits for one. */
const LOADS_IN_FLIGHT = 4;
/** With a contiguous depth: the most threads that share a column. */
const MAX_COLUMN_WORKERS = 64;
/** With contiguous columns: the neighbouring packs that a block takes. */
const STRIP_PACKS = 4;

/** The elements of `b` in one load: `depth` by `columns`, of which one at least is 1. */
interface Layout {
  readonly alongDepth: boolean;
  readonly depth: number;
  readonly columns: number;
}

export const multiplyAddSource = (types: ProductTypes, { alongDepth, depth, columns }: Layout): Source =>
  productSource(
    types,
    `  constexpr int LOADS = ${LOADS_IN_FLIGHT}, ROWS = ${ROWS_AT_ONCE}, DEPTH = ${depth}, COLUMNS = ${columns};
  typedef Pack<Element, DEPTH * COLUMNS> Weights;
  typedef Pack<Element, DEPTH> Inputs;
  if (DEPTH > 1) a_column = b_row = 1;
  const Group group = Group::${alongDepth ? "along_x(blockDim.x, blockDim.y)" : "along_y(blockDim.y, blockDim.x)"};
  const int step = group.size * DEPTH, strip_width = group.slots * COLUMNS;
  const i64 strips = (n + strip_width - 1) / strip_width;
  for (i64 strip = blockIdx.x; strip < batch * strips; strip += gridDim.x) {
    const i64 matrix = strip / strips, column = strip % strips * strip_width + group.slot * COLUMNS;
    const Element* const weights = b + matrix * b_batch + column * b_column;
    const i64 end = column < n ? k : 0;
    for (int first = 0; first < rows; first += ROWS) {
      const Element* const inputs = a + matrix * a_batch + first * a_row;
      Sum sums[ROWS * COLUMNS] = {};
      const auto add = [&](i64 at, const Weights& pack, int row) {
        const Inputs input = *(const Inputs*)(inputs + row * a_row + at * a_column);
        EACH(d, DEPTH) EACH(c, COLUMNS)
          sums[row * COLUMNS + c] = fma(${decoded("input[d]", types.dtype)}, ${decoded("pack[d + c]", types.dtype)}, sums[row * COLUMNS + c]);
      };
      i64 at = group.worker * DEPTH;
      for (; at + (LOADS - 1) * step < end; at += LOADS * step) {
        Weights packs[LOADS];
        EACH(load, LOADS) packs[load] = *(const Weights*)(weights + (at + load * step) * b_row);
        EACH(row, ROWS) if (row == 0 || first + row < rows) EACH(load, LOADS) add(at + load * step, packs[load], row);
      }
      for (; at < end; at += step) {
        const Weights pack = *(const Weights*)(weights + at * b_row);
        EACH(row, ROWS) if (first + row < rows) add(at, pack, row);
      }
      group.add_each<${THREADS}, ${alongDepth ? 1 : STRIP_PACKS}>(sums, [&](int part, Sum sum) {
        const int row = first + part / COLUMNS;
        if (row < rows && column < n) out[(matrix * m + row) * n + column + part % COLUMNS] = to_result(sum);
      });
    }
  }`,
  );

/** Gives a pack, or zeros. It is assembly because the compiler would branch, and then wait for each load in turn. */
const packLoader = (
  name: string,
  cacheHints: string,
): string => `const auto ${name} = [](const Element* from, bool exists) {
    Line pack = {};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc${cacheHints}.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(pack.words[0]), "+r"(pack.words[1]), "+r"(pack.words[2]), "+r"(pack.words[3]) : "l"(from), "r"((u32)exists));
    return pack;
  };`;

/**
 * For 16-bit floats with a contiguous depth. A warp multiplies 16 columns of `b` by 8 rows of `a`. Four of its threads
 * share a *line*: one row, and two columns that are 8 apart. A sum does not care which depths a thread holds, so each
 * just takes a pack.
 */
export function tensorCoreSource(types: ProductTypes): Source {
  const type = types.dtype === "float16" ? "f16" : "bf16";
  return productSource(
    types,
    `  typedef Pack<Element, 8> Line;
  constexpr int LOADS = ${LOADS_IN_FLIGHT}, WARP_DEPTH = 4 * 8;
  ${packLoader("load_cached", "")}
  ${packLoader("load_once", ".L1::no_allocate.L2::256B")}
  const Group warps = Group::along_y(blockDim.y, blockDim.x);
  const int line = threadIdx.x / 4, quarter = threadIdx.x % 4;
  const i64 strips = (n + ${TILE_COLUMNS - 1}) / ${TILE_COLUMNS};
  for (i64 strip = blockIdx.x; strip < batch * strips; strip += gridDim.x) {
    const i64 matrix = strip / strips, column = strip % strips * ${TILE_COLUMNS} + line;
    const Element* const weights = b + matrix * b_batch + column * b_column;
    for (int first = 0; first < rows; first += 8) {
      const Element* const inputs = a + matrix * a_batch + (first + line) * a_row;
      Sum sums[4] = {};
      Line left[LOADS], right[LOADS], input[LOADS];
      const auto fetch = [&](i64 start, int load) {
        const i64 at = start + load * WARP_DEPTH + quarter * 8;
        left[load] = load_once(weights + at, at < k && column < n);
        right[load] = load_once(weights + 8 * b_column + at, at < k && column + 8 < n);
        input[load] = load_cached(inputs + at, at < k && first + line < rows);
      };
      // Each round fetches for the next. Within one, the assembler would put each load just before its use.
      const int step = warps.size * LOADS * WARP_DEPTH;
      i64 start = warps.worker * LOADS * WARP_DEPTH;
      EACH(load, LOADS) fetch(start, load);
      _Pragma("unroll 1") for (; start < k; start += step) {
        EACH(load, LOADS) EACH(half, 2)
          asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.${type}.${type}.f32 "
                       "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
              : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
              : "r"(left[load].words[2 * half]), "r"(right[load].words[2 * half]),
                "r"(left[load].words[2 * half + 1]), "r"(right[load].words[2 * half + 1]),
                "r"(input[load].words[2 * half]), "r"(input[load].words[2 * half + 1]));
        EACH(load, LOADS) fetch(start + step, load);
      }
      warps.add_each<${THREADS}, ${WARP}>(sums, [&](int part, Sum sum) {
        const i64 row = first + 2 * quarter + part % 2, own = column + part / 2 * 8;
        if (row < rows && own < n) out[(matrix * m + row) * n + own] = to_result(sum);
      });
    }
  }`,
  );
}

/** Packs are whole and aligned, or else single elements. */
function layoutOf({ dtype, n, k, a, b }: Product): Layout {
  const width = PACK_BYTES / bytesPerElement(dtype);
  // The width is a power of two, so the low bits of all the numbers can be tested at once.
  const widthIfDivides = (numbers: number): number => (numbers & (width - 1) ? 1 : width);
  if (b.columnStride === 1 && n > 1) {
    return { alongDepth: false, depth: 1, columns: widthIfDivides(n | b.offset | b.batchStride | b.rowStride) };
  }
  const contiguous = a.columnStride === 1 && b.rowStride === 1;
  const numbers = k | a.offset | a.batchStride | a.rowStride | b.offset | b.batchStride | (n > 1 ? b.columnStride : 0);
  return { alongDepth: true, depth: contiguous ? widthIfDivides(numbers) : 1, columns: 1 };
}

export function multiplyFewRows(library: Library, product: Product): void {
  const { dtype, batch, n, k } = product;
  const layout = layoutOf(product);
  const { alongDepth, depth, columns } = layout;
  if (isHalf(dtype) && depth > 1 && library.gpu.capability >= TENSOR_CORE_CAPABILITY) {
    const grid = gridOf(batch * Math.ceil(n / TILE_COLUMNS), WARP);
    launchProduct(library, "tensor cores", () => tensorCoreSource(product), grid, product);
    return;
  }
  const x = alongDepth ? ceilPowerOfTwo(clamp(k / depth / LOADS_IN_FLIGHT, 1, MAX_COLUMN_WORKERS)) : STRIP_PACKS;
  const grid = gridOf(batch * Math.ceil(n / (alongDepth ? THREADS / x : x * columns)), x);
  const variant = `few rows ${alongDepth} ${depth} ${columns}`;
  launchProduct(library, variant, () => multiplyAddSource(product, layout), grid, product);
}
