// Depthwise convolution, by direct loops. A padded channel is gathered once, as one line for each phase of the strides.
// In those lines a tap is a fixed offset. The features are padded alike, and their extra columns take no part.

#ifndef FULMEN_DEPTHWISE_H
#define FULMEN_DEPTHWISE_H

#include "convolution.h"

enum { MAX_TAPS = 256, CHANNELS_AT_ONCE = 8, UNROLL = 4, STRIP = UNROLL * LANES, LEAST_WIDTH = 1024 };

typedef __typeof__((Vector){0} == (Vector){0}) Mask;

typedef struct {
  const Job *job;
  // `ones` is 1 in the columns of the true features.
  Windows phases, features, ones;
  // A block has up to `width` columns of features, whose taps reach `halo` columns further.
  i64 places, width, halo, pitch, images_at_once, offsets[MAX_TAPS];
} Depthwise;

// Gives whether the job suits these loops.
static int plan_depthwise(Depthwise *p, const Job *job) {
  static const Real one = 1;
  const Windows *w = &job->images;
  if (job->channels != 1 || job->outputs != 1 || w->taps > MAX_TAPS || job->places == 0) return 0;
  *p = (Depthwise){job, *w, job->features};
  i64 phases = 1, positions = 1;
  for (int d = AXES - 1; d >= 0; d--) {
    Axis *axis = &p->phases.axes[d];
    const i64 last = (axis->taps - 1) * axis->dilation, extra = last / axis->stride;
    axis->taps = min(axis->stride, last + 1), axis->dilation = 1;
    p->features.axes[d].count = axis->count += extra;
    p->halo += extra * positions, phases *= axis->taps, positions *= axis->count;
  }
  p->phases.taps = phases, p->phases.positions = p->features.positions = positions;
  p->places = job->batch * positions;
  p->width = even_split(p->places, max(LEAST_WIDTH, 4 * p->halo), STRIP), p->pitch = p->width + p->halo + STRIP;
  p->images_at_once = even_split(job->batch, max(p->width / positions, 1), 1);
  p->ones = p->features;
  p->ones.data = (Real *)&one, p->ones.image_stride = 0;
  for (int d = 0; d < AXES; d++) p->ones.axes[d].memory_stride = 0;
  for (i64 tap = 0; tap < w->taps; tap++) {
    i64 rest = tap, line = p->pitch, column = 1;
    for (int d = AXES - 1; d >= 0; d--) {
      const Axis *axis = &w->axes[d];
      const i64 at = rest % axis->taps * axis->dilation;
      p->offsets[tap] += at % axis->stride * line + at / axis->stride * column;
      rest /= axis->taps, line *= p->phases.axes[d].taps, column *= p->phases.axes[d].count;
    }
  }
  const int fits = (CHANNELS_AT_ONCE * phases + 1) * p->pitch <= MAX_ROWS * PITCH;
  return fits && phases <= w->taps && positions <= 4 * w->positions;
}

INLINE Range lines_of(const Windows *w, Range channels) {
  return (Range){channels.first * w->taps, channels.count * w->taps};
}

// `gather` for any number of columns.
static void gather_wide(const Depthwise *p, Real *block, const Windows *w, Range channels, Range places, Scratch *s) {
  for (i64 i = 0; i * MAX_COLUMNS < places.count; i++) {
    select_columns(&s->images, w, shifted(block_at(i, MAX_COLUMNS, places.count), places.first));
    gather(block + i * MAX_COLUMNS, p->pitch, &s->images, lines_of(w, channels));
  }
}

INLINE void scatter_wide(const Depthwise *p, const Windows *w, Range channels, Range places, int adds, Scratch *s) {
  for (i64 i = 0; i * MAX_COLUMNS < places.count; i++) {
    select_columns(&s->images, w, shifted(block_at(i, MAX_COLUMNS, places.count), places.first));
    scatter(s->block + i * MAX_COLUMNS, p->pitch, &s->images, lines_of(w, channels), adds);
  }
}

// The columns that the taps of some places read. Only extra columns would read past `end`.
INLINE Range with_halo(const Depthwise *p, Range places, i64 end) {
  return (Range){places.first, min(places.count + p->halo, end - places.first)};
}

// Fills `gathered` with a line of ones, and then the features.
static void gather_features(const Depthwise *p, Range channels, Range places, Scratch *s) {
  gather_wide(p, s->gathered, &p->ones, (Range){0, 1}, places, s);
  fill(s->gathered + places.count, 0, STRIP);
  gather_wide(p, s->gathered + p->pitch, &p->features, channels, places, s);
}

// Multiplies by some features. An extra column gives 0, even if the factor is not finite.
INLINE Vector times_features(Vector factor, const Real *features, const Scratch *s, i64 at) {
  return (Vector)((Mask)(factor * load_reals(features + at, LANES)) & (load_reals(s->gathered + at, LANES) != 0));
}

