// GEMM. A task is a block of the result. It packs its columns of b into panels that stay in the second cache, and runs
// the microkernel, a tile of registers, over them. The order of each sum depends on k alone.
//
// The panels of all of b can also be made by a call of their own, for later calls to read instead of b.

#define PREFETCHES 1
#include "microkernel.h"

enum {
  MAX_DEPTH = 512,
  MAX_COLUMNS = 512 / sizeof(Real),
  MAX_ROWS = 1536,
  COPIED_ROWS = 48,
  PACKED_AT_ONCE = 8,
  PACKED_TILE = TILE_ROWS * MAX_DEPTH + LANES,
};

typedef struct {
  Real b[MAX_DEPTH * MAX_COLUMNS], a[COPIED_ROWS / TILE_ROWS * PACKED_TILE];
  // The result so far, if its own elements are too narrow to add up in.
  Real sums[MAX_ROWS * MAX_COLUMNS];
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

// Neighbouring panels, each with room for so many lines.
typedef struct {
  Real *data;
  i64 lines, columns;
} Panels;

// Contiguous rows are taken a few at a time, so that the panels together read long runs of memory.
static void pack_panels(Panels panels, const Matrices *m, const Element *b, i64 depth) {
  const i64 band = m->column_stride == 1 ? PACKED_AT_ONCE : depth;
  for (i64 at = 0; at < depth; at += band)
    for (i64 column = 0; column < panels.columns; column += PANEL) {
      const Element *source = b + at * m->row_stride + column * m->column_stride;
      Real *panel = panels.data + column * panels.lines + at * PANEL;
      const i64 width = min(PANEL, panels.columns - column);
      if (m->column_stride == 1) copy_lines(panel, PANEL, source, m->row_stride, min(band, depth - at), width);
      else transpose_columns(panel, source, m->column_stride, width, depth);
    }
}

typedef struct {
  Gemm p;
  // Those of all of b, if there are any.
  Panels packed;
  Fragment epilogue;
  i64 rows, columns, depth;
} Job;

INLINE Panels packed_part(const Job *job, i64 column, i64 columns, i64 line) {
  return (Panels){job->packed.data + column * job->packed.lines + line * PANEL, job->packed.lines, columns};
}

// Some rows of a, as they lie in memory and as tiles read them, and their sums. `tile` is what moves over them.
typedef struct {
  const Element *source;
  const Real *a;
  Real *out;
  i64 count, tile_stride;
  Tile tile;
} Rows;

// Copies contiguous columns, so that each tile's elements are together. A store's last lanes spill into the next one's.
static void pack_tiles(Real *tiles, const Element *a, i64 stride, i64 rows, i64 depth) {
  for (i64 at = 0; at < depth; at++, a += stride, tiles += TILE_ROWS) {
    Real *tile = tiles;
    for (i64 row = 0; row < rows; row += TILE_ROWS, tile += PACKED_TILE) {
      __builtin_prefetch(a + 8 * stride + row);
      for (int i = 0; i < TILE_ROWS; i += LANES)
        store_reals(tile + i, load_elements(a + row + i, rows - row - i), LANES);
    }
  }
}

// The rows are read in place if that suits the cache and their type.
static void place_rows(Rows *rows, const Matrices *m, Scratch *scratch) {
  Tile *tile = &rows->tile;
  rows->a = scratch->a;
  if (m->column_stride != 1) {
    pack_tiles(scratch->a, rows->source, m->column_stride, rows->count, tile->depth);
    tile->a_row_stride = 1, tile->a_step = TILE_ROWS, rows->tile_stride = PACKED_TILE;
    return;
  }
  if (WIDENS) copy_lines(scratch->a, MAX_DEPTH, rows->source, m->row_stride, rows->count, tile->depth);
  else rows->a = (const Real *)rows->source;
  tile->a_row_stride = WIDENS ? MAX_DEPTH : m->row_stride, tile->a_step = 1;
  rows->tile_stride = TILE_ROWS * tile->a_row_stride;
}

// Multiplies the tile at this row and column, which prefetches from `ahead` on.
INLINE void multiply_at(Rows *rows, const Panels *panels, i64 row, i64 column, const void *ahead, i64 step) {
  Tile *tile = &rows->tile;
  tile->a = rows->a + row / TILE_ROWS * rows->tile_stride, tile->panel = panels->data + column * panels->lines;
  tile->out = rows->out + row * tile->out_stride + column;
  tile->rows = min(TILE_ROWS, rows->count - row), tile->columns = min(PANEL, panels->columns - column);
  tile->ahead = ahead, tile->ahead_step = step;
  multiply_tile(tile);
}

// For panels in the cache. A few rows stay in the first cache, and each of their tiles prefetches a later row of a.
static void multiply_by_rows(Rows *rows, const Panels *panels, const Matrices *m) {
  const i64 later = m->column_stride != 1 || WIDENS ? COPIED_ROWS : TILE_ROWS;
  for (i64 row = 0; row < rows->count; row += TILE_ROWS)
    for (i64 column = 0; column < panels->columns; column += PANEL) {
      const Element *ahead = rows->source + (row + later + column / PANEL) * m->row_stride;
      const int prefetches = column / PANEL < (m->column_stride == 1 ? TILE_ROWS : 1);
      multiply_at(rows, panels, row, column, ahead, prefetches ? m->column_stride * sizeof(Element) : 0);
    }
}

// For panels that come from memory. The tiles of each prefetch a share of the one after it, which is `next` at the end.
static void multiply_by_panels(Rows *rows, const Panels *panels, const Real *next) {
  const i64 step = ceil_div(PANEL * sizeof(Real), ceil_div(rows->count, TILE_ROWS));
  for (i64 column = 0; column < panels->columns; column += PANEL) {
    const i64 after = column + PANEL;
    const char *ahead = (const char *)(after < panels->columns ? panels->data + after * panels->lines : next);
    for (i64 row = 0; row < rows->count; row += TILE_ROWS, ahead += step * rows->tile.depth)
      multiply_at(rows, panels, row, column, ahead, step);
  }
}

// Rounds some rows of sums to the elements of the result from first on, if they are not those, and runs the epilogue.
static void finish_rows(const Job *job, const Real *sums, i64 first, i64 rows, i64 columns) {
  Result *out = job->p.out + first;
  for (i64 row = 0; ROUNDS && row < rows; row++, out += job->p.n, sums += MAX_COLUMNS)
    for (i64 column = 0; column < columns; column += LANES)
      store_results(out + column, load_reals(sums + column, LANES), columns - column);
  finish_block(&job->epilogue, first, rows, columns, job->p.n);
}

static void multiply_block(const Job *job, i64 batch, i64 first_row, i64 first_column, Scratch *scratch) {
  const Gemm *p = &job->p;
  const i64 rows = min(job->rows, p->m - first_row), columns = min(job->columns, p->n - first_column);
  const Element *a = p->a.data + batch * p->a.batch_stride + first_row * p->a.row_stride;
  const Element *b = p->b.data + batch * p->b.batch_stride + first_column * p->b.column_stride;
  const i64 first = (batch * p->m + first_row) * p->n + first_column;
  Real *sums = ROUNDS ? scratch->sums : (Real *)p->out + first;
  Rows some = {.tile.out_stride = ROUNDS ? MAX_COLUMNS : p->n};

  for (i64 at = 0; at < p->k; at += job->depth) {
    const i64 depth = min(job->depth, p->k - at);
    const int is_last = at + depth == p->k;
    Panels panels = {scratch->b, MAX_DEPTH, columns};
    if (job->packed.data) panels = packed_part(job, first_column, columns, at);
    else pack_panels(panels, &p->b, b + at * p->b.row_stride, depth);
    const Real *next = panels.data + (is_last ? columns * panels.lines - at * PANEL : depth * PANEL);
    some.tile.depth = depth, some.tile.adds = at > 0;
    for (i64 row = 0; row < rows; row += COPIED_ROWS) {
      some.source = a + row * p->a.row_stride + at * p->a.column_stride, some.count = min(COPIED_ROWS, rows - row);
      some.out = sums + row * some.tile.out_stride;
      place_rows(&some, &p->a, scratch);
      if (job->packed.data && row == 0) multiply_by_panels(&some, &panels, next);
      else multiply_by_rows(&some, &panels, &p->a);
      if (is_last) finish_rows(job, some.out, first + row * p->n, some.count, columns);
    }
  }
}

static void multiply_blocks(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const i64 across = ceil_div(job->p.n, job->columns), down = ceil_div(job->p.m, job->rows);
  for (i64 block = begin; block < end; block++)
    multiply_block(job, block / across / down, block / across % down * job->rows, block % across * job->columns,
                   scratch);
}

static void pack_columns(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const Matrices *b = &job->p.b;
  pack_panels(packed_part(job, begin, end - begin, 0), b, b->data + begin * b->column_stride, job->p.k);
}

// Whether the threads would be busy for nearly equal times.
INLINE int is_balanced(const Job *job, i64 threads) {
  i64 blocks = job->p.batch * ceil_div(job->p.m, job->rows) * ceil_div(job->p.n, job->columns);
  return blocks >= 4 * threads || (blocks % threads == 0 && (job->p.n % job->columns == 0 || job->p.n < job->columns));
}

// After the operands come the panels of all of b or null, the lines of each, and the epilogue. With no result, the call
// fills those panels.
void gemm(const Call *call) {
  const f64 *more = call->arguments + GEMM_ARGUMENTS;
  Job job = {read_gemm(call), {POINTER(more[0]), more[1]}, read_fragment(more + 2)};
  const Gemm p = job.p;
  if (!p.out) {
    distribute(call, pack_columns, &job, p.n, PANEL, (f64)p.n * p.k);
    return;
  }
  if (p.k == 0) {
    __builtin_memset(p.out, 0, p.batch * p.m * p.n * sizeof(Result));
    finish(&job.epilogue, 0, p.batch * p.m * p.n);
    return;
  }
  job.rows = even_split(p.m, MAX_ROWS, TILE_ROWS), job.columns = MAX_COLUMNS;
  job.depth = even_split(p.k, MAX_DEPTH, LANES);
  f64 cycles = (f64)p.batch * (p.m + TILE_ROWS) * ceil_div(p.n, LANES) * (p.k + TILE_ROWS);
  i64 threads = call->threads;
  // Narrower blocks cost little. Shorter ones pack the same panels more than once.
  while (!is_balanced(&job, threads) && job.columns > PANEL) job.columns /= 2;
  while (!is_balanced(&job, threads) && job.rows > COPIED_ROWS)
    job.rows = ceil_div(job.rows, 2 * TILE_ROWS) * TILE_ROWS;
  distribute(call, multiply_blocks, &job, p.batch * ceil_div(p.m, job.rows) * ceil_div(p.n, job.columns), 1, cycles);
}
