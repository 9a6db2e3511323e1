// Walking a kernel's domain, and reading and writing through its views, one element at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include "lazuli/backends/host/host_backend.h"
#include "lazuli/backends/reference/reference_arithmetic.h"

namespace lazuli::reference {

/// A point of a domain.
using Coordinates = Sizes;

class KernelAccess {
 public:
  using AxisFilter = absl::FunctionRef<bool(int axis)>;
  using Visitor = absl::FunctionRef<void(const Coordinates&)>;

  KernelAccess(const Kernel& kernel, const Launch& launch) : kernel_(kernel), launch_(launch) {}

  Coordinates origin() const { return Coordinates(kernel_.rank(), 0); }

  /// Visits the points that differ from `point` only along the axes that `moves` picks, in row-major order. Along
  /// those axes `point` has to be at 0.
  void for_each_point(Coordinates point, AxisFilter moves, Visitor visit) const {
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (moves(axis) && kernel_.extent(axis, launch_.batch) == 0) return;
    }
    do {
      visit(point);
    } while (advance(point, moves));
  }

  void for_each_point(Visitor visit) const {
    for_each_point(origin(), [](int) { return true; }, visit);
  }

  /// The element of its tensor that `view` shows at `point`.
  static int64_t position(const View& view, const Coordinates& point) {
    int64_t position = view.offset;
    for (size_t axis = 0; axis < point.size(); ++axis) position += view.strides[axis] * point[axis];
    return position;
  }

  Exact read_exactly(const View& view, int64_t at) const {
    if (view.tensor == kPositions) return static_cast<Exact>(at);
    return view.dtype == DType::kI64 ? static_cast<Exact>(elements<int64_t>(view)[at]) : read(view, at);
  }

  /// It may round an i64.
  double read(const View& view, int64_t at) const {
    if (view.tensor == kPositions) return static_cast<double>(at);
    // clang-format off
    switch (view.dtype) {
      case DType::kF32: return elements<float>(view)[at];
      case DType::kF64: return elements<double>(view)[at];
      case DType::kI32: return elements<int32_t>(view)[at];
      case DType::kI64: return static_cast<double>(elements<int64_t>(view)[at]);
      case DType::kF16:
      case DType::kBf16: return decode(view.dtype, elements<uint16_t>(view)[at]);
      case DType::kI8: return elements<int8_t>(view)[at];
      case DType::kU8:
      case DType::kBool: return elements<uint8_t>(view)[at];
    }
    // clang-format on
    return 0;
  }

  /// It adds to the element if the view accumulates. A narrow type must have the value.
  void write(const View& view, int64_t at, Exact value) const {
    if (view.accumulate) value = static_cast<double>(value) + read(view, at);
    // clang-format off
    switch (view.dtype) {
      case DType::kF32: elements<float>(view)[at] = static_cast<float>(value); break;
      case DType::kF64: elements<double>(view)[at] = static_cast<double>(value); break;
      case DType::kI32: elements<int32_t>(view)[at] = static_cast<int32_t>(value); break;
      case DType::kI64: elements<int64_t>(view)[at] = static_cast<int64_t>(value); break;
      case DType::kF16:
      case DType::kBf16: elements<uint16_t>(view)[at] = encode(view.dtype, static_cast<double>(value)); break;
      case DType::kI8: elements<int8_t>(view)[at] = static_cast<int8_t>(value); break;
      case DType::kU8:
      case DType::kBool: elements<uint8_t>(view)[at] = static_cast<uint8_t>(value); break;
    }
    // clang-format on
  }

  double read(const View& view, const Coordinates& point) const { return read(view, position(view, point)); }
  void write(const View& view, const Coordinates& point, Exact value) const {
    write(view, position(view, point), value);
  }

 private:
  /// Counts `point` up like an odometer, and says whether there was a next point.
  bool advance(Coordinates& point, AxisFilter moves) const {
    for (int axis = kernel_.rank() - 1; axis >= 0; --axis) {
      if (!moves(axis)) continue;
      if (++point[axis] < kernel_.extent(axis, launch_.batch)) return true;
      point[axis] = 0;
    }
    return false;
  }

  template <typename T>
  T* elements(const View& view) const {
    return reinterpret_cast<T*>(host_pointer(launch_.tensors[view.tensor]));
  }

  const Kernel& kernel_;
  const Launch& launch_;
};

}  // namespace lazuli::reference