static void make_depthwise_features(const void *context, i64 begin, i64 end, void *scratch) {
  const Depthwise *p = context;
  const Job *job = p->job;
  Scratch *s = scratch;
  const i64 across = ceil_div(p->places, p->width), taps = job->lines;
  for (i64 task = begin; task < end; task++) {
    const Range channels = block_at(task / across, CHANNELS_AT_ONCE, job->groups);
    const Range places = block_at(task % across, p->width, p->places);
    gather_wide(p, s->gathered, &p->phases, channels, with_halo(p, places, p->places), s);
    for (i64 i = 0; i < channels.count; i++) {
      const Real *weight = job->weight + (channels.first + i) * taps;
      const Real *phases = s->gathered + i * p->phases.taps * p->pitch;
      for (i64 at = 0; at < places.count; at += STRIP) {
        Vector sums[UNROLL];
        EACH(j, UNROLL) sums[j] = splat(job->bias ? job->bias[channels.first + i] : 0);
        for (i64 tap = 0; tap < taps; tap++) {
          const Real *x = phases + p->offsets[tap] + at;
          EACH(j, UNROLL) sums[j] = multiply_add(splat(weight[tap]), load_reals(x + j * LANES, LANES), sums[j]);
        }
        EACH(j, UNROLL) store_reals(s->block + i * p->pitch + at + j * LANES, sums[j], LANES);
      }
    }
    scatter_wide(p, &p->features, channels, places, 0, s);
  }
}

static void add_to_phases(const Depthwise *p, Range channels, i64 count, Scratch *s) {
  const i64 taps = p->job->lines, size = p->phases.taps * p->pitch;
  for (i64 i = 0; i < channels.count; i++) {
    const Real *weight = p->job->weight + (channels.first + i) * taps, *features = s->gathered + (i + 1) * p->pitch;
    fill(s->block + i * size, 0, size);
    for (i64 tap = 0; tap < taps; tap++) {
      Real *sums = s->block + i * size + p->offsets[tap];
      const Vector factor = splat(weight[tap]);
      for (i64 at = 0; at < count; at += LANES)
        store_reals(sums + at, load_reals(sums + at, LANES) + times_features(factor, features, s, at), LANES);
    }
  }
}

static void make_depthwise_images(const void *context, i64 begin, i64 end, void *scratch) {
  const Depthwise *p = context;
  const i64 across = ceil_div(p->job->batch, p->images_at_once);
  for (i64 task = begin; task < end; task++) {
    const Range channels = block_at(task / across, CHANNELS_AT_ONCE, p->job->groups);
    const Range images = block_at(task % across, p->images_at_once, p->job->batch);
    const Range all = {images.first * p->phases.positions, images.count * p->phases.positions};
    start_images(p->job, images, channels);
    for (i64 i = 0; i * p->width < all.count; i++) {
      const Range places = shifted(block_at(i, p->width, all.count), all.first);
      gather_features(p, channels, places, scratch);
      add_to_phases(p, channels, places.count, scratch);
      scatter_wide(p, &p->phases, channels, with_halo(p, places, all.first + all.count), 1, scratch);
    }
  }
}

static void add_to_weight(const Depthwise *p, Real *weight, i64 channels, i64 count, const Scratch *s) {
  for (i64 i = 0; i < channels; i++)
    for (i64 tap = 0; tap < p->job->lines; tap++) {
      const Real *x = s->block + i * p->phases.taps * p->pitch + p->offsets[tap];
      const Real *features = s->gathered + (i + 1) * p->pitch;
      Vector sums[UNROLL] = {0};
      for (i64 at = 0; at < count; at += STRIP)
        EACH(j, UNROLL) sums[j] += times_features(load_reals(x + at + j * LANES, LANES), features, s, at + j * LANES);
      EACH(j, UNROLL - 1) sums[0] += sums[j + 1];
      *weight++ += sum_lanes(sums[0]);
    }
}

static void make_depthwise_weight(const void *context, i64 begin, i64 end, void *scratch) {
  const Depthwise *p = context;
  const Job *job = p->job;
  Scratch *s = scratch;
  const i64 steps = ceil_div(p->places, p->width);
  for (i64 task = begin; task < end; task++) {
    const Range channels = block_at(task / job->parts, CHANNELS_AT_ONCE, job->groups);
    const i64 part = task % job->parts;
    Real *sums = sums_of_part(job, part) + channels.first * job->lines;
    fill(sums, 0, channels.count * job->lines);
    for (i64 i = steps * part / job->parts; i < steps * (part + 1) / job->parts; i++) {
      const Range places = block_at(i, p->width, p->places);
      gather_features(p, channels, places, s);
      gather_wide(p, s->block, &p->phases, channels, with_halo(p, places, p->places), s);
      add_to_weight(p, sums, channels.count, places.count, s);
    }
  }
}

static void run_depthwise(const Call *call, const Depthwise *p, int role) {
  const Job *job = p->job;
  const i64 down = ceil_div(job->groups, CHANNELS_AT_ONCE);
  const f64 cycles = (f64)job->groups * p->places * (job->lines + LANES) / LANES;
  if (role == FEATURES) distribute(call, make_depthwise_features, p, down * ceil_div(p->places, p->width), 1, cycles);
  if (role == IMAGES)
    distribute(call, make_depthwise_images, p, down * ceil_div(job->batch, p->images_at_once), 1, cycles);
  if (role == WEIGHT) distribute(call, make_depthwise_weight, p, down * job->parts, 1, cycles);
}

#endif
