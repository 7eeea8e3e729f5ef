// What the passes of a convolution share whose vectors run along the last axis.

#ifndef FULMEN_CONVOLUTION_H
#define FULMEN_CONVOLUTION_H

#include "convolution-job.h"

#define PANEL_PITCH PITCH
#include "microkernel.h"

enum { MAX_DEPTH = 256, MAX_ROWS = 528, COPIED_ROWS = 48, NARROW_COLUMNS = MAX_COLUMNS / 2 };

typedef struct {
  Real gathered[MAX_ROWS * PITCH], block[MAX_ROWS * PITCH], a[MAX_DEPTH * COPIED_ROWS];
  Columns images, features;
} Scratch;
_Static_assert(sizeof(Scratch) <= SCRATCH_BYTES, "a block must fit in a thread's scratch memory");

static void fill(Real *target, Real value, i64 count) {
  for (i64 at = 0; at < count; at += LANES) store_reals(target + at, splat(value), count - at);
}

// Starts some planes of images that are a result at their bias, or at zero.
static void start_images(const Job *job, Range images, Range channels) {
  const Windows *w = &job->images;
  for (i64 image = images.first; image < images.first + images.count; image++)
    for (i64 channel = channels.first; channel < channels.first + channels.count; channel++)
      fill(w->data + image * w->image_stride + channel * w->channel_stride, job->bias ? job->bias[channel] : 0,
           w->channel_stride);
}

#endif
