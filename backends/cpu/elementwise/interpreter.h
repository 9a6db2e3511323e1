#pragma once

#include "lazuli/backends/cpu/elementwise/bytecode.h"
#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// A rectangle of the plane that two axes span, counted from where the cursors stand.
struct Strip {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// In an epilogue, this rectangle of the product.
  float* product = nullptr;
  int64_t product_row_stride = 0;

  int64_t elements() const { return rows * columns; }
};

/// Interprets a formula. Each step is a vector loop over a whole strip, so deciding what to do next costs little, and
/// intermediate values stay in the first-level cache.
class VectorInterpreter {
 public:
  /// In an epilogue, Strip::product holds the formula's value `product`.
  VectorInterpreter(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                    int product = kNoValue);

  /// It uses this much at the start of Call::scratch.
  int64_t scratch_bytes() const;
  double cycles_per_point() const { return cycles_per_point_; }

  /// The largest strip in a plane of this many columns.
  int64_t strip_columns() const { return strip_columns_; }
  int64_t strip_rows(int64_t columns) const {
    return std::max<int64_t>(1, kStripElements / home_row_stride(std::min(columns, strip_columns_)));
  }

  /// Computes what is the same all over the plane. It must come first.
  void begin_plane(const Call& call) const;
  /// Computes and stores one strip. For a reduce kernel it returns the result instead.
  Source run_strip(const Call& call, const Strip& strip) const;
  /// Runs a rectangle of any size, strip by strip.
  void run_area(const Call& call, const Strip& area) const;

  /// Where `strip` lies in a view.
  Block block_of(const Call& call, int view, const Strip& strip) const {
    const int64_t row_stride = strides_(view, axes_.row);
    const int64_t column_stride = strides_(view, axes_.column);
    return {call.cursors[view].floats() + strip.row * row_stride + strip.column * column_stride, row_stride,
            column_stride, strip.rows, strip.columns};
  }

 private:
  int64_t home_row_stride(int64_t columns) const { return axes_.joins_rows ? columns : std::max(columns, simd_.lanes); }
  /// Whether a loop can work on the block where it lies.
  bool is_usable(const Block& block) const;

  void run_steps(const Call& call, const Strip& strip, std::span<const int> steps) const;
  Source compute(const Call& call, const VectorInstruction& step, const Strip& strip, float* home) const;
  Source load(const Block& block, const VectorInstruction& step, float* home) const;
  Source load_positions(const Call& call, const VectorInstruction& step, const Strip& strip, float* home) const;
  void store(const Call& call, const VectorInstruction& step, const Strip& strip, Source values) const;

  const Primitives& simd_;
  Strides strides_;
  StripAxes axes_;
  int64_t strip_columns_ = kStripElements;
  Bytecode code_;
  /// Scratch memory holds a Source for each step, and from here the registers.
  int64_t registers_offset_;
  /// In a row kernel, an input and an output that are fetched ahead, since each is moved in one short burst.
  int fetched_input_ = kNoValue;
  int fetched_output_ = kNoValue;
  double cycles_per_point_ = 0;
};

}  // namespace lazuli::cpu
