// Tensors in host memory.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// Row-major values on the host, whose shape is all numbers. Copies of an Array share its values.
class Array {
 public:
  /// f32 of shape [0].
  Array() = default;

  /// ResourceExhausted if it does not fit in memory.
  static absl::StatusOr<Array> zeros(DType dtype, const Shape& shape);

  /// A copy of `values`, which must fill `shape` exactly.
  template <Element T>
  static absl::StatusOr<Array> from(const Shape& shape, const std::vector<T>& values) {
    return from_bytes({kDTypeOf<T>, shape}, std::as_bytes(std::span(values)));
  }

  /// Internal: an array of `bytes` themselves, which must fill `type` exactly. It holds on to `owner`, which keeps them
  /// alive. The caller sees to it that they are aligned for the type, and that nobody writes to them if they are
  /// read-only.
  static absl::StatusOr<Array> view(const TensorType& type, std::span<const std::byte> bytes,
                                    const std::shared_ptr<const void>& owner);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }

  /// The values. It throws std::invalid_argument if T is not their type.
  template <Element T = float>
  std::span<T> values() const {
    if (kDTypeOf<T> != dtype()) throw_wrong_type(kDTypeOf<T>);
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(shape().elements())};
  }
  /// Read and write one element of any type, by its row-major position. A double holds them all, except an
  /// i64 beyond 2^53. `set` converts the value as `cast` does. Both
  /// throw std::out_of_range for a position outside the array, and so does `set` for a value that an integer cannot
  /// hold.
  double at(int64_t position) const;
  void set(int64_t position, double value) const;
  /// The values in another type, or this array itself if it has that type. Floats are rounded. A value that would
  /// overflow, or an integer that would change, is an error.
  absl::StatusOr<Array> as(DType to) const;

  std::span<std::byte> bytes() const { return {data_.get(), static_cast<size_t>(type_.bytes())}; }

  /// Internal: what keeps the values alive.
  std::shared_ptr<const void> owner() const { return data_; }

  /// Rows [begin, end) of the first axis, without a copy.
  absl::StatusOr<Array> rows(int64_t begin, int64_t end) const;

 private:
  static absl::StatusOr<Array> from_bytes(const TensorType& type, std::span<const std::byte> bytes);
  [[noreturn]] void throw_wrong_type(DType asked) const;
  void require_position(int64_t position) const;

  TensorType type_{DType::kF32, {0}};
  std::shared_ptr<std::byte> data_;
};

/// Arrays by name: a data set, the weights of a network, the results of a run.
using Arrays = std::map<std::string, Array, std::less<>>;

}  // namespace lazuli
