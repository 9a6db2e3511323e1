// The C function of one kernel, while it is written. Its parameters are the tensors, so kernels that differ only in
// those share a function, as the layers of a transformer do.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/export_c/c_text.h"
#include "lazuli/export_c/weights.h"

namespace lazuli::export_c {

/// A tensor of a plan, as the exported code reaches it.
struct Location {
  /// Its shape is all numbers.
  TensorType type;
  /// Unless it is a weight, an expression that points to its bytes.
  std::string address;
  /// A weight gets its place only when a kernel reads it, since a matmul wants it in another layout.
  std::optional<Array> weight;
  /// What tells a weight from all others.
  std::string key;

  std::string address_in(Weights& weights) const;
};

using Axes = std::vector<int>;

class KernelFunction {
 public:
  /// The tensors and the weights have to outlive it.
  KernelFunction(Kernel kernel, int64_t batch, std::span<const Location> tensors, Weights& weights)
      : kernel_(std::move(kernel)), batch_(batch), tensors_(tensors), weights_(weights) {
    if (kernel_.batched) kernel_.extents[0] *= batch;
  }

  /// Its extents are those of the whole batch.
  const Kernel& kernel() const { return kernel_; }
  Weights& weights() const { return weights_; }
  const Location& location_of(const View& view) const { return tensors_[view.tensor]; }

  // ---- Loops. The coordinate along axis 2 is called i2, and an axis of one point has none.

  /// Those of more than one point for which `is_wanted` holds.
  Axes axes_where(const auto& is_wanted) const {
    Axes axes;
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (kernel_.extents[axis] != 1 && is_wanted(axis)) axes.push_back(axis);
    }
    return axes;
  }
  Axes all_axes() const {
    return axes_where([](int /*axis*/) { return true; });
  }
  int64_t count_points(const Axes& axes) const;
  static std::string coordinate(int axis) { return absl::StrCat("i", axis); }
  /// Opens a loop for each axis.
  void open_loops(const Axes& axes);
  /// Declares the coordinate, which need not be used.
  void set_coordinate(int axis, const std::string& value);

  // ---- Tensors. These return expressions.

  /// The parameter that points to the view's tensor.
  std::string pointer(const View& view);
  /// Where the view stands at the current point. Along any axes but the given ones, that is the first.
  std::string position(const View& view) const { return position(view, all_axes()); }
  std::string position(const View& view, const Axes& axes) const;
  /// `shift` is added to the position.
  std::string element(const View& view, const std::string& shift = "");
  void store(const View& view, const std::string& value, const std::string& shift = "");

  /// A further parameter, for weights that have been placed in another form.
  std::string add_weights(const std::string& name, DType dtype, int64_t offset);
  /// A further parameter, for memory that the function has to itself.
  std::string add_work_memory(const std::string& name, DType dtype, int64_t elements);

  // ---- Formulas. Value 5 is called v5.

  /// Declares those of `values` that are not `known`, and what they need. The contraction's sum is called `product`.
  void compute(std::span<const int> values, const std::set<int>& known = {});
  /// A value that has been computed, or a constant.
  std::string value(int number) const;
  /// Computes the results at the current point, and stores them.
  void store_results();

  // ---- The result.

  /// "const float* restrict in0, ...", and the same without types.
  std::string parameters() const;
  std::string parameter_names() const;
  /// What a call passes for them.
  std::string arguments() const;
  int64_t work_bytes() const { return work_bytes_; }

  Code code;
  /// An inline function that `code` calls, or nothing. Its name is kHelperName, until the function has its own.
  std::string helper;
  static constexpr const char* kHelperName = "@_tile";

 private:
  struct Parameter {
    int tensor;
    std::string type;
    std::string name;
    std::string argument;
  };

  std::string expression_of(const Instruction& instruction);

  Kernel kernel_;
  int64_t batch_;
  std::span<const Location> tensors_;
  Weights& weights_;
  std::vector<Parameter> parameters_;
  int64_t work_bytes_ = 0;
};

/// "max_f32(a, b)": a call of the runtime's function for an opcode, or plain arithmetic.
std::string combination(Opcode opcode, DType dtype, const std::string& a, const std::string& b);

}  // namespace lazuli::export_c
