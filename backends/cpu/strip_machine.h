#pragma once

#include "lazuli/backends/cpu/blocks.h"
#include "lazuli/backends/cpu/routine.h"
#include "lazuli/backends/cpu/strip_code.h"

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
class StripMachine {
 public:
  static constexpr int64_t kStripElements = 1024;

  StripMachine(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis);

  /// It uses this much at the start of Call::scratch.
  int64_t scratch_bytes() const;
  double cycles_per_point() const { return cycles_per_point_; }

  /// The largest strip in a plane of this many columns. Wide rows go one at a time, which needs no copies.
  int64_t strip_rows(int64_t columns) const { return columns >= kStripElements / 4 ? 1 : kStripElements / columns; }
  int64_t strip_columns() const { return strip_elements_; }

  /// Computes what is the same all over the plane. It must come first.
  void begin_plane(const Call& call) const;
  /// Computes and stores one strip. For a reduce kernel it returns the result instead, row by row.
  const float* run_strip(const Call& call, const Strip& strip) const;
  /// Runs a rectangle of any size, strip by strip.
  void run_area(const Call& call, const Strip& area) const;

  /// Where `strip` lies in a view.
  Block block_of(const Call& call, int view, const Strip& strip) const;

 private:
  void run_steps(const Call& call, const Strip& strip, int begin, int end) const;
  const float* load(const Block& block, const StripStep& step, float* home) const;
  void load_positions(const Call& call, const StripStep& step, const Strip& strip, float* home) const;
  void store(const Call& call, const StripStep& step, const Strip& strip, Source values) const;

  const Primitives& simd_;
  Strides strides_;
  int row_axis_;
  int column_axis_;
  int64_t strip_elements_;
  StripCode code_;
  /// Scratch memory holds a Source for each step, and from here the registers.
  int64_t registers_offset_;
  double cycles_per_point_ = 0;
};

}  // namespace lazuli::cpu
