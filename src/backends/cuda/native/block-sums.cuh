// A block's tile of sums in its threads' registers, for each way to multiply. A part of block-gemm.cuh.
//
// - add(stage, meanwhile) adds a stage's product. On return, only the last IN_FLIGHT stages may still be read.
// - begin() comes before the first add, and finish() after the last.
// - each_pair(use) calls use(row, column, other_column, sum, other_sum) for all of a thread's sums.

#if MULTIPLIER == WGMMA

// The operands for so many sums from `sums[j]` on, and their names.
#define SUMS_4(j) "+f"(sums[j]), "+f"(sums[j + 1]), "+f"(sums[j + 2]), "+f"(sums[j + 3])
#define SUMS_16(j) SUMS_4(j), SUMS_4(j + 4), SUMS_4(j + 8), SUMS_4(j + 12)
#define SUMS_32(j) SUMS_16(j), SUMS_16(j + 16)
#define SUMS_64(j) SUMS_32(j), SUMS_32(j + 32)
#define SUMS_128(j) SUMS_64(j), SUMS_64(j + 64)
#define TEN(tens)                                                                                                      \
  ", %" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens "7, %" #tens  \
  "8, %" #tens "9"
#define FIRST_TEN "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9"
#if IS_HALF
#define WGMMA_FORM "k16.f32." PTX_TYPE "." PTX_TYPE
#define TRANSPOSITIONS(a, b) ", %" #a ", %" #b
#else
#define WGMMA_FORM "k8.f32.tf32.tf32"
#define TRANSPOSITIONS(a, b)
#endif
// After the operands come: to add to the sums, their signs, and whether each is transposed.
#define START_WGMMA(columns, count, operands, a_flag, b_flag)                                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns WGMMA_FORM " " operands                                    \
               ", 1, 1, 1" TRANSPOSITIONS(a_flag, b_flag) ";"                                                          \
               : SUMS_##count(0)                                                                                       \
               : "l"(a), "l"(b), "n"(A_TRANSPOSED), "n"(B_TRANSPOSED))

// Hopper's tensor cores read shared memory themselves. Four warps make a warpgroup, which takes 64 rows at a time.
struct Sums {
  static constexpr int PARTS = TILE_ROWS / 16 / WARPS, OWN = TILE_COLUMNS / 2;
  f32 parts[PARTS][OWN] = {};

  // The address, the distance to the next band and to the next 8 rows, each in units of 16 bytes, and the swizzle.
  template <int LINES, bool TRANSPOSED>
  static INLINE u64 descriptor(const Panel<LINES, TRANSPOSED> &panel, u32 line, u32 depth) {
    const u32 offset = line * 8 + (TRANSPOSED ? depth * 8 : depth / VECTOR);
    return (shared_address(&panel) / 16 % (1 << 14) + offset + (DEPTH * 8 << 16)) | 64ULL << 32 | 1ULL << 62;
  }

  static INLINE void start(f32 (&sums)[OWN], u64 a, u64 b) {
#if TILE_COLUMNS == 32
    START_WGMMA(32, 16, "{" FIRST_TEN ", %10, %11, %12, %13, %14, %15}, %16, %17", 18, 19);
#elif TILE_COLUMNS == 64
    START_WGMMA(64, 32, "{" FIRST_TEN TEN(1) TEN(2) ", %30, %31}, %32, %33", 34, 35);
#elif TILE_COLUMNS == 128
    START_WGMMA(128, 64, "{" FIRST_TEN TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) ", %60, %61, %62, %63}, %64, %65", 66, 67);
#else
    START_WGMMA(256, 128,
                "{" FIRST_TEN TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10)
                    TEN(11) ", %120, %121, %122, %123, %124, %125, %126, %127}, %128, %129",
                130, 131);
#endif
  }

  // Keeps the compiler from moving other uses of the registers past this place.
  INLINE void begin() {
    EACH(part, PARTS)
      EACH(j, OWN) asm volatile("" : "+f"(parts[part][j])::"memory");
  }

  template <typename Meanwhile>
  INLINE void add(const Stage &stage, Meanwhile meanwhile) {
    // The shuffle tells the compiler that all lanes agree.
    const u32 first = __shfl_sync(~0u, threadIdx.x / 128, 0) * PARTS * 64;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    EACH(k, 4)
      EACH(part, PARTS)
        start(parts[part], descriptor(stage.a, first + 64 * part, 2 * VECTOR * k),
              descriptor(stage.b, 0, 2 * VECTOR * k));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    meanwhile();
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(IN_FLIGHT) : "memory");
  }

  INLINE void finish() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    begin();
  }

  template <typename Use>
  INLINE void each_pair(Use use) {
    const int row = threadIdx.x / 128 * PARTS * 64 + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
    EACH(pair, OWN / 2)
      EACH(part, PARTS) {
        const int column = pair / 2 * 8 + threadIdx.x % 4 * 2;
        use(row + 64 * part + pair % 2 * 8, column, column + 1, parts[part][2 * pair], parts[part][2 * pair + 1]);
      }
  }
};

#elif MULTIPLIER == MMA

