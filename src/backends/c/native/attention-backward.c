// The gradients of attention. The weights are computed again from the log-sum-exp of each row.
//
// A task takes all three gradients of one head of keys. If those are too few for the threads, tasks take a block of
// queries or some steps of keys instead, and each kind computes the weights. Every sum keeps its order either way.

#include "attention.h"

_Static_assert(!ROUNDS, "the gradients of keys and values are added up in place");

enum { BLOCK_ROWS = 128, STEPS_PER_TASK = 2 };

typedef struct {
  Attention p;
  Heads out_gradient;
  const Real *log_sum_exp;
  // Null where they are not wanted.
  Real *query_gradient, *key_gradient, *value_gradient, *bias_gradient;
} Job;

typedef struct {
  Step step;
  // In panels of rows, transposed, and in panels of columns.
  Real queries[BLOCK_ROWS * MAX_WIDTH], out_gradients[BLOCK_ROWS * MAX_WIDTH], query_sums[BLOCK_ROWS * MAX_WIDTH];
  Real query_columns[MAX_WIDTH * BLOCK_ROWS], out_gradient_columns[MAX_WIDTH * BLOCK_ROWS];
  // For each key of a step: one panel, and the whole block.
  Real scores[STEP * PANEL], gradients[STEP * PANEL], factors[STEP * PANEL], all_weights[STEP * BLOCK_ROWS],
      all_gradients[STEP * BLOCK_ROWS];
  // A row's delta is the mean of its weights' gradients, under those weights.
  Real log_sum_exp[BLOCK_ROWS], deltas[BLOCK_ROWS], corrections[BLOCK_ROWS], ones[PANEL];
  Span spans[BLOCK_ROWS];
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

static void pack_columns(Real *panels, const Heads *x, Rows block, i64 width) {
  for (i64 row = 0; row < block.count; row++) {
    const Element *source = row_in(x, block, row);
    for (i64 at = 0; at < width; at += LANES)
      store(panels + (at - at % PANEL) * BLOCK_ROWS + row * PANEL + at % PANEL, load_elements(source + at, width - at));
  }
}

// Above this, a log-sum-exp is so rough that the weights it gives do not add up to 1. Masks of very low numbers do
// that.
#define ROUGH_LOG_SUM_EXP 1024

// Finds the factors that make the weights of each row add up to 1.
static void find_corrections(Rows block, Scratch *s) {
  int is_rough = 0;
  for (i64 row = 0; row < lanes_of(block); row++) {
    const Real x = s->log_sum_exp[row];
    s->corrections[row] = 1, is_rough |= x != MINUS_INFINITY && __builtin_fabs(x) > ROUGH_LOG_SUM_EXP;
  }
  if (!is_rough) return;
  Vector totals[BLOCK_ROWS / LANES] = {0};
  for (i64 first = first_step(block); first < block.seen.end; first += STEP) {
    load_step(&s->step, block, first);
    for (i64 row = 0; row < block.count; row += PANEL) {
      const i64 count = compute_scores(s->scores, s->queries + row * MAX_WIDTH, &s->step, panel_of(block, row));
      for (i64 lane = 0; lane < panel_of(block, row).count; lane += LANES)
        for (i64 key = 0; key < count; key++)
          totals[(row + lane) / LANES] +=
              weight_of(load(s->scores + key * PANEL + lane) - offset_of(load(s->log_sum_exp + row + lane)));
    }
  }
  for (i64 row = 0; row < block.count; row++)
    s->corrections[row] = reciprocal_or_zero(totals[row / LANES][row % LANES]);
}

static void load_block(const Job *job, Rows block, Scratch *s) {
  const Attention *p = &job->p;
  for (i64 row = 0; row < block.count; row += PANEL) {
    pack_rows(s->queries + row * MAX_WIDTH, &p->query, p->scale, panel_of(block, row), p->key_width);
    pack_rows(s->out_gradients + row * MAX_WIDTH, &job->out_gradient, 1, panel_of(block, row), p->value_width);
    __builtin_memset(s->query_sums + row * MAX_WIDTH, 0, ceil_div(p->key_width, LANES) * LANES * PANEL * sizeof(Real));
  }
  pack_columns(s->query_columns, &p->query, block, p->key_width);
  pack_columns(s->out_gradient_columns, &job->out_gradient, block, p->value_width);
  for (i64 row = 0; row < lanes_of(block); row++) {
    const i64 place = place_of(block, row), width = p->value_width;
    const Element *gradient = row_in(&job->out_gradient, block, row), *out = row_in(&p->out, block, row);
    Vector dot = {0};
    for (i64 at = 0; at < width; at += LANES)
      dot = multiply_add(load_elements(gradient + at, width - at), load_elements(out + at, width - at), dot);
    s->log_sum_exp[row] = job->log_sum_exp[place], s->deltas[row] = sum_lanes(dot);
  }
  find_corrections(block, s);
}

// The weights of the panel at `row`, and the gradients of its dot products. Gives how many keys it sees.
static i64 differentiate_panel(const Job *job, Rows block, i64 row, Scratch *s) {
  const Attention *p = &job->p;
  const Rows panel = panel_of(block, row);
  const Step *step = &s->step;
  const i64 count = compute_scores(s->scores, s->queries + row * MAX_WIDTH, step, panel);
  multiply_step(s->gradients, step->values, step->value_pitch, count, p->value_width,
                s->out_gradients + row * MAX_WIDTH, panel);
  for (i64 lane = 0; HAS_DROPOUT && lane < panel.count; lane++)
    draw_factors(s->factors + lane, PANEL, panel, lane, step->first, count);
  for (i64 lane = 0; lane < panel.count; lane += LANES) {
    const Vector offset = offset_of(load(s->log_sum_exp + row + lane)), delta = load(s->deltas + row + lane);
    const Vector scale = splat(p->scale), correction = load(s->corrections + row + lane);
    for (i64 key = 0; key < count; key += 4) {
      Vector x[4];
      EACH(i, 4) x[i] = load(s->scores + (key + i) * PANEL + lane) - offset;
      four_weights_of(x);
      EACH(i, 4) store(s->scores + (key + i) * PANEL + lane, x[i]);
    }
    for (i64 key = 0; key < step->count; key++) {
      const i64 own = key * PANEL + lane, in_block = key * BLOCK_ROWS + row + lane;
      Vector weight = {0}, gradient = {0};
      if (key < count) {
        const Vector factor = HAS_DROPOUT ? load(s->factors + own) : splat(1);
        weight = load(s->scores + own) * correction;
        gradient = weight * (load(s->gradients + own) * factor - delta);
        if (HAS_BIAS) store(s->scores + own, gradient);
        weight *= factor, gradient *= scale;
      }
      store(s->gradients + own, gradient), store(s->all_weights + in_block, weight),
          store(s->all_gradients + in_block, gradient);
    }
  }
  for (i64 lane = 0; HAS_BIAS && job->bias_gradient && lane < panel.count; lane++) {
    Real *target = job->bias_gradient + place_of(panel, lane) * p->keys + step->first;
    for (i64 key = 0; key < count; key++) target[key] = s->scores[key * PANEL + lane];
  }
  return count;
}

// Adds, to the step's rows of a gradient, a matrix of keys by rows times the block's panels of columns.
static void add_to_keys(Real *gradient, const Real *by_key, const Real *panels, i64 width, Rows block,
                        const Step *step) {
  Real *out = gradient + ((block.batch * block.p->key_heads + block.key_head) * block.p->keys + step->first) * width;
  for (i64 at = 0; at < width; at += PANEL)
    multiply_panel((Tile){by_key, panels + at * BLOCK_ROWS, out + at, BLOCK_ROWS, 1, width, step->count,
                          min(PANEL, width - at), block.count, 1});
}

// Does all that the job wants of some rows and some keys of one head of keys.
static void differentiate(const Job *job, i64 matrix, i64 first_row, i64 end_row, i64 first_key, i64 end_key,
                          Scratch *s) {
  const Attention *p = &job->p;
  const i64 first_place = matrix * p->keys + first_key, bytes = (end_key - first_key) * sizeof(Real);
  if (job->key_gradient) __builtin_memset(job->key_gradient + first_place * p->key_width, 0, bytes * p->key_width);
  if (job->value_gradient)
    __builtin_memset(job->value_gradient + first_place * p->value_width, 0, bytes * p->value_width);
  const i64 row_bytes = p->key_width * sizeof(Real), head_bytes = p->queries * row_bytes;
  const Heads query_gradient = {(char *)job->query_gradient, p->key_heads * p->group * head_bytes, head_bytes,
                                row_bytes};
  EACH(j, TILE_VECTORS) store(s->ones + j * LANES, splat(1));
  for (; first_row < end_row; first_row += BLOCK_ROWS) {
    const Rows block = block_of(p, matrix, first_row, BLOCK_ROWS, s->spans);
    const i64 begin = max(first_key, first_step(block)), end = min(end_key, block.seen.end);
    for (i64 row = 0; HAS_BIAS && job->bias_gradient && row < block.count; row++)
      __builtin_memset(job->bias_gradient + place_of(block, row) * p->keys + first_key, 0, bytes);
    if (begin >= end && !job->query_gradient) continue;
    load_block(job, block, s);
    for (i64 first = begin; first < end; first += STEP) {
      const Step *step = &s->step;
      load_step(&s->step, block, first);
      for (i64 row = 0; row < block.count; row += PANEL) {
        const i64 count = differentiate_panel(job, block, row, s);
        if (job->query_gradient)
          add_transposed_step(s->query_sums + row * MAX_WIDTH, step->keys, step->key_pitch, count, p->key_width,
                              s->gradients, panel_of(block, row));
      }
      if (job->key_gradient)
        add_to_keys(job->key_gradient, s->all_gradients, s->query_columns, p->key_width, block, step);
      if (job->value_gradient)
        add_to_keys(job->value_gradient, s->all_weights, s->out_gradient_columns, p->value_width, block, step);
    }
    for (i64 row = 0; job->query_gradient && row < block.count; row += PANEL)
      unpack_rows(&query_gradient, s->query_sums + row * MAX_WIDTH, s->ones, panel_of(block, row), p->key_width);
  }
}

// A job, cut into parts of so many rows and keys.
typedef struct {
  Job job;
  i64 rows, keys;
} Pass;

// There is a part even if there are no rows or no keys, to write zeros.
INLINE i64 parts_of(i64 extent, i64 part) { return extent == 0 ? 1 : ceil_div(extent, part); }

static void differentiate_parts(const void *context, i64 begin, i64 end, void *scratch) {
  const Pass *pass = context;
  const i64 rows = pass->job.p.group * pass->job.p.queries, keys = pass->job.p.keys;
  const i64 down = parts_of(rows, pass->rows), across = parts_of(keys, pass->keys);
  for (i64 task = begin; task < end; task++) {
    const i64 row = task / across % down * pass->rows, key = task % across * pass->keys;
    differentiate(&pass->job, task / across / down, row, min(row + pass->rows, rows), key, min(key + pass->keys, keys),
                  scratch);
  }
}

static void run_pass(const Call *call, Pass pass) {
  const Attention *p = &pass.job.p;
  const i64 parts = parts_of(p->group * p->queries, pass.rows) * parts_of(p->keys, pass.keys);
  distribute(call, differentiate_parts, &pass, p->batch * p->key_heads * parts, 1, 2 * attention_cycles(p));
}

// Takes an Attention, the gradient of its output, its log-sum-exp, and the four gradients.
void attention_backward(const Call *call) {
  const f64 *x = call->arguments + ATTENTION_ARGUMENTS;
  const Job job = {read_attention(call->arguments),
                   {POINTER(x[0]), x[1], x[2], x[3], x[4]},
                   POINTER(x[5]),
                   POINTER(x[6]),
                   POINTER(x[7]),
                   POINTER(x[8]),
                   POINTER(x[9])};
  const i64 rows = job.p.group * job.p.queries, matrices = job.p.batch * job.p.key_heads, threads = call->threads;
  // One pass takes 5 products, and two take 7.
  if (5 * ceil_div(matrices, threads) * threads <= 7 * matrices) return run_pass(call, (Pass){job, rows, job.p.keys});
  Pass by_rows = {job, BLOCK_ROWS, job.p.keys}, by_keys = {job, rows, STEPS_PER_TASK * STEP};
  by_rows.job.key_gradient = by_rows.job.value_gradient = by_keys.job.query_gradient = by_keys.job.bias_gradient = 0;
  if (job.query_gradient || job.bias_gradient) run_pass(call, by_rows);
  if (job.key_gradient || job.value_gradient) run_pass(call, by_keys);
}
