// The gradients of the weight and the bias, with the channels last. Both are sums over all pixels.

#ifndef FULMEN_CHANNELS_LAST_WEIGHT_H
#define FULMEN_CHANNELS_LAST_WEIGHT_H

#include "indirect.h"

enum { MAX_OUTPUTS = 128, PIXEL_PITCH = MAX_PIXELS + 64 / sizeof(Real) };

typedef struct {
  Sources sources;
  Real sums[BLOCK_REALS], features[MAX_OUTPUTS * PIXEL_PITCH], panel[MAX_PIXELS * PANEL];
} WeightScratch;
_Static_assert(sizeof(WeightScratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

// The blocks of pixels that a part sums.
INLINE Range blocks_of_part(const Job *job, i64 part) {
  const i64 blocks = ceil_div(job->pixels, most_pixels(job)), first = blocks * part / job->parts;
  return (Range){first, blocks * (part + 1) / job->parts - first};
}

// Makes a panel of some channels of one tap, with a line for each pixel.
static void pack_tap(const Job *job, WeightScratch *s, i64 pixels, i64 tap, Range channels) {
  const i64 *offset = s->sources.offsets + tap, taps = job->taps;
  const Real *data = s->sources.data + channels.first;
  for (Real *line = s->panel; line < s->panel + pixels * PANEL; line += PANEL, offset += taps) {
    const i64 at = *offset;
    if (at >= 0 && channels.count >= PANEL) {
      __builtin_prefetch(data + at + PANEL, 0, 2);
      EACH(j, TILE_VECTORS) store_reals(line + j * LANES, load_reals(data + at + j * LANES, LANES), LANES);
    } else
      EACH(j, TILE_VECTORS)
        store_reals(line + j * LANES, at < 0 ? splat(0) : load_reals(data + at + j * LANES, channels.count - j * LANES),
                    LANES);
  }
}

// Adds the share of some pixels to `sums`, in which each output has the channels of one tap together.
static void add_pixels(const Job *job, WeightScratch *s, i64 group, Range outputs, Range channels, Range pixels) {
  const i64 length = job->groups * job->outputs, tiles = ceil_div(outputs.count, TILE_ROWS);
  locate(job, &s->sources, group, pixels);
  const Real *features = job->features.data + pixels.first * length + group * job->outputs + outputs.first;
  transpose_span(s->features, PIXEL_PITCH, features, length, pixels.count, outputs.count);
  Term terms[MAX_OUTPUTS / TILE_ROWS + 1];
  Rows rows[MAX_OUTPUTS / TILE_ROWS + 1];
  for (i64 tile = 0; tile < tiles; tile++) {
    const Range own = even_part(tile, TILE_ROWS, outputs.count);
    terms[tile].line = 0, rows[tile] = (Rows){own.count, terms + tile, terms + tile + 1};
    for (int i = 0; i < TILE_ROWS; i++) {
      const i64 output = own.first + min(i, own.count - 1);
      terms[tile].rows[i] = s->features + output * PIXEL_PITCH;
      rows[tile].out[i] = s->sums + output * job->taps * job->columns;
    }
  }
  for (i64 at = 0; at < channels.count; at += PANEL)
    for (i64 tap = 0; tap < job->taps; tap++) {
      Panel p = {s->panel, 0, pixels.count, tap * job->columns + at, channels.count - at, 1, (const char *)s->panel};
      pack_tap(job, s, pixels.count, tap, (Range){channels.first + at, p.columns});
      for (i64 tile = 0; tile < tiles; tile++) multiply_panel(rows + tile, &p);
    }
}

// A task sums a block of the weight over one part of the pixels.
static void make_weight(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  WeightScratch *s = scratch;
  const i64 down = ceil_div(job->outputs, job->rows), across = ceil_div(job->depth, job->columns), taps = job->taps;
  for (i64 task = begin; task < end; task++) {
    const i64 group = task / across / down % job->groups, part = task / across / down / job->groups;
    const Range outputs = block_at(task / across % down, job->rows, job->outputs);
    const Range channels = block_at(task % across, job->columns, job->depth), blocks = blocks_of_part(job, part);
    clear_line(s->sums, outputs.count * taps * job->columns);
    for (i64 i = blocks.first; i < blocks.first + blocks.count; i++)
      add_pixels(job, s, group, outputs, channels, even_part(i, most_pixels(job), job->pixels));
    for (i64 i = 0; i < outputs.count; i++) {
      const i64 output = group * job->outputs + outputs.first + i;
      Real *weight = sums_of_part(job, part) + (output * job->depth + channels.first) * taps;
      for (i64 tap = 0; tap < taps; tap++)
        scatter_span(weight + tap, s->sums + (i * taps + tap) * job->columns, taps, channels.count, 0);
    }
  }
}

static void make_depthwise_weight(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  WeightScratch *s = scratch;
  const i64 across = ceil_div(job->groups, job->columns), taps = job->taps;
  for (i64 task = begin; task < end; task++) {
    const Range channels = block_at(task % across, job->columns, job->groups);
    const Range blocks = blocks_of_part(job, task / across);
    clear_line(s->sums, taps * job->columns);
    for (i64 block = blocks.first; block < blocks.first + blocks.count; block++) {
      const Range pixels = even_part(block, most_pixels(job), job->pixels);
      locate(job, &s->sources, channels.first, pixels);
      for (i64 at = 0; at < channels.count; at += PANEL)
        for (i64 tap = 0; tap < taps; tap++) {
          const Real *features = job->features.data + pixels.first * job->groups + channels.first + at;
          Real *totals = s->sums + tap * job->columns + at;
          Vector sums[TILE_VECTORS] = {0};
          pack_tap(job, s, pixels.count, tap, (Range){at, channels.count - at});
          for (i64 i = 0; i < pixels.count; i++, features += job->groups)
            EACH(j, TILE_VECTORS)
              sums[j] += load_reals(features + j * LANES, channels.count - at - j * LANES) *
                         load_reals(s->panel + i * PANEL + j * LANES, LANES);
          EACH(j, TILE_VECTORS) store_reals(totals + j * LANES, load_reals(totals + j * LANES, LANES) + sums[j], LANES);
        }
    }
    Real *weight = sums_of_part(job, task / across) + channels.first * taps;
    for (i64 tap = 0; tap < taps; tap++)
      scatter_span(weight + tap, s->sums + tap * job->columns, taps, channels.count, 0);
  }
}

static void run_weight(const Call *call, Job *job, f64 cycles) {
  const i64 wanted = 4 * (call->threads - 1);
  if (is_depthwise(job)) {
    job->columns = even_split(job->groups, 2 * PANEL, PANEL);
    distribute(call, make_depthwise_weight, job, job->parts * ceil_div(job->groups, job->columns), 1, 4 * cycles);
  } else {
    job->rows = even_split(job->outputs, min(MAX_OUTPUTS, BLOCK_REALS / (job->taps * PANEL)), 1);
    const i64 copies = job->parts * job->groups * ceil_div(job->outputs, job->rows);
    const i64 most = min(BLOCK_REALS / (job->rows * job->taps), ceil_div(job->depth, max(ceil_div(wanted, copies), 1)));
    job->columns = even_split(job->depth, max(most / PANEL, 1) * PANEL, PANEL);
    distribute(call, make_weight, job, copies * ceil_div(job->depth, job->columns), 1, cycles);
  }
  join_parts(call, job);
}

// Sums each channel of the features, a block of pixels at a time.
static void make_bias(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const i64 length = job->groups * job->outputs;
  f64 *totals = scratch;
  for (i64 channel = begin; channel < end; channel++) totals[channel - begin] = 0;
  for (i64 first = 0; first < job->pixels; first += LANES)
    for (i64 channel = begin; channel < end; channel += LANES) {
      Vector sum = splat(0);
      for (i64 pixel = first; pixel < min(first + LANES, job->pixels); pixel++)
        sum += load_reals(job->features.data + pixel * length + channel, end - channel);
      for (i64 lane = 0; lane < min(LANES, end - channel); lane++) totals[channel - begin + lane] += sum[lane];
    }
  for (i64 channel = begin; channel < end; channel++) job->bias[channel] = totals[channel - begin];
}

#endif
