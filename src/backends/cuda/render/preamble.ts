// The device code that every module starts with. It needs no header. What a kernel does not use costs only its parsing.

import { WORD_BITS } from "../../../kernel/kernel.js";
import TYPEDEFS from "../../c-family/native/types.h.js";

/** The most threads in a block. */
export const MAX_THREADS = 512;
/** Scans and compactions stop at barriers all the time. Small blocks let others run meanwhile. */
export const LOCKSTEP_THREADS = 128;

const BASICS = `#define INLINE __device__ __forceinline__
#define EACH(name, count) _Pragma("unroll") for (int name = 0; name < count; name++)

template <bool CONDITION, typename IfTrue, typename IfFalse> struct Choose { typedef IfTrue Type; };
template <typename IfTrue, typename IfFalse> struct Choose<false, IfTrue, IfFalse> { typedef IfFalse Type; };

INLINE int thread_in_block() { return threadIdx.x + blockDim.x * threadIdx.y; }

// The first failure stays: sites are recorded from 1.
struct Failure { u64 site; i64 witness; };
INLINE void fail(Failure* failure, i64 site, i64 witness) {
  if (atomicCAS(&failure->site, 0, site + 1) == 0) failure->witness = witness;
}
// No check runs beside a kernel that is given a record here, so all of its threads get one answer.
INLINE bool has_failed(const Failure* record) { return record && record->site != 0; }`;

/** These give NaN if either operand is, which takes older GPUs three instructions. */
const extreme = (name: string, comparison: string): string => `INLINE f32 ${name}_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  f32 x; asm("${name}.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b)); return x;
#else
  return a ${comparison} b || a != a ? a : b;
#endif
}`;

const EXTREMES = `${extreme("max", ">")}\n${extreme("min", "<")}`;

const HALVES = `INLINE f32 from_float16(u16 bits) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
INLINE u16 to_float16(f32 x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
INLINE f32 round_to_float16(f32 x) { return from_float16(to_float16(x)); }
INLINE f32 round_to_bfloat16(f32 x) {
#if __CUDA_ARCH__ >= 800
  // A pair whose lower half is zero is the float32 itself. One number alone would go through a slower unit.
  u32 pair; asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(x)); return __uint_as_float(pair);
#else
  const u32 bits = __float_as_uint(x);
  return __uint_as_float(x != x ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
#endif
}
INLINE f32 from_bfloat16(u16 bits) { return __uint_as_float((u32)bits << 16); }
INLINE u16 to_bfloat16(f32 x) { return __float_as_uint(round_to_bfloat16(x)) >> 16; }`;

/** A value that is to be stored as `dtype` waits for its neighbour, since one instruction rounds both. */
const halfPacker = (dtype: string, type: string): string => `struct for_${dtype} { f32 value; };
template <int N> INLINE Pack<u16, N> pack_of(const for_${dtype} (&values)[N]) {
  Pack<u16, N> pack = {};
#if __CUDA_ARCH__ >= 800
  if constexpr (N > 1) EACH(word, N / 2)
    asm("cvt.rn.${type}x2.f32 %0, %1, %2;" : "=r"(pack.words[word]) : "f"(values[2 * word + 1].value), "f"(values[2 * word].value));
  else
#endif
  EACH(lane, N) pack.set(lane, to_${dtype}(values[lane].value));
  return pack;
}`;

