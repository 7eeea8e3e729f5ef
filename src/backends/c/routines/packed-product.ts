// The general matrix product. A task is a block of the result. It copies its columns of `b` into panels that stay in
// the second cache, and runs a tile of registers over them. The order of each sum depends on `k` alone.

import type { DType } from "../../../base/dtype.js";
import type { Target } from "../../../host/vector-units.js";
import { SCRATCH_BYTES } from "../call.js";
import { transposeSquare } from "../simd/transposition.js";
import { supportUnit, type Unit } from "../unit.js";
import { Arithmetic } from "./matrices.js";

const constants = (target: Target): string => `enum {
  TILE_ROWS = 6,
  TILE_VECTORS = ${target.registers / 8},
  PANEL = TILE_VECTORS * LANES,
  MOST_DEPTH = 512,
  MOST_COLUMNS = 512 / sizeof(Real),
  MOST_ROWS = 1536,
  COPIED_ROWS = 48,
  PACKED_AT_ONCE = 8,
};

typedef struct {
  Real b[MOST_DEPTH * MOST_COLUMNS], a[COPIED_ROWS * MOST_DEPTH];
  // The result so far, if its own elements are too narrow to add up in.
  Real sums[MOST_ROWS * MOST_COLUMNS];
} Scratch;
_Static_assert(sizeof(Scratch) <= ${SCRATCH_BYTES}, "a block must fit in a thread's scratch memory");`;

function packing({ v, lane }: Arithmetic): string {
  return `// Copies lines of contiguous elements, and pads each with zeros to whole vectors.
static void copy_lines(Real *target, i64 target_stride, const Element *source, i64 stride, i64 lines, i64 length) {
  for (i64 line = 0; line < lines; line++, target += target_stride, source += stride)
    for (i64 at = 0; at < length; at += LANES) {
      __builtin_prefetch(source + 8 * stride + at);
      store_reals(target + at, load_elements(source + at, length - at), LANES);
    }
}

// Fills a panel from contiguous columns. Those past the edge repeat the last.
static void transpose_columns(Real *panel, const Element *source, i64 stride, i64 columns, i64 depth) {
  for (i64 column = 0; column < columns; column += LANES)
    for (i64 at = 0; at < depth; at += LANES) {
      Vector x[LANES];
      const Element *line = source + column * stride + at;
      UNROLLED for (int i = 0; i < LANES; i++, line += column + i < columns ? stride : 0) {
        __builtin_prefetch(line + LANES * stride, 0, 2);
        x[i] = load_elements(line, depth - at);
      }
      ${transposeSquare(v, lane)}(x);
      UNROLLED for (int i = 0; i < LANES; i++) store_reals(panel + (at + i) * PANEL + column, x[i], LANES);
    }
}

// Contiguous rows are taken a few at a time, so that the panels together read long runs of memory.
static void pack_panels(Real *panels, const Matrices *m, const Element *b, i64 columns, i64 depth) {
  const i64 band = m->column_stride == 1 ? PACKED_AT_ONCE : depth;
  for (i64 at = 0; at < depth; at += band)
    for (i64 column = 0; column < columns; column += PANEL) {
      const Element *source = b + at * m->row_stride + column * m->column_stride;
      Real *panel = panels + column * MOST_DEPTH + at * PANEL;
      const i64 width = least(PANEL, columns - column);
      if (m->column_stride == 1) copy_lines(panel, PANEL, source, m->row_stride, least(band, depth - at), width);
      else transpose_columns(panel, source, m->column_stride, width, depth);
    }
}`;
}

const TILES = `// Some rows of a, a panel, and the part of the result that they make or add to.
typedef struct {
  const Real *a, *panel;
  Real *out;
  i64 a_row_stride, a_step, out_stride, rows, columns, depth;
  int adds;
} Tile;

// Rows past the edge repeat the last, and are not stored.
INLINE void multiply_tile(int rows, int vectors, const Tile *t, i64 row, i64 column) {
  Vector sums[TILE_ROWS][TILE_VECTORS];
  i64 offsets[TILE_ROWS];
  Real *out = t->out + row * t->out_stride + column;
  UNROLLED for (int i = 0; i < rows; i++) {
    offsets[i] = least(row + i, t->rows - 1) * t->a_row_stride;
    UNROLLED for (int j = 0; j < vectors; j++) {
      sums[i][j] = (Vector){0};
      __builtin_prefetch(out + i * t->out_stride + j * LANES, 1, 2);
    }
  }
  const Real *a = t->a;
  for (const Real *b = t->panel + column, *end = b + t->depth * PANEL; b < end; b += PANEL, a += t->a_step) {
    Vector columns[TILE_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) columns[j] = load_reals(b + j * LANES, LANES);
    UNROLLED for (int i = 0; i < rows; i++) {
      Vector factor = splat(a[offsets[i]]);
      UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = multiply_add(factor, columns[j], sums[i][j]);
    }
  }
  UNROLLED for (int i = 0; i < rows; i++, out += t->out_stride) {
    if (row + i >= t->rows) break;
    UNROLLED for (int j = 0; j < vectors; j++) {
      i64 count = vectors == TILE_VECTORS ? LANES : t->columns - column;
      store_reals(out + j * LANES, t->adds ? load_reals(out + j * LANES, count) + sums[i][j] : sums[i][j], count);
    }
  }
}

static __attribute__((noinline)) void multiply_tiles(const Tile *t) {
  if (t->columns < PANEL)
    for (i64 column = 0; column < t->columns; column += LANES) multiply_tile(TILE_ROWS, 1, t, 0, column);
  else if (t->rows > 4) multiply_tile(TILE_ROWS, TILE_VECTORS, t, 0, 0);
  else
    for (i64 row = 0; row < t->rows; row += 2) multiply_tile(2, TILE_VECTORS, t, row, 0);
}`;

