// What the passes of a convolution share. Each makes one of four tensors from the others.

#ifndef FULMEN_CONVOLUTION_H
#define FULMEN_CONVOLUTION_H

#include "windows.h"

#define PANEL_PITCH PITCH
#include "microkernel.h"

// The role of the tensor that is made.
enum { FEATURES, IMAGES, WEIGHT, BIAS };

enum { MAX_DEPTH = 256, MAX_ROWS = 528, COPIED_ROWS = 48, NARROW_COLUMNS = MAX_COLUMNS / 2 };

typedef struct {
  // The features are seen as windows of one tap, which lets both have any strides. A result is contiguous.
  Windows images, features;
  Real *weight, *bias;
  // `channels` and `outputs` are those of one group's images and features.
  i64 batch, groups, channels, outputs, parts;
  Real *partial_sums;
  // The weight's columns, which are a group's lines of windows, and the windows' columns.
  i64 lines, places;
  // The size of a task's block, which each pass chooses.
  i64 rows, columns;
} Job;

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

INLINE i64 weight_size(const Job *job) { return job->groups * job->outputs * job->lines; }

// Where a part of the places has its share of a weight that is a result. The others are added to the first.
INLINE Real *sums_of_part(const Job *job, i64 part) {
  return part == 0 ? job->weight : job->partial_sums + (part - 1) * weight_size(job);
}

#endif