// Each warp feeds the tensor cores from its registers: 16-bit floats as they are, and float32 rounded to TF32.
struct Sums {
  static constexpr int ACROSS = TILE_COLUMNS > 32 ? 2 : 1;
  static constexpr int ROWS = TILE_ROWS / (WARPS / ACROSS), COLUMNS = TILE_COLUMNS / ACROSS;
  f32 squares[ROWS / 16][COLUMNS / 8][4] = {};

  static INLINE int first_row() { return threadIdx.x / 32 / ACROSS * ROWS; }
  static INLINE int first_column() { return threadIdx.x / 32 % ACROSS * COLUMNS; }

  // Of 16 lines and two vectors of depth. Word i has the half i % 2 of the lines, and the half i / 2 of the depth.
  template <int LINES, bool TRANSPOSED>
  static INLINE void read(u32 (&words)[4], const Panel<LINES, TRANSPOSED> &panel, int line, int depth) {
    const int lane = threadIdx.x % 32;
#define LOAD_SQUARES(modifier, row)                                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"                          \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                                        \
               : "r"(shared_address(row)))
    if (!TRANSPOSED) LOAD_SQUARES("", panel.at(line + lane % 16, depth + lane / 16 * VECTOR));
    else if (VECTOR == 8) LOAD_SQUARES(".trans", panel.at(line + lane / 8 % 2 * 8, depth + lane / 16 * 8 + lane % 8));
    else
      EACH(i, 4) words[i] = *(const u32 *)panel.at(line + i % 2 * 8 + lane / 4, depth + i / 2 * 4 + lane % 4);
    if (VECTOR == 4)
      EACH(i, 4) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[i]) : "f"(__uint_as_float(words[i])));
  }

  template <typename Meanwhile>
  INLINE void add(const Stage &stage, Meanwhile meanwhile) {
    meanwhile();
    EACH(k, 4) {
      u32 a[ROWS / 16][4], b[4];
      EACH(m, ROWS / 16) read(a[m], stage.a, first_row() + 16 * m, 2 * VECTOR * k);
      EACH(n, COLUMNS / 8) {
        if (n % 2 == 0) read(b, stage.b, first_column() + 8 * n, 2 * VECTOR * k);
        EACH(m, ROWS / 16) DTYPE::mma(squares[m][n], a[m], b[n % 2], b[n % 2 + 2]);
      }
    }
  }

  INLINE void begin() {}
  INLINE void finish() {}

  template <typename Use>
  INLINE void each_pair(Use use) {
    EACH(n, COLUMNS / 8)
      EACH(i, ROWS / 8) {
        const int column = first_column() + 8 * n + threadIdx.x % 4 * 2;
        f32 *const pair = squares[i / 2][n] + i % 2 * 2;
        use(first_row() + 8 * i + threadIdx.x % 32 / 4, column, column + 1, pair[0], pair[1]);
      }
  }
};

#else

// Plain multiply-adds, which lose no precision. The threads are a grid, and each reads whole vectors.
struct Sums {
  static constexpr int ACROSS = TILE_COLUMNS > 64 ? 16 : 8, DOWN = BLOCK_THREADS / ACROSS;
  static constexpr int ROWS = TILE_ROWS / DOWN, COLUMNS = TILE_COLUMNS / ACROSS;
  Sum at[ROWS][COLUMNS] = {};

  // The line i of the thread that is `place` among `threads`.
  static INLINE int line(int i, int place, int threads, bool is_transposed) {
    return is_transposed ? (i / VECTOR * threads + place) * VECTOR + i % VECTOR : i * threads + place;
  }
  static INLINE int row(int i) { return line(i, threadIdx.x / ACROSS, DOWN, A_TRANSPOSED); }
  static INLINE int column(int j) { return line(j, threadIdx.x % ACROSS, ACROSS, B_TRANSPOSED); }

  // The element `lane` after the depth k, of a thread's line i. Reads of the same vector become one.
  template <int LINES, bool TRANSPOSED>
  static INLINE Element read(const Panel<LINES, TRANSPOSED> &panel, int (*line_of)(int), int i, int k, int lane) {
    const Element *const start = TRANSPOSED ? panel.at(line_of(i - i % VECTOR), k + lane) : panel.at(line_of(i), k);
    const Vector<Element, VECTOR> vector = *(const Vector<Element, VECTOR> *)start;
    return vector[TRANSPOSED ? i % VECTOR : lane];
  }

  template <typename Meanwhile>
  INLINE void add(const Stage &stage, Meanwhile meanwhile) {
    meanwhile();
#pragma unroll 1
    for (int k = 0; k < DEPTH; k += VECTOR) {
      Element a[ROWS][VECTOR];
      EACH(i, ROWS)
        EACH(lane, VECTOR) a[i][lane] = read(stage.a, row, i, k, lane);
      EACH(j, COLUMNS)
        EACH(lane, VECTOR) {
          const Element b = read(stage.b, column, j, k, lane);
          EACH(i, ROWS) at[i][j] = fma(a[i][lane], b, at[i][j]);
        }
    }
  }

  INLINE void begin() {}
  INLINE void finish() {}

  template <typename Use>
  INLINE void each_pair(Use use) {
    EACH(pair, COLUMNS / 2)
      EACH(i, ROWS) use(row(i), column(2 * pair), column(2 * pair + 1), at[i][2 * pair], at[i][2 * pair + 1]);
  }
};

#endif
