// What all passes of a convolution share, in either layout. Each makes one of four tensors from the others.

#ifndef FULMEN_CONVOLUTION_JOB_H
#define FULMEN_CONVOLUTION_JOB_H

#include "windows.h"

// The role of the tensor that is made.
enum { FEATURES, IMAGES, WEIGHT, BIAS };

typedef struct {
  // The features are seen as windows of one tap, which lets both have any strides. A result is dense.
  Windows images, features;
  Real *weight, *bias;
  // `channels` and `outputs` are those of one group's images and features.
  i64 batch, groups, channels, outputs, parts;
  // Memory that is lent to the call: for the parts of a weight that is made, and else for a packed one.
  union {
    Real *partial_sums, *packed;
  };
  int role;
  // The weight's columns, which are a group's lines of windows, and the windows' columns.
  i64 lines, places;
  // The size of a task's block, which each pass chooses.
  i64 rows, columns;

  // The rest is for channels last. Images with few channels lie with those first, and each window is gathered as one
  // tap.
  int is_gathered;
  // Each of the `pixels` has `width` results in a group, and each of its `taps` brings `depth` elements.
  i64 pixels, width, taps, depth;
  Fragment epilogue;
} Job;

enum { JOB_ARGUMENTS = 2 * WINDOWS_ARGUMENTS + 9 };

// Takes the two Windows, and the fields up to `role`.
static Job read_job(const f64 *x) {
  Job job = {read_windows(x), read_windows(x + WINDOWS_ARGUMENTS)};
  x += 2 * WINDOWS_ARGUMENTS;
  job.weight = POINTER(x[0]), job.bias = POINTER(x[1]), job.partial_sums = POINTER(x[7]), job.role = x[8];
  job.batch = x[2], job.groups = x[3], job.channels = x[4], job.outputs = x[5], job.parts = x[6];
  job.lines = job.channels * job.images.taps, job.places = job.batch * job.features.positions;
  return job;
}

INLINE i64 weight_size(const Job *job) { return job->groups * job->outputs * job->lines; }

// Where a part of the places has its share of a weight that is a result. The others are added to the first.
INLINE Real *sums_of_part(const Job *job, i64 part) {
  return part == 0 ? job->weight : job->partial_sums + (part - 1) * weight_size(job);
}

static void add_parts(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  for (i64 part = 1; part < job->parts; part++)
    scatter_span(job->weight + begin, sums_of_part(job, part) + begin, 1, end - begin, 1);
}

INLINE void join_parts(const Call *call, const Job *job) {
  const i64 size = weight_size(job);
  if (job->parts > 1) distribute(call, add_parts, job, size, MAX_COLUMNS, job->parts * size / LANES);
}

#endif
