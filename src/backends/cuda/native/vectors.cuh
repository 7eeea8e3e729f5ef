// Vector accesses. Every buffer starts at a multiple of 16 bytes.

#ifndef FULMEN_VECTORS_CUH
#define FULMEN_VECTORS_CUH

// N neighbouring elements, moved by one instruction. Narrow ones stay in whole words until they are used, since taking
// them apart would wait for the load.
template <typename T, int N>
struct alignas(sizeof(T) * N) Vector {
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

// An array that is filled by vectors, and read by elements.
template <typename T, int N, int COUNT>
struct Vectors {
  Vector<T, N> vectors[COUNT];

  INLINE T operator[](u32 at) const { return vectors[at / N][at % N]; }
};

template <typename T, int N, int COUNT>
INLINE void load_vector(Vectors<T, N, COUNT> &target, u32 at, const T *source, i64 index, i64 stride, u32 count) {
  Vector<T, N> vector = {};
  if (count == N && stride == 1 && index % N == 0) {
    vector = *(const Vector<T, N> *)(source + index);
  } else {
    EACH(lane, N)
      if (lane < count) vector.set(lane, source[index + lane * stride]);
  }
  target.vectors[at / N] = vector;
}

template <int N, typename T>
INLINE void store_vector(T *target, const T *values) {
  Vector<T, N> vector = {};
  EACH(lane, N) vector.set(lane, values[lane]);
  *(Vector<T, N> *)target = vector;
}

template <int N, u16 (*encode)(f32), u32 (*encode_pair)(f32, f32)>
INLINE void store_halves(u16 *target, const f32 *values) {
  if constexpr (N == 1) {
    *target = encode(values[0]);
  } else {
    Vector<u16, N> vector;
    EACH(word, N / 2) vector.words[word] = encode_pair(values[2 * word], values[2 * word + 1]);
    *(Vector<u16, N> *)target = vector;
  }
}

template <int N>
INLINE void store_float16(u16 *target, const f32 *values) {
  store_halves<N, to_float16, to_float16x2>(target, values);
}

template <int N>
INLINE void store_bfloat16(u16 *target, const f32 *values) {
  store_halves<N, to_bfloat16, to_bfloat16x2>(target, values);
}

#endif
