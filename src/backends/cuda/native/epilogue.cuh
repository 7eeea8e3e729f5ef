// How a kernel stores whole vectors of its result: by way of the epilogue that routines/epilogue.ts may have defined.

#ifndef FULMEN_EPILOGUE_CUH
#define FULMEN_EPILOGUE_CUH

#ifndef HAS_EPILOGUE
#define HAS_EPILOGUE 0
struct Epilogue {
  i64 unused;
  static constexpr int VECTORS = 4;
  static constexpr bool IS_IN_PLACE = false;
  template <typename... Rest>
  INLINE void run(Rest...) const {}
};
#endif

// The vectors are all at one column of the contiguous `result`. Each is at an offset, or does not exist if that is
// negative.
template <typename T, int N>
INLINE void store_finished(T *result, const Epilogue &epilogue, const i64 (&offsets)[Epilogue::VECTORS], int column,
                           const Vector<T, N> (&vectors)[Epilogue::VECTORS]) {
  static_assert(N == 2 || N == 4 || N == 8, "the shift divides by N");
  i32 places[Epilogue::VECTORS];
  T elements[Epilogue::VECTORS * N];
  EACH(i, Epilogue::VECTORS) {
    places[i] = offsets[i] >> (N / 4 + 1);
    EACH(lane, N) elements[i * N + lane] = vectors[i][lane];
    if (!Epilogue::IS_IN_PLACE && offsets[i] >= 0) *(Vector<T, N> *)(result + offsets[i]) = vectors[i];
  }
  epilogue.run(places, column & -N, elements);
}

#endif
