// A stable sort of rows, which gives positions. The workspace holds a spare position and two keys for each element.

#include "sort.h"

static void sort_rows(const void *call, i64 begin, i64 end, void *scratch) {
  for (i64 index = begin; index < end; index++) {
    const Row row = read_row(call, index, scratch);
    i64 *spare = row.workspace;
    Key *keys = (Key *)(spare + row.length);
    for (i64 i = 0; i < row.length; i++) keys[i] = key_of(row.elements[i], row.flip);
    argsort_keys(keys, keys + row.length, row.out, spare, row.length);
  }
}

void sort(const Call *call) {
  f64 rows = call->arguments[2], length = call->arguments[3];
  distribute(call, sort_rows, call, rows, 1, rows * length * 30);
}
