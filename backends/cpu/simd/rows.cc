// Copying, filling and reducing rows. A row that is not a whole number of vectors ends with a vector that overlaps the
// one before, so nothing is read past its end.
#include <hwy/cache_control.h>
#include <bit>

#include <algorithm>
#include <array>
#include <cmath>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

void copy_rows(float* out, int64_t out_row_stride, Source in, int64_t rows, int64_t columns) {
  if (columns < kLanes) return copy_short_rows(out, out_row_stride, in.data, in.row_stride, rows, columns);
  constexpr int64_t kShortRow = 64;
  constexpr int64_t kRowsAhead = 8;
  const int64_t last = columns - kLanes;
  for (int64_t row = 0; row < rows; ++row, out += out_row_stride, in.data += in.row_stride) {
    // The hardware's prefetcher does not follow short rows that are far apart.
    for (int64_t i = 0; i < std::min(columns, kShortRow); i += kMaxLanes) {
      __builtin_prefetch(in.data + kRowsAhead * in.row_stride + i);
    }
    for (int64_t i = 0; i < last; i += kLanes) store(load(in.data + i), out + i);
    store(load(in.data + last), out + last);
  }
}

void stream(float* out, const float* in, int64_t count) {
  // Only whole cache lines are streamed. The partial lines at both ends get ordinary stores, since the rest of them is
  // written at another time.
  const auto floats_to_next_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(out) / sizeof(float) % kMaxLanes);
  const int64_t before = std::min(count, floats_to_next_line);
  const int64_t end = before + (count - before) / kMaxLanes * kMaxLanes;
  std::copy_n(in, before, out);
  for (int64_t i = before; i < end; i += kLanes) hn::Stream(load(in + i), kFloats, out + i);
  std::copy(in + end, in + count, out + end);
}

void broadcast_rows(float* out, int64_t out_row_stride, Source values, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, out += out_row_stride) {
    const Vector value = splat(values.data[row * values.row_stride]);
    for (int64_t i = 0; i < columns; i += kLanes) store(value, out + i);
  }
}

void iota(float* out, int32_t first, int32_t step, int64_t count) {
  std::array<uint32_t, kLanes> start;
  for (uint32_t lane = 0; lane < kLanes; ++lane) start[lane] = first + lane * step;
  const hn::RebindToUnsigned<Floats> wrapping;
  auto values = hn::LoadU(wrapping, start.data());
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::BitCast(kFloats, values), out + i);
    values = hn::Add(values, hn::Set(wrapping, static_cast<uint32_t>(kLanes * step)));
  }
}

HWY_INLINE float sum_of(const float* in, int64_t count) {
  float total = 0;
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) total += in[i];
    return total;
  }

  // Four sums hide the latency of an addition. The first starts with the last elements, which do not fill a vector.
  const int64_t rest = count % kLanes;
  Vector a = hn::IfThenZeroElse(hn::FirstN(kFloats, kLanes - rest), load(in + count - kLanes));
  Vector b = splat(0);
  Vector c = b;
  Vector d = b;
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    a = hn::Add(a, load(in + i));
    b = hn::Add(b, load(in + i + kLanes));
    c = hn::Add(c, load(in + i + 2 * kLanes));
    d = hn::Add(d, load(in + i + 3 * kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) a = hn::Add(a, load(in + i));
  return sum_of_lanes(hn::Add(hn::Add(a, b), hn::Add(c, d)));
}

HWY_INLINE float max_of_lanes(Vector values) {
#if HWY_TARGET == HWY_EMU128
  // For emulated vectors, Highway starts from the lowest finite float, and would give that for lanes of only -inf.
  if (hn::AllTrue(kFloats, hn::Eq(values, hn::Set(kFloats, -INFINITY)))) return -INFINITY;
#endif
  return hn::GetLane(hn::MaxOfLanes(kFloats, values));
}

