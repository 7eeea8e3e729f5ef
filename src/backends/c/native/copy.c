// A copy that threads share.

#include "call.h"

static void copy_range(const void *context, i64 begin, i64 end, void *scratch) {
  const f64 *arguments = ((const Call *)context)->arguments;
  __builtin_memcpy(POINTER(arguments[0] + begin), POINTER(arguments[1] + begin), end - begin);
}

// Takes the target, the source and the number of bytes.
void copy(const Call *call) { distribute(call, copy_range, call, call->arguments[2], 4096, call->arguments[2] / 8); }
