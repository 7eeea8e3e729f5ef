// What attention and its gradient share. A task keeps a block of queries, and streams the keys past them a step at a
// time. The queries lie across the lanes, in panels: so GEMM's microkernel does the products, keys and values need no
// transposing, and the softmax of a row stays in its lane.

#ifndef FULMEN_ATTENTION_H
#define FULMEN_ATTENTION_H

#include "microkernel.h"

#include "../../c-family/native/dropout.h"

// The backend defines these. Those below stand in where a file is compiled alone.
#ifndef HAS_SPANS
#define HAS_SPANS 1
#define HAS_BIAS 0
#define HAS_DROPOUT 1
#endif

enum { MAX_WIDTH = 256, STEP = 16 * TILE_ROWS };
_Static_assert(STEP % LANES == 0 && STEP % 4 == 0, "a step must hold whole vectors of keys");

#define MINUS_INFINITY ((Real) - __builtin_inf())

// A tensor of shape [batch, heads, rows, columns], with its strides in bytes.
typedef struct {
  const char *data;
  i64 batch_stride, head_stride, row_stride, column_stride;
} Heads;

// Each head of key and value serves a group of neighbouring heads of query.
typedef struct {
  Heads query, key, value, mask, spans, seeds, out;
  i64 batch, key_heads, group, queries, keys, key_width, value_width, is_causal, dropout;
  Real gain, scale;
} Attention;
enum { ATTENTION_INTEGERS = 44, ATTENTION_ARGUMENTS = ATTENTION_INTEGERS + 2 };

static Attention read_attention(const f64 *x) {
  union {
    i64 integers[ATTENTION_INTEGERS];
    Attention p;
  } fields;
  for (int i = 0; i < ATTENTION_INTEGERS; i++) fields.integers[i] = *x++;
  fields.p.gain = x[0], fields.p.scale = x[1];
  return fields.p;
}

// The cycles that the two products of the forward pass take.
INLINE f64 attention_cycles(const Attention *p) {
  return (f64)p->batch * p->key_heads * (p->group * p->queries + 4) * (p->keys + 4) *
         (p->key_width + p->value_width + 16) / LANES;
}

// The keys from the first that a query sees to its last. Only if it has holes must the mask be read.
typedef struct {
  i64 first, end, has_holes;
} Span;

// Some rows of the queries of one head of keys. They run through the group's heads first.
typedef struct {
  const Attention *p;
  i64 batch, key_head, first, count;
  // Each row's span, and the least that holds them all.
  const Span *spans;
  Span seen;
} Rows;

// Rows past the end repeat the last.
INLINE i64 query_of(Rows r, i64 row) { return (r.first + min(row, r.count - 1)) / r.p->group; }
INLINE i64 head_of(Rows r, i64 row) { return r.key_head * r.p->group + (r.first + min(row, r.count - 1)) % r.p->group; }

// The row's place in a contiguous [batch, heads, queries].
INLINE i64 place_of(Rows r, i64 row) {
  return (r.batch * r.p->key_heads * r.p->group + head_of(r, row)) * r.p->queries + query_of(r, row);
}

static const void *row_in(const Heads *x, Rows r, i64 row) {
  return x->data + r.batch * x->batch_stride + head_of(r, row) * x->head_stride + query_of(r, row) * x->row_stride;
}

// The rows from `first` on, as many as a panel or a block has.
static Rows part_of(Rows all, i64 first, i64 most) {
  Rows r = {all.p,        all.batch, all.key_head, all.first + first, min(most, all.count - first), all.spans + first,
            {all.p->keys}};
  for (const Span *span = r.spans; span < r.spans + r.count; span++)
    r.seen = (Span){min(r.seen.first, span->first), max(r.seen.end, span->end), r.seen.has_holes | span->has_holes};
  return r;
}

INLINE Rows panel_of(Rows block, i64 first) { return part_of(block, first, PANEL); }

// It keeps its rows' spans in `spans`.
static Rows block_of(const Attention *p, i64 matrix, i64 first, i64 most, Span *spans) {
  const Rows r = {p,    matrix / p->key_heads, matrix % p->key_heads, first, min(most, p->group * p->queries - first),
                  spans};
  for (i64 row = 0; row < r.count; row++) {
    const i64 packed = HAS_SPANS ? *(const i64 *)row_in(&p->spans, r, row) : 0,
              end = HAS_SPANS ? max(packed >> 32, -(packed >> 32)) : p->keys;
    spans[row] = (Span){(u32)packed, p->is_causal ? min(end, query_of(r, row) + 1) : end, packed < 0};
  }
  return part_of(r, 0, most);
}