const PACKS = `// N neighbouring elements, moved by one instruction. Narrow ones stay in whole words until they are used, since
// taking them apart would wait for the load.
template <typename T, int N> struct alignas(sizeof(T) * N) Pack {
  static constexpr int BITS = 8 * sizeof(T), PER_WORD = BITS < 32 && BITS * N >= 32 ? 32 / BITS : 1;
  typename Choose<PER_WORD == 1, T, u32>::Type words[N / PER_WORD];

  INLINE T operator[](int lane) const {
    if constexpr (PER_WORD == 1) return words[lane];
    else return words[lane / PER_WORD] >> lane % PER_WORD * BITS;
  }
  // Fills a lane that still is zero.
  INLINE void set(int lane, T value) {
    if constexpr (PER_WORD == 1) words[lane] = value;
    else words[lane / PER_WORD] |= (value & ((1u << BITS) - 1)) << lane % PER_WORD * BITS;
  }
};

// How many of the N steps from "first" on come before "extent".
template <int N> INLINE int live_lanes(i64 first, i64 extent) {
  return extent % N == 0 || extent - first >= N ? N : extent - first;
}

template <int N, typename T> INLINE Pack<T, N> load_pack(const T* buffer, i64 index, i64 stride, int live) {
  Pack<T, N> pack = {};
  if (live == N && stride == 1 && index % N == 0) pack = *(const Pack<T, N>*)(buffer + index);
  else EACH(lane, N) if (lane < live) pack.set(lane, buffer[index + lane * stride]);
  return pack;
}

template <typename T, int N> INLINE Pack<T, N> pack_of(const T (&values)[N]) {
  Pack<T, N> pack = {};
  EACH(lane, N) pack.set(lane, values[lane]);
  return pack;
}

${halfPacker("float16", "f16")}
${halfPacker("bfloat16", "bf16")}

// Gathers a store of each lane, to make them one if they are known or turn out to be neighbours.
template <typename T, int N, bool NEIGHBOURS = false> struct Stores {
  T values[N];
  i64 indices[N];
  bool wanted[N];

  INLINE void add(int lane, bool condition, i64 index, T value) {
    wanted[lane] = condition, indices[lane] = index, values[lane] = value;
  }
  template <typename Element> INLINE void write(Element* buffer) const {
    const Pack<Element, N> pack = pack_of(values);
    bool whole = indices[0] % N == 0;
    EACH(lane, N) whole &= wanted[lane] & (NEIGHBOURS || indices[lane] == indices[0] + lane);
    if (whole) *(Pack<Element, N>*)(buffer + indices[0]) = pack;
    else EACH(lane, N) if (wanted[lane]) buffer[indices[lane]] = pack[lane];
  }
};`;

/** From the architecture `first` on this is one instruction, for which the thread does not wait. */
const halfAtomic = (
  dtype: string,
  type: string,
  first: number,
): string => `INLINE void add_${dtype}(u16* target, f32 x) {
#if __CUDA_ARCH__ >= ${first}
  asm volatile("red.add.noftz.${type} [%0], %1;" : : "l"(target), "h"(to_${dtype}(x)) : "memory");
#else
  update_atomically(target, [&](u16 held) { return to_${dtype}(from_${dtype}(held) + x); });
#endif
}`;

const ATOMICS = `// Replaces *target by update(*target), through a compare-and-swap on the word that holds it.
template <typename T, typename Update> INLINE void update_atomically(T* target, Update update) {
  typedef typename Choose<sizeof(T) == 8, u64, u32>::Type Word;
  const int offset = (u64)target % sizeof(Word), shift = 8 * offset;
  Word* const word = (Word*)((char*)target - offset);
  for (Word seen = *(volatile Word*)word;;) {
    const Word expected = seen;
    Word before = expected >> shift, after = before;
    T value;
    memcpy(&value, &before, sizeof(T));
    value = update(value);
    memcpy(&after, &value, sizeof(T));
    if (after == before) return;
    seen = atomicCAS(word, expected, expected ^ (before ^ after) << shift);
    if (seen == expected) return;
  }
}

${halfAtomic("float16", "f16", 700)}
${halfAtomic("bfloat16", "bf16", 900)}`;

