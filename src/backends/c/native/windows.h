// The windows of a batch of images as a matrix, which is never stored whole. It has a line for each channel and tap,
// and a column for each image and position. A block of it is gathered from the images, or scattered to them.

#ifndef FULMEN_WINDOWS_H
#define FULMEN_WINDOWS_H

#include "gemm.h"

enum {
  AXES = 3,
  CHANNELS_AHEAD = 2,
  MAX_COLUMNS = 1024 / sizeof(Real),
  // An odd number of cache lines, so that a column spreads over the cache's sets. A vector may overrun into the last.
  PITCH = MAX_COLUMNS + 64 / sizeof(Real),
};

// At `position`, of which there are `count`, a tap reads element position * stride + tap * dilation - before.
typedef struct {
  i64 size, memory_stride, count, taps, stride, dilation, before;
} Axis;

// `taps` and `positions` are those of all the axes together.
typedef struct {
  Real *data;
  i64 image_stride, channel_stride, taps, positions;
  Axis axes[AXES];
} Windows;
enum { WINDOWS_ARGUMENTS = 3 + 7 * AXES };

static Windows read_windows(const f64 *x) {
  Windows w = {POINTER(x[0]), x[1], x[2], 1, 1};
  x += 3;
  for (Axis *axis = w.axes; axis < w.axes + AXES; axis++, x += 7) {
    *axis = (Axis){x[0], x[1], x[2], x[3], x[4], x[5], x[6]};
    w.taps *= axis->taps, w.positions *= axis->count;
  }
  return w;
}

typedef struct {
  i64 first, count;
} Range;

// The block with this index, when `extent` is cut into blocks of `size`.
INLINE Range block_at(i64 index, i64 size, i64 extent) {
  return (Range){index * size, min(size, extent - index * size)};
}

INLINE Range shifted(Range range, i64 by) { return (Range){range.first + by, range.count}; }

// Neighbouring columns whose elements are evenly spaced in memory, from `offset` on.
typedef struct {
  i64 column, count, offset;
} Span;

// Some columns, as runs along the last axis. `spans` has their parts in which one tap misses the padding.
typedef struct {
  const Windows *windows;
  i64 count, run_count;
  struct Run {
    Span span;
    i64 position[AXES];
  } runs[MAX_COLUMNS];
  Span spans[MAX_COLUMNS];
} Columns;

static void select_columns(Columns *columns, const Windows *w, Range range) {
  columns->windows = w, columns->count = range.count, columns->run_count = 0;
  for (i64 column = 0; column < range.count;) {
    struct Run *run = &columns->runs[columns->run_count++];
    i64 rest = range.first + column, offset = 0;
    for (int d = AXES - 1; d >= 0; d--) {
      const Axis *axis = &w->axes[d];
      run->position[d] = rest % axis->count, rest /= axis->count;
      offset += run->position[d] * axis->stride * axis->memory_stride;
    }
    const i64 count = min(range.count - column, w->axes[AXES - 1].count - run->position[AXES - 1]);
    run->span = (Span){column, count, offset + rest * w->image_stride};
    column += count;
  }
}

// How far apart the elements of a span are.
INLINE i64 step_of(const Windows *w) { return w->axes[AXES - 1].stride * w->axes[AXES - 1].memory_stride; }

// Fills in the spans of a tap, in order, and gives their end.
static const Span *find_spans(Columns *columns, i64 tap) {
  const i64 step = step_of(columns->windows);
  i64 begin[AXES], end[AXES], offset = 0;
  for (int d = AXES - 1; d >= 0; d--) {
    const Axis *axis = &columns->windows->axes[d];
    i64 shift = -axis->before;
    if (tap > 0) shift += tap % axis->taps * axis->dilation, tap /= axis->taps;
    const int overhangs = (axis->count - 1) * axis->stride + shift >= axis->size;
    begin[d] = shift < 0 ? ceil_div(-shift, axis->stride) : 0;
    end[d] = overhangs ? ceil_div(axis->size - shift, axis->stride) : axis->count;
    offset += shift * axis->memory_stride;
  }
  Span *next = columns->spans;
  for (const struct Run *run = columns->runs; run < columns->runs + columns->run_count; run++) {
    const i64 *at = run->position, skipped = max(begin[2] - at[2], 0);
    const i64 count = min(run->span.count, end[2] - at[2]) - skipped;
    if (count <= 0 || at[0] < begin[0] || at[0] >= end[0] || at[1] < begin[1] || at[1] >= end[1]) continue;
    const Span span = {run->span.column + skipped, count, run->span.offset + offset + skipped * step};
    const int continues = next > columns->spans && next[-1].column + next[-1].count == span.column &&
                          next[-1].offset + next[-1].count * step == span.offset;
    if (continues) next[-1].count += count;
    else *next++ = span;
  }
  return next;
}

