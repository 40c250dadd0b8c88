// Adds a vector to its summary in one pass. The row's layout is that of summary.py, whose portable code is the
// specification. NVRTC compiles this at run time, without headers.

enum { ZEROS, NOT_A_NUMBER, INF, MASKED, MASKED_INF, MIN_ABS, MAX_ABS, SQUARES, OCTAVES };

constexpr int LOWEST_KEY = -149;
constexpr int COLUMNS = OCTAVES + 278;
constexpr int LANES = 32;
constexpr int LOADS_IN_FLIGHT = 8;
constexpr unsigned INF_BITS = 0x7f800000;
constexpr unsigned SMALLEST_NORMAL_BITS = 0x00800000;
constexpr unsigned WHOLE_WARP = 0xffffffff;

struct Float16 { unsigned short bits; };
struct BFloat16 { unsigned short bits; };

__device__ float widen(float value) { return value; }
__device__ float widen(BFloat16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ float widen(Float16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

// The e with 2^(e-1) < size <= 2^e. One less in the last bit takes a power of two into the exponent below it.
__device__ int keyOf(unsigned size) {
  if (size > SMALLEST_NORMAL_BITS) return int((size - 1) >> 23) - 126;
  return LOWEST_KEY + 32 - __clz(size - 1);
}

__device__ int columnOf(float value, unsigned size, float maskLimit) {
  if (size == 0) return ZEROS;
  if (value <= maskLimit) return size == INF_BITS ? MASKED_INF : MASKED;
  if (size >= INF_BITS) return size == INF_BITS ? INF : NOT_A_NUMBER;
  return OCTAVES + keyOf(size) - LOWEST_KEY;
}

// Doubles that are not negative sort as their bits do.
__device__ unsigned long long sortable(unsigned size) { return __double_as_longlong(__uint_as_float(size)); }

template <typename Element>
__device__ void summarise(const Element* values, long long count, float maskLimit, double* row) {
  // Most values fall in a few octaves, so each lane counts in its own bank of shared memory.
  __shared__ unsigned counts[COLUMNS][LANES];
  const int lane = threadIdx.x % LANES;
  for (int column = threadIdx.x / LANES; column < COLUMNS; column += blockDim.x / LANES) counts[column][lane] = 0;
  __syncthreads();

  unsigned smallest = INF_BITS;
  unsigned largest = 0;
  double squares = 0;
  const long long stride = (long long)gridDim.x * blockDim.x;
  for (long long first = blockIdx.x * blockDim.x + threadIdx.x; first < count; first += stride * LOADS_IN_FLIGHT) {
    Element loaded[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * stride < count) loaded[i] = values[first + i * stride];
    }
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      if (first + i * stride >= count) break;
      const float value = widen(loaded[i]);
      const unsigned size = __float_as_uint(value) & 0x7fffffff;
      const int column = columnOf(value, size, maskLimit);
      atomicAdd(&counts[column][lane], 1);
      if (column >= OCTAVES) {
        smallest = min(smallest, size);
        largest = max(largest, size);
        squares += double(value) * double(value);
      }
    }
  }

  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    smallest = min(smallest, __shfl_down_sync(WHOLE_WARP, smallest, distance));
    largest = max(largest, __shfl_down_sync(WHOLE_WARP, largest, distance));
    squares += __shfl_down_sync(WHOLE_WARP, squares, distance);
  }
  if (lane == 0 && largest > 0) {
    atomicMin((unsigned long long*)&row[MIN_ABS], sortable(smallest));
    atomicMax((unsigned long long*)&row[MAX_ABS], sortable(largest));
    atomicAdd(&row[SQUARES], squares);
  }

  __syncthreads();
  for (int column = threadIdx.x; column < COLUMNS; column += blockDim.x) {
    unsigned long long total = 0;
    for (int i = 0; i < LANES; i++) total += counts[column][(lane + i) % LANES];
    if (total > 0) atomicAdd(&row[column], double(total));
  }
}

#define ENTRY(name, Element)                                                                             \
  extern "C" __global__ void name(const Element* values, long long count, float maskLimit, double* row) { \
    summarise(values, count, maskLimit, row);                                                            \
  }

ENTRY(float32, float)
ENTRY(float16, Float16)
ENTRY(bfloat16, BFloat16)
