// A matmul whose b is computed by a prologue, a few columns at a time. A task makes its columns, which are contiguous,
// in a part of b's memory that stays in its cache, and has GEMM or GEMV multiply by them on its own thread.

#include "gemm.h"

enum { MAX_ROWS = 64, MAX_COLUMNS = 64, MIN_COLUMNS = 16, CACHED_BYTES = 1 << 17 };

typedef struct {
  Gemm p;
  void (*multiply)(const Call *);
  // The first argument of the prologue that is b, and how many it has.
  i64 target, count;
  Fragment prologue;
  i64 columns;
} Job;

static void multiply_columns(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const Gemm *p = &job->p;
  const i64 header = sizeof(Call) / sizeof(f64);
  Element *staged = (Element *)p->b.data + begin * p->k;
  Result product[MAX_ROWS * MAX_COLUMNS];
  f64 kernel_words[header + job->count], matmul_words[header + GEMM_ARGUMENTS + 3];
  Call *kernel = (Call *)kernel_words, *matmul = (Call *)matmul_words;
  __builtin_memcpy(kernel->arguments, job->prologue.call->arguments, job->count * sizeof(f64));
  *matmul = (Call){.scratch = scratch, .threads = 1};

  for (i64 column = begin; column < end; column += job->columns) {
    const i64 columns = min(job->columns, end - column);
    // The kernel stores at the index that an element has in all of b.
    kernel->arguments[job->target] = (i64)staged - column * p->k * (i64)sizeof(Element);
    job->prologue.rows(kernel, column * p->k, (column + columns) * p->k, 0);
    const f64 arguments[GEMM_ARGUMENTS + 3] = {
        1,           p->m, columns, p->k, (i64)p->a.data, 0, p->a.row_stride, p->a.column_stride,
        (i64)staged, 0,    1,       p->k, (i64)product,
    };
    __builtin_memcpy(matmul->arguments, arguments, sizeof arguments);
    job->multiply(matmul);
    for (i64 row = 0; row < p->m; row++)
      __builtin_memcpy(p->out + row * p->n + column, product + row * columns, columns * sizeof(Result));
  }
}

// After the operands come the fields of a Job, up to the prologue.
void matmul_with_prologue(const Call *call) {
  const f64 *more = call->arguments + GEMM_ARGUMENTS;
  Job job = {read_gemm(call), POINTER(more[0]), more[1], more[2], read_fragment(more + 3), MAX_COLUMNS};
  while (job.columns > MIN_COLUMNS && job.columns * job.p.k * sizeof(Element) > CACHED_BYTES) job.columns /= 2;
  distribute(call, multiply_columns, &job, job.p.n, job.columns, gemv_cycles(&job.p));
}
