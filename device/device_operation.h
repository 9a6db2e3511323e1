// The level between graphs and kernels.
#pragma once

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "lazuli/device/attributes.h"
#include "lazuli/device/tensor/shape.h"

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

/// Among the types that `expect` takes: any type of floats, and the same wherever it stands.
inline constexpr std::optional<DType> kAnyFloat;

absl::Status expect_count(Operands inputs, size_t count);
/// Checks the number of inputs and their element types.
absl::Status expect(Operands inputs, absl::Span<const std::optional<DType>> dtypes);
/// Checks that all inputs are floats of one type.
absl::Status expect_floats(Operands inputs);
/// Checks that all inputs are floats or integers of one type.
absl::Status expect_numbers(Operands inputs);
/// Checks that `operand`, which the message calls `role`, has `shape`.
absl::Status expect_shape(const char* role, const Operand& operand, const Shape& shape);
/// The shape that all `inputs` broadcast to.
absl::StatusOr<Shape> broadcast_shape(Operands inputs);

using TensorTypes = absl::InlinedVector<TensorType, 3>;

/// One named piece of work, such as Softmax. It checks its operands and says which kernels compute it, so it runs on
/// every back end. It is immutable, and has one result unless it is a TupleOperation.
class DeviceOperation {
 public:
  virtual ~DeviceOperation() = default;

  /// "Softmax".
  const std::string& name() const { return name_; }
  /// "Softmax(axis=-1)".
  std::string to_string() const;
  /// Nothing if it was made without any, which is not the same as with an empty list.
  const std::optional<Attributes>& attributes() const { return attributes_; }

  /// The shape rule: the type of the output, or why `inputs` will not do.
  virtual absl::StatusOr<TensorType> result_type(Operands inputs) const = 0;
  /// Records the kernels, for operands that passed check().
  virtual void emit(Recorder& recorder, Operands inputs, const Operand& output) const = 0;

  /// The same two for any number of results. They are what the compiler calls.
  virtual absl::StatusOr<TensorTypes> result_types(Operands inputs) const;
  virtual void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const;

  /// FailedPrecondition for mismatched batch sizes, InvalidArgument for operands of a wrong format.
  absl::Status check(Operands inputs, Operands outputs) const;
  /// Whether emit() is given operands of narrow types as they are. Otherwise it gets f32 or i32 in their place, and
  /// the conversions fuse into its kernels.
  virtual bool takes_narrow_operands() const { return false; }
  /// Why it cannot run with this many samples, if it cannot.
  virtual absl::Status check_batch(int64_t /*batch*/) const { return absl::OkStatus(); }

  /// Whether a sample's result depends on other samples although the output is batched.
  virtual bool mixes_samples(Operands /*inputs*/) const { return false; }

  /// Whether both compute the same from the same inputs, so that the compiler may drop one. That is so if they are one
  /// object, or if both were made with attributes and agree in those, in their name and in their class.
  virtual bool equals(const DeviceOperation& other) const;

 protected:
  /// `settings` is what listings show beside the name. It is never compared.
  explicit DeviceOperation(std::string name, std::string settings = "")
      : name_(std::move(name)), settings_(std::move(settings)) {}

  /// `attributes` hold everything but the operands that the result depends on. This is a template so that a list in
  /// braces, which could also make a string, has to say that it is `Attributes`.
  DeviceOperation(std::string name, std::same_as<Attributes> auto attributes)
      : name_(std::move(name)), attributes_(std::move(attributes)) {}

 private:
  std::string name_;
  std::string settings_;
  std::optional<Attributes> attributes_;
};

/// A DeviceOperation with several results, such as the three gradients of attention.
class TupleOperation : public DeviceOperation {
 public:
  absl::StatusOr<TensorTypes> result_types(Operands inputs) const override = 0;
  void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const override = 0;

  /// The type of the first result.
  absl::StatusOr<TensorType> result_type(Operands inputs) const final;
  /// For inputs that give one result only.
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const final;

 protected:
  using DeviceOperation::DeviceOperation;
};

}  // namespace lazuli
