// What the routines on batches of matrices share: their arguments, their threads and their working memory.

#ifndef FULMEN_LINALG_BATCH_H
#define FULMEN_LINALG_BATCH_H

#include "../gemm.h"

// One matrix of a call. Its operands and results are numbered together.
typedef struct {
  // Where to distribute work. In a batch that is itself distributed, that has one thread.
  const Call *call;
  const f64 *tensors;
  i64 index, rows, columns;
  int option;
  char *workspace;
} Problem;

typedef void Solver(Problem *problem);

enum { BATCH, ROWS, COLUMNS, OPTION, CYCLES, WORKSPACE, TENSORS };

// The problem's part of a tensor that has `count` elements of `type` for each matrix.
#define PART(type, problem, tensor, count) ((type *)POINTER((problem)->tensors[tensor]) + (problem)->index * (count))

// Rows of contiguous elements, `pitch` apart.
typedef struct {
  Real *data;
  i64 rows, columns, pitch;
} Matrix;

INLINE Real *row_of(Matrix m, i64 row) { return m.data + row * m.pitch; }

INLINE Matrix block_of(Matrix m, i64 row, i64 column, i64 rows, i64 columns) {
  return (Matrix){row_of(m, row) + column, rows, columns, m.pitch};
}

INLINE Vector load(const Real *p) { return load_reals(p, LANES); }
INLINE void store(Real *p, Vector x) { store_reals(p, x, LANES); }
INLINE i64 vector_floor(i64 position) { return position & -(i64)LANES; }

// Zeroed working memory, at the start of a cache line. routines/linalg.ts adds up what each routine takes.
static void *take(Problem *problem, i64 bytes) {
  char *memory = problem->workspace + (-(i64)problem->workspace & 63);
  problem->workspace = memory + bytes;
  return __builtin_memset(memory, 0, bytes);
}

// Its rows are whole vectors, and an odd number of 16 elements apart, so that a column spreads over the cache's sets.
static Matrix take_matrix(Problem *problem, i64 rows, i64 columns) {
  const i64 pitch = (ceil_div(columns, 16) | 1) * 16;
  return (Matrix){take(problem, rows * pitch * sizeof(Real)), rows, columns, pitch};
}

static Matrix copy_of_operand(Problem *problem) {
  const Matrix m = take_matrix(problem, problem->rows, problem->columns);
  const Real *source = PART(Real, problem, 0, m.rows * m.columns);
  for (i64 i = 0; i < m.rows; i++) __builtin_memcpy(row_of(m, i), source + i * m.columns, m.columns * sizeof(Real));
  return m;
}

static inline void copy_to_result(const Problem *problem, int tensor, Matrix m) {
  Real *target = PART(Real, problem, tensor, m.rows * m.columns);
  for (i64 i = 0; i < m.rows; i++) __builtin_memcpy(target + i * m.columns, row_of(m, i), m.columns * sizeof(Real));
}

typedef struct {
  const Call *call;
  Solver *solve;
} Batch;

static void solve_range(const Batch *batch, const Call *call, i64 begin, i64 end, char *workspace) {
  const f64 *x = batch->call->arguments;
  for (i64 index = begin; index < end; index++)
    batch->solve(&(Problem){call, x + TENSORS, index, x[ROWS], x[COLUMNS], x[OPTION], workspace});
}

static void solve_on_one_thread(const void *batch, i64 begin, i64 end, void *scratch) {
  const Call serial = {.scratch = scratch, .threads = 1};
  solve_range(batch, &serial, begin, end, (char *)scratch + SCRATCH_BYTES / 2);
}

// With a workspace, the matrices take turns and each uses all threads. Otherwise a thread has some to itself, and works
// in the second half of its scratch memory.
static void solve_each(const Call *call, Solver *solve) {
  const f64 *x = call->arguments;
  const Batch batch = {call, solve};
  if (x[WORKSPACE]) solve_range(&batch, call, 0, x[BATCH], POINTER(x[WORKSPACE]));
  else distribute(call, solve_on_one_thread, &batch, x[BATCH], 1, x[BATCH] * x[CYCLES]);
}

#endif