const BLOCKS = `typedef struct { Product p; i64 rows, columns, depth; } Job;

// Multiplies some rows of a by all the panels. The rows are read in place if that suits the cache and their type.
static void multiply_rows(const Matrices *m, const Element *a, i64 rows, i64 columns, Tile tile, Scratch *scratch) {
  const Real *reals = scratch->a;
  if (m->column_stride != 1) {
    copy_lines(scratch->a, COPIED_ROWS, a, m->column_stride, tile.depth, rows);
    tile.a_row_stride = 1, tile.a_step = COPIED_ROWS;
  } else if (WIDENS) {
    copy_lines(scratch->a, MOST_DEPTH, a, m->row_stride, rows, tile.depth);
    tile.a_row_stride = MOST_DEPTH, tile.a_step = 1;
  } else {
    reals = (const Real *)a;
    tile.a_row_stride = m->row_stride, tile.a_step = 1;
  }
  Real *out = tile.out;
  for (i64 row = 0; row < rows; row += TILE_ROWS)
    for (i64 column = 0; column < columns; column += PANEL) {
      tile.a = reals + row * tile.a_row_stride, tile.panel = scratch->b + column * MOST_DEPTH;
      tile.out = out + row * tile.out_stride + column;
      tile.rows = least(TILE_ROWS, rows - row), tile.columns = least(PANEL, columns - column);
      multiply_tiles(&tile);
    }
}

static void multiply_block(const Job *job, i64 batch, i64 first_row, i64 first_column, Scratch *scratch) {
  const Product *p = &job->p;
  const i64 rows = least(job->rows, p->m - first_row), columns = least(job->columns, p->n - first_column);
  const Element *a = p->a.data + batch * p->a.batch_stride + first_row * p->a.row_stride;
  const Element *b = p->b.data + batch * p->b.batch_stride + first_column * p->b.column_stride;
  Result *out = p->out + (batch * p->m + first_row) * p->n + first_column;
  Real *sums = ROUNDS ? scratch->sums : (Real *)out;
  Tile tile = {.out_stride = ROUNDS ? MOST_COLUMNS : p->n};

  for (i64 at = 0; at < p->k; at += job->depth) {
    tile.depth = least(job->depth, p->k - at), tile.adds = at > 0;
    pack_panels(scratch->b, &p->b, b + at * p->b.row_stride, columns, tile.depth);
    for (i64 row = 0; row < rows; row += COPIED_ROWS) {
      tile.out = sums + row * tile.out_stride;
      multiply_rows(&p->a, a + row * p->a.row_stride + at * p->a.column_stride, least(COPIED_ROWS, rows - row), columns, tile, scratch);
    }
  }
  for (i64 row = 0; ROUNDS && row < rows; row++)
    for (i64 column = 0; column < columns; column += LANES)
      store_results(out + row * p->n + column, load_reals(sums + row * MOST_COLUMNS + column, LANES), columns - column);
}

static void multiply_blocks(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const i64 across = parts(job->p.n, job->columns), down = parts(job->p.m, job->rows);
  for (i64 block = begin; block < end; block++)
    multiply_block(job, block / across / down, block / across % down * job->rows, block % across * job->columns, scratch);
}

// Parts an extent evenly, in multiples of unit and no more than most.
INLINE i64 even_part(i64 extent, i64 most, i64 unit) { return parts(parts(extent, parts(extent, most)), unit) * unit; }

// Whether the threads would be busy for nearly equal times.
INLINE int is_balanced(const Job *job, i64 threads) {
  i64 blocks = job->p.batch * parts(job->p.m, job->rows) * parts(job->p.n, job->columns);
  return blocks >= 4 * threads || (blocks % threads == 0 && (job->p.n % job->columns == 0 || job->p.n < job->columns));
}`;

const entry = (name: string): string => `void ${name}(const Call *call) {
  Product p = read_product(call);
  if (p.k == 0) {
    __builtin_memset(p.out, 0, p.batch * p.m * p.n * sizeof(Result));
    return;
  }
  Job job = {p, even_part(p.m, MOST_ROWS, TILE_ROWS), MOST_COLUMNS, even_part(p.k, MOST_DEPTH, LANES)};
  f64 cycles = (f64)p.batch * (p.m + TILE_ROWS) * parts(p.n, LANES) * (p.k + TILE_ROWS);
  i64 threads = call->threads;
  // Narrower blocks cost little. Shorter ones pack the same panels more than once.
  while (!is_balanced(&job, threads) && job.columns > PANEL) job.columns /= 2;
  while (!is_balanced(&job, threads) && job.rows > COPIED_ROWS) job.rows = parts(job.rows, 2 * TILE_ROWS) * TILE_ROWS;
  distribute(call, multiply_blocks, &job, p.batch * parts(p.m, job.rows) * parts(p.n, job.columns), 1, cycles);
}`;

export function packedProductUnit(dtype: DType, target: Target, outDtype: DType): Unit {
  return supportUnit((scalars) => {
    const arithmetic = new Arithmetic(dtype, outDtype, scalars, target);
    const parts = [arithmetic.declarations(), constants(target), packing(arithmetic), TILES, BLOCKS];
    return (name) => [...parts, entry(name)].join("\n\n");
  });
}
