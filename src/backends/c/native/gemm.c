// GEMM. A task is a block of the result. It packs its columns of b into panels that stay in the second cache, and runs
// the microkernel, a tile of registers, over them. The order of each sum depends on k alone.

#include "microkernel.h"

enum {
  MAX_DEPTH = 512,
  MAX_COLUMNS = 512 / sizeof(Real),
  MAX_ROWS = 1536,
  COPIED_ROWS = 48,
  PACKED_AT_ONCE = 8,
};

typedef struct {
  Real b[MAX_DEPTH * MAX_COLUMNS], a[COPIED_ROWS * MAX_DEPTH];
  // The result so far, if its own elements are too narrow to add up in.
  Real sums[MAX_ROWS * MAX_COLUMNS];
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

// Contiguous rows are taken a few at a time, so that the panels together read long runs of memory.
static void pack_panels(Real *panels, const Matrices *m, const Element *b, i64 columns, i64 depth) {
  const i64 band = m->column_stride == 1 ? PACKED_AT_ONCE : depth;
  for (i64 at = 0; at < depth; at += band)
    for (i64 column = 0; column < columns; column += PANEL) {
      const Element *source = b + at * m->row_stride + column * m->column_stride;
      Real *panel = panels + column * MAX_DEPTH + at * PANEL;
      const i64 width = min(PANEL, columns - column);
      if (m->column_stride == 1) copy_lines(panel, PANEL, source, m->row_stride, min(band, depth - at), width);
      else transpose_columns(panel, source, m->column_stride, width, depth);
    }
}

typedef struct {
  Gemm p;
  Epilogue epilogue;
  i64 rows, columns, depth;
} Job;

// Multiplies some rows of a by all the panels. The rows are read in place if that suits the cache and their type.
static void multiply_rows(const Matrices *m, const Element *a, i64 rows, i64 columns, Tile tile, Scratch *scratch) {
  const Real *reals = scratch->a;
  if (m->column_stride != 1) {
    copy_lines(scratch->a, COPIED_ROWS, a, m->column_stride, tile.depth, rows);
    tile.a_row_stride = 1, tile.a_step = COPIED_ROWS;
  } else if (WIDENS) {
    copy_lines(scratch->a, MAX_DEPTH, a, m->row_stride, rows, tile.depth);
    tile.a_row_stride = MAX_DEPTH, tile.a_step = 1;
  } else {
    reals = (const Real *)a;
    tile.a_row_stride = m->row_stride, tile.a_step = 1;
  }
  Real *out = tile.out;
  for (i64 row = 0; row < rows; row += TILE_ROWS)
    for (i64 column = 0; column < columns; column += PANEL) {
      tile.a = reals + row * tile.a_row_stride, tile.panel = scratch->b + column * MAX_DEPTH;
      tile.out = out + row * tile.out_stride + column;
      tile.rows = min(TILE_ROWS, rows - row), tile.columns = min(PANEL, columns - column);
      multiply_tile(&tile);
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
  Tile tile = {.out_stride = ROUNDS ? MAX_COLUMNS : p->n};

  for (i64 at = 0; at < p->k; at += job->depth) {
    tile.depth = min(job->depth, p->k - at), tile.adds = at > 0;
    pack_panels(scratch->b, &p->b, b + at * p->b.row_stride, columns, tile.depth);
    for (i64 row = 0; row < rows; row += COPIED_ROWS) {
      const i64 some = min(COPIED_ROWS, rows - row);
      tile.out = sums + row * tile.out_stride;
      multiply_rows(&p->a, a + row * p->a.row_stride + at * p->a.column_stride, some, columns, tile, scratch);
      if (at + tile.depth == p->k) finish_rows(job, tile.out, first + row * p->n, some, columns);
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

// Whether the threads would be busy for nearly equal times.
INLINE int is_balanced(const Job *job, i64 threads) {
  i64 blocks = job->p.batch * ceil_div(job->p.m, job->rows) * ceil_div(job->p.n, job->columns);
  return blocks >= 4 * threads || (blocks % threads == 0 && (job->p.n % job->columns == 0 || job->p.n < job->columns));
}

void gemm(const Call *call) {
  Gemm p = read_gemm(call);
  Epilogue epilogue = read_epilogue(call->arguments + GEMM_ARGUMENTS);
  if (p.k == 0) {
    __builtin_memset(p.out, 0, p.batch * p.m * p.n * sizeof(Result));
    finish(&epilogue, 0, p.batch * p.m * p.n);
    return;
  }
  Job job = {p, epilogue, even_split(p.m, MAX_ROWS, TILE_ROWS), MAX_COLUMNS, even_split(p.k, MAX_DEPTH, LANES)};
  f64 cycles = (f64)p.batch * (p.m + TILE_ROWS) * ceil_div(p.n, LANES) * (p.k + TILE_ROWS);
  i64 threads = call->threads;
  // Narrower blocks cost little. Shorter ones pack the same panels more than once.
  while (!is_balanced(&job, threads) && job.columns > PANEL) job.columns /= 2;
  while (!is_balanced(&job, threads) && job.rows > COPIED_ROWS)
    job.rows = ceil_div(job.rows, 2 * TILE_ROWS) * TILE_ROWS;
  distribute(call, multiply_blocks, &job, p.batch * ceil_div(p.m, job.rows) * ceil_div(p.n, job.columns), 1, cycles);
}
