// Convolution with the channels last. Nothing is copied from the images: the microkernel gets a pointer to the channels
// of each pixel and tap, and the weight as packed panels. No sum depends on the number of threads.

#include "channels-last-weight.h"

enum {
  // The packed weight starts with a line that says whether any of it is not finite.
  HEADER = 64 / sizeof(Real),
  // What a block of pixels should read and write, to stay in the second cache beside a panel.
  CACHED_REALS = (1 << 18) / sizeof(Real),
  LEAST_PIXELS = 56,
  LEAST_COLUMNS = 64,
};

typedef struct {
  Sources sources;
  // One more term is written than is kept.
  Term terms[MAX_OFFSETS + 1];
  Rows tiles[MAX_PIXELS];
  Real zeros[MAX_CHANNELS];
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

INLINE i64 panels_in_group(const Job *job) { return ceil_div(job->width, PANEL); }

// A depthwise convolution has its groups side by side, as the columns of one.
INLINE i64 panel_count(const Job *job) { return (is_depthwise(job) ? 1 : job->groups) * panels_in_group(job); }

INLINE Real *panel_at(const Job *job, i64 panel) {
  return job->packed + HEADER + panel * job->taps * job->depth * PANEL;
}

// A panel has a line for each tap and channel, in that order. The weight has them the other way round.
static void pack_panels(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const i64 across = panels_in_group(job), taps = job->taps, lines = taps * job->depth;
  for (i64 task = begin; task < end; task++) {
    const Range columns = block_at(task % across, PANEL, job->width);
    const Real *weight = job->weight + task / across * job->width * lines;
    Real *panel = panel_at(job, task);
    if (is_transposed(job) && !is_depthwise(job))
      for (i64 channel = 0; channel < job->depth; channel++)
        for (i64 tap = 0; tap < taps; tap++) {
          const Real *source = weight + (channel * job->width + columns.first) * taps + tap;
          Real *line = panel + (tap * job->depth + channel) * PANEL;
          __builtin_prefetch(source + 4 * job->width * taps + tap * (PANEL - 1));
          for (i64 i = 0; i < PANEL; i++) line[i] = i < columns.count ? source[i * taps] : 0;
        }
    else
      for (i64 at = 0, tap = 0, channel = 0; at < lines; at += MAX_PIXELS) {
        const i64 count = min(MAX_PIXELS, lines - at);
        Real *turned = scratch;
        for (i64 i = 0; columns.count < PANEL && i < count; i++) clear_line(turned + i * PANEL, PANEL);
        transpose_columns(turned, weight + columns.first * lines + at, lines, columns.count, count);
        for (i64 i = 0; i < count; i++, tap = tap + 1 < taps ? tap + 1 : (channel++, 0))
          __builtin_memcpy(panel + (tap * job->depth + channel) * PANEL, turned + i * PANEL, PANEL * sizeof(Real));
      }
    Vector zeros[TILE_VECTORS] = {0};
    for (const Real *line = panel; line < panel + lines * PANEL; line += PANEL)
      EACH(j, TILE_VECTORS) zeros[j] += load_reals(line + j * LANES, LANES) * 0;
    EACH(j, TILE_VECTORS)
      if (sum_lanes(zeros[j]) != 0) __atomic_store_n((int *)job->packed, 1, __ATOMIC_RELAXED);
  }
}

INLINE int is_finite(const Job *job) { return !*(const int *)job->packed; }

// A block's tiles while they are made.
typedef struct {
  Scratch *scratch;
  Real *out;
  Rows *next;
  Term *next_term;
} Tiling;

// A tap that none of a tile's pixels has is left out, and for those that lack it there are zeros. A weight that is not
// finite tells the difference: padding is zeros that it multiplies, but a window that does not exist is nothing.
static void add_tiles(const Job *job, Tiling *t, const int *pixels, i64 count) {
  const Sources *s = &t->scratch->sources;
  const i64 most = is_transposed(job) && !is_finite(job) ? 1 : TILE_ROWS;
  const int keeps_all = !is_transposed(job) && !is_finite(job);
  for (i64 tile = 0; tile * most < count; tile++) {
    const Range own = even_part(tile, most, count);
    const i64 *offsets[TILE_ROWS];
    Rows *r = t->next++;
    r->count = own.count, r->terms = t->next_term;
    EACH(i, TILE_ROWS) {
      const i64 pixel = pixels[own.first + min(i, own.count - 1)];
      offsets[i] = s->offsets + pixel * job->taps, r->out[i] = t->out + pixel * job->groups * job->width;
    }
    for (i64 tap = 0; tap < job->taps; tap++) {
      i64 all = -1;
      t->next_term->line = tap * job->depth;
      EACH(i, TILE_ROWS) {
        all &= offsets[i][tap];
        t->next_term->rows[i] = offsets[i][tap] < 0 ? t->scratch->zeros : s->data + offsets[i][tap];
      }
      t->next_term += all >= 0 || keeps_all;
    }
    r->end = t->next_term;
  }
}

// Pixels that have the same taps share tiles, as far as they fill them. So the work on padding is saved, and that on
// the gaps which strides leave when transposed.
static void tile_pixels(const Job *job, Tiling *t, i64 count) {
  u64 kinds[MAX_PIXELS];
  int left[MAX_PIXELS], alike[MAX_PIXELS], odd[MAX_PIXELS], odd_count = 0;
  const i64 *offset = t->scratch->sources.offsets;
  for (i64 i = 0; i < count; i++) {
    kinds[i] = 0, left[i] = i;
    for (i64 tap = 0; tap < job->taps; tap++) kinds[i] = kinds[i] * 3 + (*offset++ < 0);
  }
  while (count > 0) {
    const u64 kind = kinds[left[0]];
    i64 found = 0;
    for (i64 i = 0; i < count; i++) *(kinds[left[i]] == kind ? &alike[found++] : &left[i - found]) = left[i];
    count -= found;
    while (ceil_div(found, TILE_ROWS) * (TILE_ROWS - 1) > found) odd[odd_count++] = alike[--found];
    add_tiles(job, t, alike, found);
  }
  add_tiles(job, t, odd, odd_count);
}

INLINE Real *result_of(const Job *job) { return (is_transposed(job) ? job->images : job->features).data; }

// The channel that a panel starts at, counting those of all groups.
INLINE i64 column_of(const Job *job, i64 panel) {
  return panel / panels_in_group(job) * job->width + panel % panels_in_group(job) * PANEL;
}

// A task makes the channels of some panels, for some pixels.
static void make_pixels(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  const i64 all = panel_count(job), across = ceil_div(all, job->columns), length = job->groups * job->width;
  clear_line(s->zeros, job->groups * job->depth);
  Tiling t;
  for (i64 task = begin; task < end; task++) {
    const Range pixels = even_part(task / across, job->rows, job->pixels);
    const Range panels = block_at(task % across, job->columns, all);
    if (task == begin || panels.first == 0) {
      t = (Tiling){s, result_of(job) + pixels.first * length, s->tiles, s->terms};
      locate(job, &s->sources, 0, pixels);
      tile_pixels(job, &t, pixels.count);
    }
    Panel p = {.bias = job->bias, .depth = job->depth};
    p.ahead_step = ceil_div(job->taps * PANEL * sizeof(Real), max(t.next_term - s->terms, 1));
    for (i64 i = panels.first; i < panels.first + panels.count; i++) {
      p.column = column_of(job, i), p.columns = column_of(job, i + 1) - p.column;
      p.shift = i / panels_in_group(job) * job->depth;
      p.lines = panel_at(job, i), p.ahead = (const char *)panel_at(job, (i + 1) % all);
      for (const Rows *r = s->tiles; r < t.next; r++) multiply_panel(r, &p);
    }
    const i64 first = column_of(job, panels.first), count = column_of(job, panels.first + panels.count) - first;
    finish_block(&job->epilogue, pixels.first * length + first, pixels.count, count, length);
  }
}

static void make_depthwise_pixels(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  const i64 width = job->width, taps = job->taps;
  clear_line(s->zeros, width);
  for (i64 task = begin; task < end; task++) {
    const Range pixels = even_part(task, job->rows, job->pixels);
    locate(job, &s->sources, 0, pixels);
    for (i64 i = 0; i < pixels.count; i++) {
      Real *out = result_of(job) + (pixels.first + i) * width;
      const i64 *offsets = s->sources.offsets + i * taps;
      const Real *weight = panel_at(job, 0);
      for (i64 at = 0; at < width; at += PANEL) {
        Vector sums[TILE_VECTORS];
        EACH(j, TILE_VECTORS)
          sums[j] = job->bias ? load_reals(job->bias + at + j * LANES, width - at - j * LANES) : splat(0);
        for (i64 tap = 0; tap < taps; tap++, weight += PANEL) {
          if (offsets[tap] < 0 && is_transposed(job)) continue;
          const Real *x = (offsets[tap] < 0 ? s->zeros : s->sources.data + offsets[tap]) + at;
          EACH(j, TILE_VECTORS)
            sums[j] = multiply_add(load_reals(x + j * LANES, width - at - j * LANES),
                                   load_reals(weight + j * LANES, LANES), sums[j]);
        }
        EACH(j, TILE_VECTORS) store_reals(out + at + j * LANES, sums[j], width - at - j * LANES);
      }
    }
    finish(&job->epilogue, pixels.first * width, (pixels.first + pixels.count) * width);
  }
}

static void run_pixels(const Call *call, Job *job, f64 cycles) {
  const i64 touched = is_depthwise(job) ? 2 * job->width : job->groups * (job->depth + job->width);
  job->rows = min(max(CACHED_REALS / touched, LEAST_PIXELS), most_pixels(job));
  const i64 down = ceil_div(job->pixels, job->rows);
  if (is_depthwise(job)) return distribute(call, make_depthwise_pixels, job, down, 1, 4 * cycles);
  // With few blocks of pixels, the threads share each.
  const i64 panels = panel_count(job), wanted = call->threads > 1 ? ceil_div(16 * call->threads, down) : 1;
  const i64 least = ceil_div(LEAST_COLUMNS / (down < 4 ? 2 : 1), min(job->width, PANEL));
  job->columns = even_split(panels, max(ceil_div(panels, wanted), least), 1);
  distribute(call, make_pixels, job, down * ceil_div(panels, job->columns), 1, cycles);
}

// Takes what `read_job` reads, `is_gathered`, whether to pack the weight and not to make the result, and an epilogue.
// Neither the result nor the weight is empty.
void convolve_channels_last(const Call *call) {
  const f64 *x = call->arguments + JOB_ARGUMENTS;
  const int packs = x[1];
  Job job = read_job(call->arguments);
  job.is_gathered = x[0], job.epilogue = read_fragment(x + 2);
  job.pixels = job.batch * extent_of(&job, 0) * extent_of(&job, 1) * extent_of(&job, 2);
  job.width = is_depthwise(&job) ? job.groups : is_transposed(&job) ? job.channels : job.outputs;
  job.taps = job.is_gathered ? 1 : job.images.taps;
  job.depth = is_transposed(&job) ? job.outputs : job.lines / job.taps;
  const i64 length = job.groups * job.outputs;
  const f64 cycles = (f64)weight_size(&job) * job.places / LANES;
  if (packs) {
    *(int *)job.packed = 0;
    distribute(call, pack_panels, &job, panel_count(&job), 1, weight_size(&job));
  } else if (job.role == WEIGHT) run_weight(call, &job, cycles);
  else if (job.role == BIAS) distribute(call, make_bias, &job, length, PANEL, (f64)length * job.pixels / LANES);
  else run_pixels(call, &job, cycles);
}
