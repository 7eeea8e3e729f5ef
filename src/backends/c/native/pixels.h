// A convolution whose channels are last, seen pixel by pixel: where each tap of a pixel's window finds its channels.

#ifndef FULMEN_PIXELS_H
#define FULMEN_PIXELS_H

#include "convolution-job.h"
#include "microkernel.h"

// As in routines/convolution.ts.
enum { MAX_TAPS = 256, MAX_CHANNELS = 1 << 14 };
enum { MAX_PIXELS = 1024 / sizeof(Real), MAX_OFFSETS = 1 << 14, BLOCK_REALS = (1 << 19) / sizeof(Real) };

// The offset of a tap that has no element. Added to any other it stays negative.
#define ABSENT (-((i64)1 << 60))

// Whether the result is images, whose pixels gather from the features that they are part of.
INLINE int is_transposed(const Job *job) { return job->role == IMAGES; }

// Part `i` of `count` items, in the fewest parts of at most `most`, which are as equal as can be.
INLINE Range even_part(i64 i, i64 most, i64 count) {
  const i64 parts = ceil_div(count, most), first = count * i / parts;
  return (Range){first, count * (i + 1) / parts - first};
}

INLINE int is_depthwise(const Job *job) { return job->channels == 1 && job->outputs == 1; }

// Walks the pixels in order. `offsets[d]` has one for each tap of the axes before `d`.
typedef struct {
  i64 image, at[AXES], offsets[AXES][MAX_TAPS];
} Cursor;

INLINE i64 extent_of(const Job *job, int d) {
  return is_transposed(job) ? job->images.axes[d].size : job->images.axes[d].count;
}

INLINE i64 offset_of_tap(const Job *job, int d, i64 at, i64 tap) {
  const Axis *axis = &job->images.axes[d];
  if (!is_transposed(job)) {
    const i64 element = at * axis->stride + tap * axis->dilation - axis->before;
    return element >= 0 && element < axis->size ? element * axis->memory_stride : ABSENT;
  }
  const i64 start = at + axis->before - tap * axis->dilation, window = axis->stride == 1 ? start : start / axis->stride;
  const int exists = start >= 0 && window * axis->stride == start && window < axis->count;
  return exists ? window * job->features.axes[d].memory_stride : ABSENT;
}

// Adds the offsets of the taps along the axis `d` to each of those before it.
INLINE void spread_taps(const Job *job, const Cursor *c, int d, i64 *offsets) {
  const i64 taps = job->images.axes[d].taps, at = c->at[d];
  const i64 outer = (d > 0 ? job->images.axes[0].taps : 1) * (d > 1 ? job->images.axes[1].taps : 1);
  for (i64 tap = 0; tap < taps; tap++) {
    const i64 own = offset_of_tap(job, d, at, tap);
    for (i64 i = 0; i < outer; i++) offsets[i * taps + tap] = c->offsets[d][i] + own;
  }
}

// Works out the offsets along all but the last axis.
static void start_line(const Job *job, Cursor *c) {
  c->offsets[0][0] = c->image * (is_transposed(job) ? &job->features : &job->images)->image_stride;
  EACH(d, AXES - 1) spread_taps(job, c, d, c->offsets[d + 1]);
}

static void seek(const Job *job, Cursor *c, i64 pixel) {
  for (int d = AXES - 1; d >= 0; d--) c->at[d] = pixel % extent_of(job, d), pixel /= extent_of(job, d);
  c->image = pixel;
  start_line(job, c);
}

INLINE void advance(const Job *job, Cursor *c) {
  int d = AXES - 1;
  for (; d >= 0 && ++c->at[d] == extent_of(job, d); d--) c->at[d] = 0;
  c->image += d < 0;
  if (d < AXES - 1) start_line(job, c);
}

// Copies a window in the order of the weight. Up to a vector more may be written.
static void gather_window(const Job *restrict job, const Cursor *restrict c, Real *restrict target) {
  const Axis *last = &job->images.axes[AXES - 1];
  const i64 taps = last->taps, runs = job->images.axes[0].taps * job->images.axes[1].taps;
  const i64 first = c->at[AXES - 1] * last->stride - last->before, padded = ceil_div(taps, LANES) * LANES;
  const i64 *offsets = c->offsets[AXES - 1], channels = job->channels, channel_stride = job->images.channel_stride;
  if (last->dilation * last->memory_stride == 1 && first >= 0 && first + padded <= last->size) {
    // Backwards, so that what overruns a run is replaced.
    for (i64 tap = padded - LANES; tap >= 0; tap -= LANES) {
      Real *next = target + tap;
      const Real *source = job->images.data + first + tap;
      for (i64 channel = 0; channel < channels; channel++, source += channel_stride)
        for (i64 run = 0; run < runs; run++, next += taps)
          store_reals(next, offsets[run] < 0 ? splat(0) : load_reals(source + offsets[run], LANES), LANES);
    }
    return;
  }
  for (i64 tap = 0; tap < taps; tap++) {
    Real *next = target + tap;
    i64 own = offset_of_tap(job, AXES - 1, c->at[AXES - 1], tap);
    for (i64 channel = 0; channel < channels; channel++, own += channel_stride)
      for (i64 run = 0; run < runs; run++, next += taps)
        *next = offsets[run] + own < 0 ? 0 : job->images.data[offsets[run] + own];
  }
}

// Some pixels' taps, at offsets from `data`.
typedef struct {
  const Real *data;
  i64 offsets[MAX_OFFSETS];
  Real gathered[BLOCK_REALS + LANES];
  Cursor cursor;
} Sources;

// How many pixels fit.
INLINE i64 most_pixels(const Job *job) {
  return min(MAX_PIXELS, job->is_gathered ? BLOCK_REALS / job->depth : MAX_OFFSETS / job->taps);
}

static void locate(const Job *restrict job, Sources *restrict s, i64 group, Range pixels) {
  s->data =
      job->is_gathered ? s->gathered : (is_transposed(job) ? job->features : job->images).data + group * job->depth;
  seek(job, &s->cursor, pixels.first);
  for (i64 i = 0; i < pixels.count; i++, advance(job, &s->cursor)) {
    if (job->is_gathered) gather_window(job, &s->cursor, s->gathered + (s->offsets[i] = i * job->depth));
    else spread_taps(job, &s->cursor, AXES - 1, s->offsets + i * job->taps);
  }
}

#endif
