// The groups of a grouped product, and how a block finds its own. Only the device knows their sizes, so a launch has as
// many blocks as any sizes would need, and the last of them find no work.

#ifndef FULMEN_GROUPS_CUH
#define FULMEN_GROUPS_CUH

// A group's rows, and a number that counts from 0 among the group's tasks.
struct Task {
  int group, rows, index;
  i64 first_row;
};

// The groups' matrices are evenly spaced if there is one stack, and otherwise each has a stack to itself.
template <typename T>
struct Groups {
  const i64 *offsets;
  i64 count, spacing;
  T *stacks[STACKS];

  INLINE T *matrix(int group) const { return STACKS == 1 ? stacks[0] + group * spacing : stacks[group]; }

  INLINE Task task_of(int group, int index) const {
    return {group, (int)(offsets[group + 1] - offsets[group]), index, offsets[group]};
  }

  // Finds the task `index`, if there are so many. Each `tile` rows of a group have `tasks`. Whole warps call this.
  INLINE bool find(u32 index, int tile, u32 tasks, Task &task) const {
    const int lane = thread_in_block() % 32;
    for (int first = 0; first < count; first += 32) {
      const int group = first + lane;
      const u32 own = group < count ? (u32)(offsets[group + 1] - offsets[group] + tile - 1) / tile * tasks : 0;
      u32 end = own;
      EACH(bit, 5) {
        const u32 before = __shfl_up_sync(~0u, end, 1 << bit);
        if (lane >= 1 << bit) end += before;
      }
      if (const u32 past = __ballot_sync(~0u, index < end)) {
        const int owner = __ffs(past) - 1;
        task = task_of(first + owner, index - __shfl_sync(~0u, end - own, owner));
        return true;
      }
      index -= __shfl_sync(~0u, end, 31);
    }
    return false;
  }
};

#endif
