// Flash attention: an online softmax, which rescales a row's sums whenever its maximum grows. No result depends on how
// the rows are divided among tasks.

#include "attention.h"

// With fewer rows than FEWEST_FOR_PANELS, as in decoding, most lanes of a panel would be idle.
enum { BLOCK_ROWS = 256, FEWEST_FOR_PANELS = LANES / 2 + 1, KEYS_AT_ONCE = 4, VECTORS_AT_ONCE = 4 };

typedef struct {
  Attention p;
  Real *log_sum_exp;
  i64 block_rows;
} Job;

typedef struct {
  Step step;
  Real queries[BLOCK_ROWS * MAX_WIDTH], sums[BLOCK_ROWS * MAX_WIDTH], scores[STEP * PANEL], factors[STEP * PANEL];
  Real maxima[BLOCK_ROWS], totals[BLOCK_ROWS];
  Span spans[BLOCK_ROWS];
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

// Stores a row's log-sum-exp, and gives the factor that turns its sums into means.
INLINE Real finish_row(const Job *job, i64 place, Real maximum, Real total) {
  job->log_sum_exp[place] = maximum + (sizeof(Real) == 4 ? __builtin_logf(total) : __builtin_log(total));
  return reciprocal_or_zero(total);
}

// Turns the scores in one vector of lanes into weights.
INLINE void update_softmax(Real *scores, i64 count, Real *maxima, Real *totals, Real *sums, i64 width) {
  Vector x[4], total = {0};
  EACH(i, 4) x[i] = load(maxima);
  for (i64 key = 0; key < count; key += 4)
    EACH(i, 4) x[i] = greater(load(scores + (key + i) * PANEL), x[i]);
  const Vector maximum = greater(greater(x[0], x[1]), greater(x[2], x[3]));
  const Vector offset = offset_of(maximum), shrinkage = weight_of(load(maxima) - offset);
  for (i64 key = 0; key < count; key += 4) {
    EACH(i, 4) x[i] = load(scores + (key + i) * PANEL) - offset;
    four_weights_of(x);
    EACH(i, 4) store(scores + (key + i) * PANEL, x[i]);
    total += (x[0] + x[1]) + (x[2] + x[3]);
  }
  store(maxima, maximum), store(totals, multiply_add(load(totals), shrinkage, total));
  for (i64 at = 0; at < width; at++) store(sums + at * PANEL, load(sums + at * PANEL) * shrinkage);
}

INLINE void multiply_by(Real *weights, const Real *factors, i64 count) {
  for (i64 at = 0; at < count; at += LANES) store(weights + at, load(weights + at) * load(factors + at));
}

static void attend_in_panels(const Job *job, Rows block, Scratch *s) {
  const Attention *p = &job->p;
  const i64 width = p->value_width;
  for (i64 row = 0; row < block.count; row += PANEL) {
    pack_rows(s->queries + row * MAX_WIDTH, &p->query, p->scale, panel_of(block, row), p->key_width);
    __builtin_memset(s->sums + row * MAX_WIDTH, 0, ceil_div(width, LANES) * LANES * PANEL * sizeof(Real));
  }
  for (i64 first = first_step(block); first < block.seen.end; first += STEP) {
    load_step(&s->step, block, first);
    for (i64 row = 0; row < block.count; row += PANEL) {
      const Rows panel = panel_of(block, row);
      const i64 count = compute_scores(s->scores, s->queries + row * MAX_WIDTH, &s->step, panel);
      if (count == 0) continue;
      Real *sums = s->sums + row * MAX_WIDTH;
      for (i64 lane = 0; lane < panel.count; lane += LANES)
        update_softmax(s->scores + lane, count, s->maxima + row + lane, s->totals + row + lane, sums + lane, width);
      if (HAS_DROPOUT) {
        for (i64 lane = 0; lane < panel.count; lane++)
          draw_factors(s->factors + lane, PANEL, panel, lane, first, count);
        multiply_by(s->scores, s->factors, count * PANEL);
      }
      add_transposed_step(sums, s->step.values, s->step.value_pitch, count, width, s->scores, panel);
    }
  }
  for (i64 row = 0; row < block.count; row++)
    s->totals[row] = finish_row(job, place_of(block, row), s->maxima[row], s->totals[row]);
  for (i64 row = 0; row < block.count; row += PANEL)
    unpack_rows(&p->out, s->sums + row * MAX_WIDTH, s->totals + row, panel_of(block, row), width);
}

INLINE void add_dots(Vector *dots, const Element *query, const Element **keys, i64 at, i64 count) {
  const Vector x = load_elements(query + at, count);
  EACH(i, KEYS_AT_ONCE) dots[i] = multiply_add(x, load_elements(keys[i] + at, count), dots[i]);
}

// The scores of one row, padded to whole vectors. Keys past the end repeat the last.
INLINE void score_row(Real *scores, Rows block, i64 row, i64 first, i64 count) {
  const Attention *p = block.p;
  const Element *query = row_in(&p->query, block, row);
  const i64 width = p->key_width;
  for (i64 key = 0; key < count; key += KEYS_AT_ONCE) {
    const Element *keys[KEYS_AT_ONCE];
    Vector dots[KEYS_AT_ONCE] = {0};
    EACH(i, KEYS_AT_ONCE) keys[i] = key_in(&p->key, block, first + min(key + i, count - 1));
    i64 at = 0;
    for (; at + LANES <= width; at += LANES) add_dots(dots, query, keys, at, LANES);
    if (at < width) add_dots(dots, query, keys, at, width - at);
    EACH(i, KEYS_AT_ONCE) scores[key + i] = sum_lanes(dots[i]) * p->scale;
  }
  if (HAS_BIAS || (HAS_SPANS && block.spans[row].has_holes)) {
    const char *mask = row_in(&p->mask, block, row);
    for (i64 key = 0; key < count; key += LANES)
      mask_scores(scores + key, load_mask(p, mask, first + key, count - key));
  }
  if (HAS_SPANS) hide_outside(block.spans[row], scores, 1, first, count);
  store(scores + count, splat(MINUS_INFINITY));
}

// sums = sums * shrinkage + the values under their weights, in the first `left` columns of some vectors.
INLINE void add_values(Real *sums, Vector shrinkage, const Real *weights, i64 count, const Element *values, i64 stride,
                       i64 left) {
  Vector own[VECTORS_AT_ONCE] = {0};
  for (i64 key = 0; key < count; key++, values += stride)
    EACH(j, VECTORS_AT_ONCE)
      own[j] = multiply_add(splat(weights[key]), load_elements(values + j * LANES, max(left - j * LANES, 0)), own[j]);
  EACH(j, VECTORS_AT_ONCE) store(sums + j * LANES, multiply_add(load(sums + j * LANES), shrinkage, own[j]));
}

// Here the lanes hold neighbouring columns, and keys and values are read in place.
static void attend_by_rows(const Job *job, Rows block, Scratch *s) {
  enum { COLUMNS = VECTORS_AT_ONCE * LANES };
  const Attention *p = &job->p;
  const i64 width = p->value_width, stride = p->value.row_stride / sizeof(Element);
  __builtin_memset(s->sums, 0, block.count * MAX_WIDTH * sizeof(Real));
  for (i64 first = first_step(block); first < block.seen.end; first += STEP)
    for (i64 row = 0; row < block.count; row++) {
      const i64 count = keys_in_step(block.spans[row], first);
      if (count == 0) continue;
      score_row(s->scores, block, row, first, count);
      Vector maxima = splat(s->maxima[row]), total = {0};
      for (i64 key = 0; key < count; key += LANES) maxima = greater(load(s->scores + key), maxima);
      Real maximum = maxima[0];
      EACH(lane, LANES) maximum = maxima[lane] > maximum ? maxima[lane] : maximum;
      const Vector offset = offset_of(splat(maximum)), shrinkage = weight_of(s->maxima[row] - offset);
      for (i64 key = 0; key < count; key += LANES) {
        const Vector weight = weight_of(load(s->scores + key) - offset);
        store(s->scores + key, weight), total += weight;
      }
      s->maxima[row] = maximum, s->totals[row] = s->totals[row] * shrinkage[0] + sum_lanes(total);
      if (HAS_DROPOUT) draw_factors(s->factors, 1, block, row, first, count), multiply_by(s->scores, s->factors, count);
      const Element *values = key_in(&p->value, block, first);
      for (i64 at = 0; at < width; at += COLUMNS) {
        Real *sums = s->sums + row * MAX_WIDTH + at;
        if (at + COLUMNS <= width) add_values(sums, shrinkage, s->scores, count, values + at, stride, COLUMNS);
        else add_values(sums, shrinkage, s->scores, count, values + at, stride, width - at);
      }
    }
  for (i64 row = 0; row < block.count; row++) {
    Result *out = (Result *)row_in(&p->out, block, row);
    const Real factor = finish_row(job, place_of(block, row), s->maxima[row], s->totals[row]);
    for (i64 at = 0; at < width; at += LANES)
      store_results(out + at, load(s->sums + row * MAX_WIDTH + at) * factor, width - at);
  }
}

// The last queries come first, since they take longest under a causal mask.
static void attend_blocks(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  const i64 rows = job->p.group * job->p.queries, blocks = ceil_div(rows, job->block_rows);
  for (i64 task = begin; task < end; task++) {
    const Rows block =
        block_of(&job->p, task / blocks, (blocks - 1 - task % blocks) * job->block_rows, job->block_rows, s->spans);
    for (i64 row = 0; row < block.count; row += LANES)
      store(s->maxima + row, splat(MINUS_INFINITY)), store(s->totals + row, splat(0));
    (rows < FEWEST_FOR_PANELS ? attend_by_rows : attend_in_panels)(job, block, s);
  }
}

// Takes an Attention, then where the log-sum-exp goes.
void attention(const Call *call) {
  Job job = {read_attention(call->arguments), POINTER(call->arguments[ATTENTION_ARGUMENTS]), BLOCK_ROWS};
  const i64 rows = job.p.group * job.p.queries, matrices = job.p.batch * job.p.key_heads;
  const i64 least = rows < FEWEST_FOR_PANELS ? 1 : PANEL;
  while (job.block_rows > least && matrices * ceil_div(rows, job.block_rows) < 4 * (call->threads - 1))
    job.block_rows /= 2;
  distribute(call, attend_blocks, &job, matrices * ceil_div(rows, job.block_rows), 1, attention_cycles(&job.p));
}