const GROUPS = `__shared__ u64 exchanged[${MAX_THREADS}];
__shared__ i64 first_values[${LOCKSTEP_THREADS}];
__shared__ u16 kept_bits[${LOCKSTEP_THREADS * WORD_BITS}];

// The "size" threads that share a row, "spacing" apart in their block; both are powers of two. A block has "slots"
// groups. All of its threads call these methods together.
struct Group {
  int size, worker, slots, slot, spacing;

  static INLINE Group along_x(u32 size, u32 slots) {
    return {(int)size, (int)(threadIdx.x & (size - 1)), (int)slots, (int)(threadIdx.y & (slots - 1)), 1};
  }
  static INLINE Group along_y(u32 size, u32 slots) {
    return {(int)size, (int)threadIdx.y, (int)slots, (int)threadIdx.x, (int)slots};
  }

  INLINE int span() const { return size * spacing; }
  // Workers nearer than this to each other talk by shuffles; the others through shared memory.
  INLINE int reach() const { return max(spacing, 32); }

  // Gives the value of worker 0; that of each other worker follows at its distance.
  template <typename T> INLINE const T* share(T value) const {
    T* const values = (T*)exchanged + thread_in_block();
    __syncthreads();
    *values = value;
    __syncthreads();
    return values - worker * spacing;
  }

  // Combines the values of the workers in each run of "threads" threads, for all of them.
  template <typename T, typename Combine> INLINE T reduce_in_warp(T value, int threads, Combine combine) const {
    for (int distance = spacing; distance < threads; distance *= 2)
      value = combine(value, (T)__shfl_xor_sync(~0u, +value, distance));
    return value;
  }

  // Gives every worker the values of all, combined. Neighbouring workers share out the results of the warps.
  template <typename T, typename Combine> INLINE T reduce(T value, Combine combine) const {
    value = reduce_in_warp(value, min(span(), 32), combine);
    if (span() <= reach()) return value;
    const int sharers = spacing == 1 ? span() / 32 : 1, step = sharers * reach();
    // Each looks at another place of its warp, and so at another bank.
    const T* const partials = share(value) + (worker & (sharers - 1)) * (reach() + spacing);
    value = partials[0];
    for (int at = step; at < span(); at += step) value = combine(value, partials[at]);
    return reduce_in_warp(value, sharers * spacing, combine);
  }

  // Adds up each of the workers' "sums", and has one of them call use(i, total). One pair of barriers serves them all.
  // The block's THREADS and this group's SPACING must be constants here, since they size the shared memory.
  template <int THREADS, int SPACING, typename T, int COUNT, typename Use> INLINE void add_each(T (&sums)[COUNT], Use use) const {
    EACH(i, COUNT) sums[i] = reduce_in_warp(sums[i], min(span(), 32), [](T a, T b) { return a + b; });
    if (span() <= 32) {
      EACH(i, COUNT) if (worker == 0) use(i, sums[i]);
      return;
    }
    __shared__ T partials[THREADS / 32][COUNT][SPACING];
    const int warp = thread_in_block() / 32, warps = span() / 32, own = threadIdx.x % SPACING;
    __syncthreads();
    EACH(i, COUNT) if (thread_in_block() % 32 < SPACING) partials[warp][i][own] = sums[i];
    __syncthreads();
    for (int i = worker; i < COUNT; i += size) {
      T total = 0;
      for (int other = 0; other < warps; other++) total += partials[(warp & -warps) + other][i][own];
      use(i, total);
    }
  }

  // Gives "carry" combined with the values of the earlier workers, and then combines those of all into "carry".
  template <typename T, typename Combine> INLINE T scan(T value, T& carry, Combine combine) const {
    const int place = worker * spacing, place_in_warp = place % reach();
    for (int distance = spacing; distance < min(span(), 32); distance *= 2) {
      const T earlier = __shfl_up_sync(~0u, +value, distance);
      if (place_in_warp >= distance) value = combine(earlier, value);
    }
    const T previous = __shfl_up_sync(~0u, +value, spacing % 32);
    T before = carry;
    if (span() <= reach()) {
      carry = combine(carry, (T)__shfl_sync(~0u, +value, thread_in_block() % 32 | (span() - spacing)));
    } else {
      const T* const totals = share(value) + reach() - spacing;
      for (int at = 0; at < span(); at += reach()) {
        if (at == place - place_in_warp) before = carry;
        carry = combine(carry, totals[at]);
      }
    }
    return place_in_warp == 0 ? before : combine(before, previous);
  }

  // Writes "value + b" for each set bit "b" of each worker from buffer[end] on, and moves "end" past them. They go by way
  // of shared memory, so that a warp writes whole lines.
  INLINE void append(i64* buffer, i64& end, u32 bits, i64 value) const {
    int total = 0, at = scan(__popc(bits), total, [](int a, int b) { return a + b; });
    u16* const staged = kept_bits + slot * size * ${WORD_BITS};
    // The last words must have left. A scan that went through shared memory has seen to that.
    if (span() <= reach()) __syncthreads();
    first_values[thread_in_block()] = value;
    for (; bits != 0; bits &= bits - 1) staged[at++] = thread_in_block() * ${WORD_BITS} + __ffs(bits) - 1;
    __syncthreads();
    for (at = (worker - end) & (size - 1); at < total; at += size)
      buffer[end + at] = first_values[staged[at] / ${WORD_BITS}] + staged[at] % ${WORD_BITS};
    end += total;
  }
};`;