/// Highway's Max may drop a NaN, so those are tracked separately.
HWY_INLINE float max_of(const float* in, int64_t count) {
  if (count < kLanes) {
    float largest = in[0];
    bool any_nan = false;
    for (int64_t i = 0; i < count; ++i) {
      largest = std::max(largest, in[i]);
      any_nan |= std::isnan(in[i]);
    }
    return any_nan ? NAN : largest;
  }
  Vector largest = load(in + count - kLanes);
  auto is_nan = hn::IsNaN(largest);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const Vector a = load(in + i);
    const Vector b = load(in + i + kLanes);
    const Vector c = load(in + i + 2 * kLanes);
    const Vector d = load(in + i + 3 * kLanes);
    largest = hn::Max(largest, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    is_nan = hn::Or(is_nan, hn::Or(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::Or(hn::IsNaN(c), hn::IsNaN(d))));
  }
  for (; i + kLanes <= count; i += kLanes) {
    largest = hn::Max(largest, load(in + i));
    is_nan = hn::Or(is_nan, hn::IsNaN(load(in + i)));
  }
  return hn::AllFalse(kFloats, is_nan) ? max_of_lanes(largest) : NAN;
}

void reduce_rows(Opcode combine, float* out, Source in, int64_t rows, int64_t columns, bool resume) {
  for (int64_t row = 0; row < rows; ++row, in.data += in.row_stride) {
    if (combine == Opcode::kAdd) {
      const float sum = sum_of(in.data, columns);
      out[row] = resume ? out[row] + sum : sum;
    } else {
      const float largest = max_of(in.data, columns);
      if (!resume || largest > out[row] || std::isnan(largest)) out[row] = largest;
    }
  }
}

/// Without their signs, floats are ordered as their bits are, with NaN above infinity. So a maximum of integers finds
/// every bad value in two instructions a vector.
float largest_magnitude(const float* values, int64_t count) {
  if (count < kLanes) {
    int32_t bits = 0;
    for (int64_t i = 0; i < count; ++i) bits = std::max(bits, std::bit_cast<int32_t>(std::abs(values[i])));
    return std::bit_cast<float>(bits);
  }

  const auto magnitude_at = [&](int64_t i) HWY_ATTR { return hn::BitCast(kInts, hn::Abs(load(values + i))); };
  auto largest = magnitude_at(count - kLanes);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const auto first_pair = hn::Max(magnitude_at(i), magnitude_at(i + kLanes));
    const auto second_pair = hn::Max(magnitude_at(i + 2 * kLanes), magnitude_at(i + 3 * kLanes));
    largest = hn::Max(largest, hn::Max(first_pair, second_pair));
  }
  for (; i + kLanes <= count; i += kLanes) largest = hn::Max(largest, magnitude_at(i));
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, largest)));
}

bool all_in_range(const int32_t* indices, int64_t count, uint32_t limit) {
  const auto highest_valid = static_cast<int32_t>(limit - 1);
  auto lowest = hn::Set(kInts, -1);
  auto highest = lowest;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    lowest = hn::Min(lowest, hn::LoadU(kInts, indices + i));
    highest = hn::Max(highest, hn::LoadU(kInts, indices + i));
  }
  const auto is_bad = hn::Or(hn::Lt(lowest, hn::Set(kInts, -1)), hn::Gt(highest, hn::Set(kInts, highest_valid)));
  const auto is_valid = [=](int32_t index) { return index >= -1 && index <= highest_valid; };
  return hn::AllFalse(kInts, is_bad) && std::all_of(indices + i, indices + count, is_valid);
}

}  // namespace

void add_rows(Primitives* table) {
  table->copy_rows = copy_rows;
  table->transpose = transpose;
  table->stream = stream;
  table->finish_streams = [] { hwy::FlushStream(); };
  table->broadcast_rows = broadcast_rows;
  table->iota = iota;
  table->reduce_rows = reduce_rows;
  table->all_in_range = all_in_range;
  table->largest_magnitude = largest_magnitude;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller row_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_rows); }
}  // namespace lazuli::cpu
#endif
