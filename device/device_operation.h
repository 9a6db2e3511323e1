// The level between graphs and kernels.
#pragma once

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "lazuli/device/shape.h"

namespace lazuli {

class Recorder;

/// A tensor as a DeviceOperation is given it.
struct Operand {
  int tensor = 0;
  TensorType type;
  /// The number of samples, if the shape is batched. Only checks may use it: kernels serve every batch size.
  int64_t batch = 0;
  /// For an output: add to the tensor instead of overwriting it.
  bool accumulate = false;

  const Shape& shape() const { return type.shape; }
};

using Operands = absl::Span<const Operand>;

// What shape rules are written with.

/// Among the types that `expect` takes: f32 or f64, and the same wherever it stands.
inline constexpr std::optional<DType> kAnyFloat;

absl::Status expect_count(Operands inputs, size_t count);
/// Checks the number of inputs and their element types.
absl::Status expect(Operands inputs, absl::Span<const std::optional<DType>> dtypes);
/// Checks that all inputs are floats of one type.
absl::Status expect_floats(Operands inputs);
/// Checks that `operand`, which the message calls `role`, has `shape`.
absl::Status expect_shape(const char* role, const Operand& operand, const Shape& shape);
/// The shape that all `inputs` broadcast to.
absl::StatusOr<Shape> broadcast_shape(Operands inputs);

/// One named piece of work with one output, such as Softmax. It checks its operands and says which kernels compute it,
/// so it runs on every back end. It is immutable.
class DeviceOperation {
 public:
  virtual ~DeviceOperation() = default;

  /// "Softmax".
  const std::string& name() const { return name_; }
  /// "Softmax(axis=-1)".
  std::string to_string() const { return settings_.empty() ? name_ : name_ + '(' + settings_ + ')'; }

  /// The shape rule: the type of the output, or why `inputs` will not do.
  virtual absl::StatusOr<TensorType> result_type(Operands inputs) const = 0;

  /// FailedPrecondition for mismatched batch sizes, InvalidArgument for operands of a wrong format.
  absl::Status check(Operands inputs, const Operand& output) const;

  /// Why it cannot run with this many samples, if it cannot.
  virtual absl::Status check_batch(int64_t /*batch*/) const { return absl::OkStatus(); }

  /// Records the kernels, for operands that passed check().
  virtual void emit(Recorder& recorder, Operands inputs, const Operand& output) const = 0;

  /// Whether a sample's result depends on other samples although the output is batched.
  virtual bool mixes_samples(Operands /*inputs*/) const { return false; }

 protected:
  /// `settings` is what listings show beside the name. In the library's own operations it spells out, exactly,
  /// everything but the operands that the result depends on, since the compiler compares it.
  explicit DeviceOperation(std::string name, std::string settings = "")
      : name_(std::move(name)), settings_(std::move(settings)) {}

 private:
  std::string name_;
  std::string settings_;
};

}  // namespace lazuli
