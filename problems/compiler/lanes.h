/* Vectors of doubles, with a cell in each lane. */

#if !defined(__GNUC__) && !defined(__clang__)
#error "This file needs the vector types of GCC or Clang."
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error "Fast math would break this file's results. Add -fno-fast-math after the other options."
#endif
#ifdef __clang__
#pragma float_control(precise, on)
#pragma clang fp contract(fast)
#elif defined(__OPTIMIZE__)
/* On straight code, GCC's further passes take half as long again and gain nothing. */
#pragma GCC optimize("O1", "expensive-optimizations", "fp-contract=fast")
#endif

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 8
#define v_sqrt _mm512_sqrt_pd
#elif defined(__AVX__)
#define LANES 4
#define v_sqrt _mm256_sqrt_pd
#elif defined(__SSE2__)
#define LANES 2
#define v_sqrt _mm_sqrt_pd
#else
#define LANES 2
#define v_sqrt(x) by_lane1(sqrt, x)
#endif

typedef double V __attribute__((vector_size(8 * LANES)));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES)));

#define INLINE static inline __attribute__((always_inline, unused))
#define APART static __attribute__((noinline, unused))
#define UNUSED __attribute__((unused))
#define ROWS UNUSED V *restrict
#define ALL(x) ((double)(x) - (V){0})
#define WHERE(holds, yes, no) ((V)(((Bits)(holds) & (Bits)(yes)) | (~(Bits)(holds) & (Bits)(no))))
#define v_floor(x) by_lane1(floor, x)
#define v_ceil(x) by_lane1(ceil, x)

APART V by_lane1(double (*function)(double), V x) {
  for (int lane = 0; lane < LANES; lane++) x[lane] = function(x[lane]);
  return x;
}

APART V by_lane2(double (*function)(double, double), V x, V y) {
  for (int lane = 0; lane < LANES; lane++) x[lane] = function(x[lane], y[lane]);
  return x;
}

APART V v_entry(const double *array, V row) {
  for (int lane = 0; lane < LANES; lane++) row[lane] = array[(long)row[lane]];
  return row;
}

INLINE V v_fabs(V x) { return (V)((Bits)x & ~(Bits)ALL(-0.0)); }
INLINE V v_fmin(V a, V b) { V less = WHERE(a < b, a, b); return WHERE(b == b, less, a); }
INLINE V v_fmax(V a, V b) { V more = WHERE(a > b, a, b); return WHERE(b == b, more, a); }

/* On the heap, as a large mechanism would overflow a thread's stack. Free `*block` afterwards. */
INLINE V *new_rows(void **block, size_t count) {
  char *start = *block = malloc((count + 1) * sizeof(V));
  return start ? (V *)(start + sizeof(V) - (uintptr_t)start % sizeof(V)) : NULL;
}

/* Between a cell's row of an array and its lane's column of a table. */
INLINE void put(double *restrict column, const double *restrict row, int count) {
  for (int i = 0; i < count; i++) column[i * LANES] = row[i];
}

INLINE void get(double *restrict row, const double *restrict column, int count) {
  for (int i = 0; i < count; i++) row[i] = column[i * LANES];
}