// Steps start at the same keys in every block.
INLINE i64 first_step(Rows block) { return block.seen.first / STEP * STEP; }

// How many keys of a step come before the end of a span, or 0 if none is in it.
INLINE i64 keys_in_step(Span span, i64 first) {
  return first + STEP <= span.first ? 0 : max(0, min(STEP, span.end - first));
}

INLINE const Element *key_in(const Heads *x, Rows r, i64 key) {
  return (const Element *)(x->data + r.batch * x->batch_stride + r.key_head * x->head_stride + key * x->row_stride);
}

typedef __typeof__((Vector){0} < (Vector){0}) Truths;

INLINE Vector load(const Real *p) { return load_reals(p, LANES); }
INLINE void store(Real *p, Vector x) { store_reals(p, x, LANES); }
INLINE Vector choose(Truths t, Vector a, Vector b) { return (Vector)((t & (Truths)a) | (~t & (Truths)b)); }
INLINE Vector greater(Vector a, Vector b) { return choose(a > b, a, b); }

// What to subtract from the scores of a row with this maximum. One that is masked out whole then gets weights of 0.
INLINE Vector offset_of(Vector maximum) { return choose(maximum == MINUS_INFINITY, splat(0), maximum); }
INLINE Real reciprocal_or_zero(Real total) { return total == 0 ? 0 : 1 / total; }

// The elements of a row of the mask for some keys, as Reals. Only the first `count` lanes are read.
static Vector load_mask(const Attention *p, const char *row, i64 first_key, i64 count) {
  const i64 stride = p->mask.column_stride;
  const char *start = row + first_key * stride;
  if (HAS_BIAS && stride == sizeof(Real)) return load_reals((const Real *)start, count);
  if (HAS_SPANS && stride == 1 && count >= LANES) {
    Truths bytes;
    EACH(i, LANES) bytes[i] = (u8)start[i];
    return __builtin_convertvector(bytes, Vector);
  }
  Vector lanes = {0};
  for (int i = 0; i < min(count, LANES); i++, start += stride) lanes[i] = HAS_SPANS ? *start : *(const Real *)start;
  return lanes;
}

INLINE void mask_scores(Real *scores, Vector mask) {
  store(scores, HAS_SPANS ? choose(mask == 0, splat(MINUS_INFINITY), load(scores)) : load(scores) + mask);
}

// Hides the keys of a step that are outside a span.
INLINE void hide_outside(Span span, Real *scores, i64 stride, i64 first, i64 count) {
  for (i64 key = 0; key < min(span.first - first, count); key++) scores[key * stride] = MINUS_INFINITY;
  for (i64 key = max(span.end - first, 0); key < count; key++) scores[key * stride] = MINUS_INFINITY;
}

// What dropout multiplies the weights of a row by, for some keys. It may fill a few more places.
static void draw_factors(Real *factors, i64 stride, Rows r, i64 row, i64 first, i64 count) {
#if HAS_DROPOUT
  enum { DRAWS = sizeof(Counters) / sizeof(i64) };
  const Attention *p = r.p;
  const i64 seed =
      *(const i64 *)(p->seeds.data + r.batch * p->seeds.batch_stride + head_of(r, row) * p->seeds.head_stride);
  const i64 start = query_of(r, row) * p->keys + first;
  const Real choices[] = {0, p->gain};
  Counters elements, zeros = {0};
  EACH(i, DRAWS) elements[i] = start + KEYS_PER_DRAW * i;
  for (i64 key = 0; key < count;) {
    const Uniforms draws = philox(zeros + seed, zeros, elements + key);
    for (int i = 0; i < DRAWS && key < count; i++, key += KEYS_PER_DRAW) {
      const u32 kept = keys_kept(draws[i], p->dropout);
      EACH(j, KEYS_PER_DRAW) factors[(key + j) * stride] = choices[kept >> j & 1];
    }
  }
#endif
}

// The keys and values of a step, as Reals. Each row is padded to whole vectors.
typedef struct {
  i64 first, count, key_pitch, value_pitch;
  Real keys[STEP * MAX_WIDTH] __attribute__((aligned(64))), values[STEP * MAX_WIDTH];
} Step;

static void load_step(Step *step, Rows block, i64 first) {
  const Attention *p = block.p;
  step->first = first, step->count = keys_in_step(block.seen, first);
  step->key_pitch = ceil_div(p->key_width, LANES) * LANES, step->value_pitch = ceil_div(p->value_width, LANES) * LANES;
  copy_lines(step->keys, step->key_pitch, key_in(&p->key, block, first), p->key.row_stride / sizeof(Element),
             step->count, p->key_width);
  copy_lines(step->values, step->value_pitch, key_in(&p->value, block, first), p->value.row_stride / sizeof(Element),
             step->count, p->value_width);
}

