/* A row of floats has a lane for each cell of four tables. */
typedef float Half __attribute__((vector_size(8 * LANES), may_alias));
typedef float Quarter __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t HalfBits __attribute__((vector_size(8 * LANES)));

APART void narrow(const V *doubles, int table, int tables, Half *floats, int count) {
  for (int i = 0; i < count; i++)
    for (int t = 0; t < 4; t++)
      ((Quarter *)floats)[4 * i + t] =
          t < tables ? __builtin_convertvector(doubles[t * table + i], Quarter) : (Quarter){0};
}

APART void widen(V *doubles, int table, int tables, const Half *floats, int count) {
  for (int i = 0; i < count; i++)
    for (int t = 0; t < tables; t++)
      doubles[t * table + i] = __builtin_convertvector(((const Quarter *)floats)[4 * i + t], V);
}

#define PICK(holds, yes, no) (Half)(((holds) & (HalfBits)(yes)) | (~(holds) & (HalfBits)(no)))

/* x times a gate, which is 1/2 plus an odd polynomial of x, cut off at the reach. */
INLINE Half gated(Half x, float reach, const float *coefficients, int count) {
  Half high = reach - (Half){0}, cut = PICK(x > -high, x, -high), slope = *coefficients - (Half){0};
  cut = PICK(cut < high, cut, high);
  for (int i = 1; i < count; i++)
    slope = slope * (cut * cut * (2 / (reach * reach)) - 1) + coefficients[i];
  return x * (cut * slope + 0.5f);
}

/* Six units at a time, whose sums fill the registers. Those past the end repeat the last. */
#define EACH_UNIT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5)
#define BEGIN_UNIT(k) \
  const long unit##k = first + k < units ? first + k : units - 1; \
  const float *weights##k = weights + unit##k * inputs; \
  Half low##k = biases[unit##k] - (Half){0}, high##k = low##k;
#define ADD_TO_UNIT(k) low##k += weights##k[i] * x[2 * i], high##k += weights##k[i] * x[2 * i + 1];
#define END_UNIT(k) y[2 * unit##k] = low##k, y[2 * unit##k + 1] = high##k;

APART void layer(const Half *x, long inputs, const float *weights, const float *biases, Half *y,
                 long units, float reach, const float *coefficients, int count) {
  for (long first = 0; first < units; first += 6) {
    EACH_UNIT(BEGIN_UNIT)
    for (long i = 0; i < inputs; i++) { EACH_UNIT(ADD_TO_UNIT) }
    EACH_UNIT(END_UNIT)
  }
  for (long i = 0; count && i < 2 * units; i++) y[i] = gated(y[i], reach, coefficients, count);
}