// A channel's span is too short for the processor to prefetch, and the next channel's is far away.
INLINE void prefetch_span(const Real *first, i64 step, i64 count) {
  for (i64 at = 0; step <= 2 && at < count * step; at += 64 / sizeof(Real)) __builtin_prefetch(first + at);
}

// Zeros follow the span up to the end of a vector. They are right for padding, and else the next span replaces them.
INLINE void gather_span(Real *target, const Real *source, i64 step, i64 count) {
  i64 at = 0;
  if (step == 1) {
    for (; at + LANES < count; at += LANES) store_reals(target + at, load_reals(source + at, LANES), LANES);
    store_reals(target + at, load_reals(source + at, count - at), LANES);
    return;
  }
  for (; step == 2 && at + LANES < count; at += LANES) {
    const Vector pair[2] = {load_reals(source + 2 * at, LANES), load_reals(source + 2 * at + LANES, LANES)};
    Vector evens;
    EACH(lane, LANES) evens[lane] = pair[2 * lane / LANES][2 * lane % LANES];
    store_reals(target + at, evens, LANES);
  }
#pragma GCC unroll 4
  for (; at < count; at++) target[at] = source[at * step];
}

INLINE void scatter_span(Real *target, const Real *source, i64 step, i64 count, int adds) {
  i64 at = 0;
  for (; step == 1 && at + LANES <= count; at += LANES) {
    const Vector x = load_reals(source + at, LANES);
    store_reals(target + at, adds ? load_reals(target + at, LANES) + x : x, LANES);
  }
#pragma GCC unroll 4
  for (; at < count; at++) target[at * step] = adds ? target[at * step] + source[at] : source[at];
}

// `gather_span` for contiguous channels, a square at a time. Each channel's target is `pitch` after the last.
static void transpose_span(Real *target, i64 pitch, const Real *source, i64 step, i64 count, i64 channels) {
  for (i64 at = 0; at < count; at += LANES)
    for (i64 channel = 0; channel < channels; channel += LANES) {
      Vector x[LANES];
      const Real *pixel = source + at * step + channel;
      EACH(i, LANES) {
        __builtin_prefetch(pixel + (i + LANES) * step, 0, 2);
        x[i] = at + i < count ? load_reals(pixel + i * step, channels - channel) : splat(0);
      }
      transpose(x);
      EACH(i, LANES)
        if (channel + i < channels) store_reals(target + (channel + i) * pitch + at, x[i], LANES);
    }
}

INLINE void clear_line(Real *line, i64 width) {
  for (i64 at = 0; at < width; at += LANES) store_reals(line + at, splat(0), LANES);
}

// Fills `block` with some lines of the columns, each padded with zeros to whole vectors. Lines of one tap share spans.
static void gather(Real *block, i64 pitch, Columns *columns, Range lines) {
  const Windows *w = columns->windows;
  const i64 step = step_of(w), width = columns->count, taps = w->taps;
  const int is_channels_last = w->channel_stride == 1 && step > 1 && 2 * lines.count >= LANES * taps;
  for (i64 first = 0; first < min(taps, lines.count); first++) {
    const Span *end = find_spans(columns, (lines.first + first) % taps);
    const Real *channel = w->data + (lines.first + first) / taps * w->channel_stride;
    if (is_channels_last) {
      for (i64 line = first; line < lines.count; line += taps) clear_line(block + line * pitch, width);
      for (const Span *span = columns->spans; span < end; span++)
        transpose_span(block + first * pitch + span->column, taps * pitch, channel + span->offset, step, span->count,
                       ceil_div(lines.count - first, taps));
      continue;
    }
    for (i64 line = first; line < lines.count; line += taps, channel += w->channel_stride) {
      clear_line(block + line * pitch, width);
      for (const Span *span = columns->spans; span < end; span++) {
        if (first == 0) prefetch_span(channel + CHANNELS_AHEAD * w->channel_stride + span->offset, step, span->count);
        gather_span(block + line * pitch + span->column, channel + span->offset, step, span->count);
      }
    }
  }
}

// The transpose of `gather`. Unless it `adds`, the windows must not overlap.
INLINE void scatter(const Real *block, i64 pitch, Columns *columns, Range lines, int adds) {
  const Windows *w = columns->windows;
  const i64 step = step_of(w), taps = w->taps;
  for (i64 first = 0; first < min(taps, lines.count); first++) {
    const Span *end = find_spans(columns, (lines.first + first) % taps);
    Real *channel = w->data + (lines.first + first) / taps * w->channel_stride;
    for (i64 line = first; line < lines.count; line += taps, channel += w->channel_stride)
      for (const Span *span = columns->spans; span < end; span++)
        scatter_span(channel + span->offset, block + line * pitch + span->column, step, span->count, adds);
  }
}

#endif