// Fills a panel with the transpose of its rows in x, times a factor.
static void pack_rows(Real *target, const Heads *x, Real factor, Rows panel, i64 width) {
  for (i64 lane = 0; lane < panel.count; lane += LANES) {
    const Element *rows[LANES];
    for (int i = 0; i < LANES; i++) rows[i] = row_in(x, panel, lane + i);
    for (i64 at = 0; at < width; at += LANES) {
      Vector square[LANES];
      EACH(i, LANES) square[i] = load_elements(rows[i] + at, width - at) * factor;
      transpose(square);
      EACH(i, LANES) store(target + (at + i) * PANEL + lane, square[i]);
    }
  }
}

// The reverse, with a factor for each row.
static void unpack_rows(const Heads *x, const Real *source, const Real *factors, Rows panel, i64 width) {
  for (i64 lane = 0; lane < panel.count; lane += LANES) {
    Result *rows[LANES];
    for (int i = 0; i < LANES; i++) rows[i] = (Result *)row_in(x, panel, lane + i);
    for (i64 at = 0; at < width; at += LANES) {
      Vector square[LANES];
      EACH(i, LANES) square[i] = load(source + (at + i) * PANEL + lane) * load(factors + lane);
      transpose(square);
      for (int i = 0; i < min(LANES, panel.count - lane); i++) store_results(rows[i] + at, square[i], width - at);
    }
  }
}

// The same as multiply_tile, for any number of rows.
static void multiply_panel(Tile tile) {
  for (i64 left = tile.rows; left > 0; left -= TILE_ROWS) {
    tile.rows = min(TILE_ROWS, left);
    multiply_tile(&tile);
    tile.a += TILE_ROWS * tile.a_row_stride, tile.out += TILE_ROWS * tile.out_stride;
  }
}

INLINE i64 lanes_of(Rows panel) { return ceil_div(panel.count, LANES) * LANES; }

// out, a panel of `count` rows, = as many rows of a step times a panel.
INLINE void multiply_step(Real *out, const Real *rows, i64 pitch, i64 count, i64 width, const Real *by, Rows panel) {
  multiply_panel((Tile){rows, by, out, pitch, 1, PANEL, count, lanes_of(panel), width, 0});
}

// out, a panel of `width` rows, += the transpose of `count` rows of a step times a panel.
INLINE void add_transposed_step(Real *out, const Real *rows, i64 pitch, i64 count, i64 width, const Real *by,
                                Rows panel) {
  multiply_panel((Tile){rows, by, out, 1, pitch, PANEL, width, lanes_of(panel), count, 1});
}

static void mask_panel(Real *scores, Rows panel, i64 first, i64 count) {
  const Attention *p = panel.p;
  for (i64 lane = 0; lane < panel.count; lane += LANES) {
    const char *rows[LANES];
    for (int i = 0; i < LANES; i++) rows[i] = row_in(&p->mask, panel, lane + i);
    for (i64 key = 0; key < count; key += LANES) {
      Vector square[LANES];
      for (int i = 0; i < LANES; i++)
        square[i] = i > 0 && rows[i] == rows[i - 1] ? square[i - 1] : load_mask(p, rows[i], first + key, count - key);
      transpose(square);
      EACH(i, LANES) mask_scores(scores + (key + i) * PANEL + lane, square[i]);
    }
  }
}

// Fills a panel with the masked scores of scaled queries, one row for each key of the step that it sees. Gives their
// number. Hidden keys follow, up to a multiple of four.
static i64 compute_scores(Real *scores, const Real *queries, const Step *step, Rows panel) {
  const Attention *p = panel.p;
  const i64 count = keys_in_step(panel.seen, step->first);
  if (count == 0) return 0;
  multiply_step(scores, step->keys, step->key_pitch, count, p->key_width, queries, panel);
  if (HAS_BIAS || (HAS_SPANS && panel.seen.has_holes)) mask_panel(scores, panel, step->first, count);
  for (i64 lane = 0; lane < panel.count; lane++)
    hide_outside(panel.spans[lane], scores + lane, PANEL, step->first, count);
  for (i64 at = count * PANEL; at % (4 * PANEL); at += LANES) store(scores + at, splat(MINUS_INFINITY));
  return count;
}

#endif