const SEARCHES = `template <bool RIGHT, typename T, typename V> INLINE bool precedes(T element, V value) {
  return RIGHT ? element <= value : element < value;
}

// Counts the elements that precede "value", given that this lies between "first" and "first + count".
template <bool RIGHT, typename Read, typename V> INLINE i64 bisect(Read read, i64 length, V value, i64 first, i64 count) {
  while (count > 0) {
    const i64 half = count >> 1;
    if (precedes<RIGHT>(read(first + half), value)) first += half + 1, count -= half + 1;
    else count = half;
  }
  return value != value ? length : first;
}

// The first steps of a search, as a breadth-first tree in shared memory, where the nodes of a level lie in different
// banks. It holds every element of a short sequence and evenly spaced ones of a long one. The last pads it.
template <typename T, int LEVELS> struct SearchTree {
  T nodes[1 << LEVELS];

  static INLINE i64 spacing(i64 length) { return (length >> LEVELS) + 1; }

  template <typename Read> INLINE void plant(Read read, i64 length) {
    constexpr int IN_FLIGHT = 8;
    const int threads = blockDim.x * blockDim.y;
    if (length > 0) for (int first = 1 + thread_in_block(); first < 1 << LEVELS; first += IN_FLIGHT * threads) {
      T elements[IN_FLIGHT];
      EACH(turn, IN_FLIGHT) elements[turn] = read(min((first + turn * threads) * spacing(length), length) - 1);
      EACH(turn, IN_FLIGHT) {
        const int rank = first + turn * threads;
        if (rank < 1 << LEVELS) nodes[((1 << LEVELS) + rank) >> __ffs(rank)] = elements[turn];
      }
    }
    __syncthreads();
  }

  template <bool RIGHT, typename Read, typename V> INLINE i64 search(Read read, i64 length, V value) const {
    u32 node = 1;
    EACH(level, LEVELS) node = 2 * node + precedes<RIGHT>(nodes[node], value);
    const i64 first = min((node - (1 << LEVELS)) * spacing(length), length);
    return bisect<RIGHT>(read, length, value, first, spacing(length) == 1 ? 0 : min(spacing(length) - 1, length - first));
  }
};`;

const TILES = `// Copies "lines" runs of "length" elements into a tile in shared memory. All loads start before the first store.
template <int SIDE, int THREADS, typename T>
INLINE void stage_tile(T* tile, const T* buffer, i64 origin, i64 stride, int lines, int length) {
  constexpr int N = sizeof(T) == 8 ? 2 : 4, PER_LINE = SIDE / N, LINES = THREADS / PER_LINE, TURNS = (SIDE + LINES - 1) / LINES;
  const int at = threadIdx.x % PER_LINE * N, first = threadIdx.x / PER_LINE;
  Pack<T, N> packs[TURNS];
  EACH(turn, TURNS) {
    const int line = first + turn * LINES;
    packs[turn] = load_pack<N>(buffer, origin + line * stride + at, 1, line < lines ? min(length - at, N) : 0);
  }
  EACH(turn, TURNS) if (first < SIDE) EACH(lane, N) tile[(first + turn * LINES) * (SIDE + 1) + at + lane] = packs[turn][lane];
}`;

export const PREAMBLE = [TYPEDEFS, BASICS, EXTREMES, HALVES, PACKS, ATOMICS, GROUPS, SEARCHES, TILES].join("\n\n");
