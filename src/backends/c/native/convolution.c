// Convolution as implicit GEMM. In each group, features = weight times the windows of the images. The other passes are
// the two transposes of that product. The order of each sum depends on the shapes alone, and not on the threads.

#include "convolution.h"
#include "depthwise.h"

// A product with any number of rows and columns.
static void multiply(Tile whole) {
  Tile tile = whole;
  for (i64 row = 0; row < whole.rows; row += TILE_ROWS)
    for (i64 column = 0; column < whole.columns; column += PANEL) {
      tile.a = whole.a + row * whole.a_row_stride, tile.panel = whole.panel + column;
      tile.out = whole.out + row * whole.out_stride + column;
      tile.rows = min(TILE_ROWS, whole.rows - row), tile.columns = min(PANEL, whole.columns - column);
      multiply_tile(&tile);
    }
}

// Adds to the scratch block the product of some rows of `a` and some lines of windows. `a` is contiguous one way.
static void add_product(Scratch *s, const Real *a, i64 row_stride, i64 step, i64 rows, Columns *columns, Range lines) {
  if (lines.count == 0) return;
  const i64 depth = even_split(lines.count, MAX_DEPTH, 1), width = ceil_div(columns->count, LANES) * LANES;
  for (i64 i = 0; i * depth < lines.count; i++, a += depth * step) {
    const Range part = block_at(i, depth, lines.count);
    gather(s->gathered, PITCH, columns, shifted(part, lines.first));
    Tile tile = {.panel = s->gathered, .out_stride = PITCH, .columns = width, .depth = part.count, .adds = 1};
    for (i64 row = 0; row < rows; row += COPIED_ROWS) {
      tile.out = s->block + row * PITCH, tile.rows = min(COPIED_ROWS, rows - row);
      if (step == 1) tile.a = a + row * row_stride, tile.a_row_stride = row_stride, tile.a_step = 1;
      else {
        copy_lines(s->a, COPIED_ROWS, a + row, step, part.count, tile.rows);
        tile.a = s->a, tile.a_row_stride = 1, tile.a_step = COPIED_ROWS;
      }
      multiply(tile);
    }
  }
}

// Starts each of the block's rows at its bias, or at zero.
static void start_block(Scratch *s, const Real *bias, i64 rows, i64 columns) {
  for (i64 row = 0; row < rows; row++)
    fill(s->block + row * PITCH, bias ? bias[row] : 0, ceil_div(columns, LANES) * LANES);
}

// A task makes some outputs at some places.
static void make_features(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  const i64 down = ceil_div(job->outputs, job->rows), across = ceil_div(job->places, job->columns);
  for (i64 task = begin; task < end; task++) {
    const i64 group = task / across / down;
    const Range outputs = shifted(block_at(task / across % down, job->rows, job->outputs), group * job->outputs);
    const Range places = block_at(task % across, job->columns, job->places);
    select_columns(&s->images, &job->images, places), select_columns(&s->features, &job->features, places);
    start_block(s, job->bias ? job->bias + outputs.first : 0, outputs.count, places.count);
    add_product(s, job->weight + outputs.first * job->lines, job->lines, 1, outputs.count, &s->images,
                (Range){group * job->lines, job->lines});
    scatter(s->block, PITCH, &s->features, outputs, 0);
  }
}

static void add_to_images(const Job *job, i64 group, Range channels, Range places, Scratch *s) {
  const i64 taps = job->images.taps, count = channels.count * taps;
  const Range outputs = {group * job->outputs, job->outputs};
  select_columns(&s->images, &job->images, places), select_columns(&s->features, &job->features, places);
  for (i64 i = 0; i * MAX_ROWS < count; i++) {
    const Range lines = shifted(block_at(i, MAX_ROWS, count), channels.first * taps);
    start_block(s, 0, lines.count, places.count);
    add_product(s, job->weight + outputs.first * job->lines + lines.first, 1, job->lines, lines.count, &s->features,
                outputs);
    scatter(s->block, PITCH, &s->images, shifted(lines, group * job->lines), 1);
  }
}

// Windows overlap, so a task has some channels of some images to itself, whole.
static void make_images(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  const i64 down = ceil_div(job->channels, job->rows), across = ceil_div(job->batch, job->columns);
  for (i64 task = begin; task < end; task++) {
    const i64 group = task / across / down;
    const Range channels = block_at(task / across % down, job->rows, job->channels);
    const Range images = block_at(task % across, job->columns, job->batch);
    start_images(job, images, shifted(channels, group * job->channels));
    const i64 count = images.count * job->images.positions, width = even_split(max(count, 1), NARROW_COLUMNS, PANEL);
    for (i64 i = 0; i * width < count; i++)
      add_to_images(job, group, channels, shifted(block_at(i, width, count), images.first * job->images.positions),
                    scratch);
  }
}

