// The shapes and types of tensors.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <utility>

#include "lazuli/device/tensor/dim.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli {

inline constexpr int kMaxRank = 8;
/// The most elements in one tensor, its batch included.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

using Sizes = absl::InlinedVector<int64_t, 4>;

/// The sizes of a row-major tensor. In a graph any may be free, as in {kBatch, Dim("length"), 64}. An unbatched tensor
/// is not a batch of one.
class Shape {
 public:
  /// A scalar.
  Shape() = default;
  Shape(std::initializer_list<Dim> sizes) {
    for (const Dim size : sizes) sizes_.push_back(size.size());
  }
  explicit Shape(Sizes sizes) : sizes_(std::move(sizes)) {}

  const Sizes& sizes() const { return sizes_; }
  int rank() const { return static_cast<int>(sizes_.size()); }
  /// A negative axis counts from the end, and one out of range throws std::out_of_range. The exception is a scalar,
  /// which is also the shape of a TensorRef that failed: it gives -1, a size that every operation refuses, so that
  /// building goes on to report the first error.
  int64_t operator[](int axis) const { return axis >= 0 && axis < rank() ? sizes_[axis] : size_from_end(axis); }
  /// The same size, for arithmetic that also works if it is free.
  Dim dim(int axis) const { return (*this)[axis]; }

  /// Whether the first size is the batch.
  bool batched() const { return !sizes_.empty() && sizes_[0] == kBatch; }

  /// The number of elements at a batch size; by default, in one sample. It throws std::invalid_argument if another size
  /// is free.
  int64_t elements(int64_t batch = 1) const;
  /// The product of all sizes, whatever they are.
  Dim count() const;
  /// Whether all sizes are numbers.
  bool is_fixed() const;
  /// Whether they are, except that the first may be the batch. Kernels work on such shapes.
  bool is_fixed_per_sample() const;
  /// This shape with a number in place of kBatch.
  Shape at_batch(int64_t batch) const;
  /// This shape with `replace(name)` for each free dimension.
  Shape substituted(absl::FunctionRef<Dim(Dim name)> replace) const;

  /// "[batch, 784]".
  std::string to_string() const;

  bool operator==(const Shape& other) const = default;

 private:
  int64_t size_from_end(int axis) const;

  Sizes sizes_;
};

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t bytes(int64_t batch = 1) const { return shape.elements(batch) * size_of(dtype); }
  /// "f32[batch, 784]".
  std::string to_string() const { return name_of(dtype) + shape.to_string(); }
  bool operator==(const TensorType& other) const = default;
};

}  // namespace lazuli
