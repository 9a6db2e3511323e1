#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// A number for each spatial axis, as in {height, width}, or one for them all.
class PerAxis {
 public:
  PerAxis(int64_t all) : values_{all} {}  // NOLINT(google-explicit-constructor)
  PerAxis(std::initializer_list<Dim> each) : values_(Shape(each).sizes()) {}
  explicit PerAxis(Sizes each) : values_(std::move(each)) {}

  /// With one number repeated for `count` axes. A list of another length stays as it is.
  Sizes for_axes(int count) const { return values_.size() == 1 ? Sizes(count, values_[0]) : values_; }

 private:
  Sizes values_;
};

}  // namespace lazuli