// A task sums a block of the weight over one part of the places.
static void make_weight(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  const i64 down = ceil_div(job->outputs, job->rows), across = ceil_div(job->lines, job->columns);
  const i64 depth = even_split(max(job->places, 1), MAX_COLUMNS, LANES), steps = ceil_div(job->places, depth);
  for (i64 task = begin; task < end; task++) {
    const i64 group = task / across / down % job->groups, part = task / across / down / job->groups;
    const Range outputs = shifted(block_at(task / across % down, job->rows, job->outputs), group * job->outputs);
    const Range lines = block_at(task % across, job->columns, job->lines);
    Real *sums = sums_of_part(job, part) + outputs.first * job->lines + lines.first;
    for (i64 row = 0; row < outputs.count; row++) fill(sums + row * job->lines, 0, lines.count);
    for (i64 i = steps * part / job->parts; i < steps * (part + 1) / job->parts; i++) {
      const Range places = block_at(i, depth, job->places);
      select_columns(&s->images, &job->images, places), select_columns(&s->features, &job->features, places);
      gather(s->gathered, PITCH, &s->images, shifted(lines, group * job->lines));
      transpose_columns(s->block, s->gathered, PITCH, lines.count, places.count);
      gather(s->gathered, PITCH, &s->features, outputs);
      multiply((Tile){s->gathered, s->block, sums, PITCH, 1, job->lines, outputs.count, lines.count, places.count, 1});
    }
  }
}

// Sums each channel of the features.
static void make_bias(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  Scratch *s = scratch;
  for (; begin < end; begin += COPIED_ROWS) {
    const Range channels = {begin, min(COPIED_ROWS, end - begin)};
    f64 totals[COPIED_ROWS] = {0};
    for (i64 i = 0; i * MAX_COLUMNS < job->places; i++) {
      select_columns(&s->features, &job->features, block_at(i, MAX_COLUMNS, job->places));
      gather(s->gathered, PITCH, &s->features, channels);
      for (i64 row = 0; row < channels.count; row++) {
        Vector sum = {0};
        for (i64 at = 0; at < s->features.count; at += LANES) sum += load_reals(s->gathered + row * PITCH + at, LANES);
        totals[row] += sum_lanes(sum);
      }
    }
    for (i64 row = 0; row < channels.count; row++) job->bias[begin + row] = totals[row];
  }
}

// Runs a task for each block of `copies` matrices. Shorter blocks gather the same windows more than once, so they are
// cut only to keep the threads busy, and in multiples of `unit`.
static void run_blocks(const Call *call, Task *task, Job *job, i64 copies, i64 rows, i64 most_rows, i64 unit) {
  const i64 wanted = ceil_div(4 * (call->threads - 1), copies);
  job->rows = even_split(rows, min(most_rows, max(ceil_div(rows, max(wanted, 1)), 4 * unit)), unit);
  const f64 cycles = (f64)job->groups * (job->outputs + TILE_ROWS) * (job->lines + TILE_ROWS) * job->places / LANES;
  distribute(call, task, job, copies * ceil_div(rows, job->rows), 1, cycles);
}

static void run_as_gemm(const Call *call, Job *job, int role) {
  if (role == FEATURES) {
    job->columns = even_split(job->places, job->outputs < COPIED_ROWS ? MAX_COLUMNS : NARROW_COLUMNS, PANEL);
    const i64 copies = job->groups * ceil_div(job->places, job->columns);
    run_blocks(call, make_features, job, copies, job->outputs, MAX_ROWS, TILE_ROWS);
  } else if (role == IMAGES) {
    // Small images go together, to fill the panels.
    job->columns = even_split(job->batch, ceil_div(MAX_COLUMNS, max(job->features.positions, 1)), 1);
    const i64 copies = job->groups * ceil_div(job->batch, job->columns);
    run_blocks(call, make_images, job, copies, job->channels, max(MAX_ROWS / job->images.taps, 1), 1);
  } else {
    job->columns = even_split(job->lines, NARROW_COLUMNS, PANEL);
    const i64 copies = job->parts * job->groups * ceil_div(job->lines, job->columns);
    run_blocks(call, make_weight, job, copies, job->outputs, MAX_ROWS, TILE_ROWS);
  }
}

// Takes what `read_job` reads. The result is not empty.
void convolution(const Call *call) {
  Job job = read_job(call->arguments);
  const int role = job.role;
  const i64 all_outputs = job.groups * job.outputs;
  Depthwise depthwise;
  if (role == BIAS) distribute(call, make_bias, &job, all_outputs, TILE_ROWS, (f64)all_outputs * job.places);
  else if (plan_depthwise(&depthwise, &job)) run_depthwise(call, &depthwise, role);
  else run_as_gemm(call, &job, role);
  join_parts(call, &job);
}
