// DeviceOperations that are one formula.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli {

/// What a formula sees at one point.
struct Point {
  std::span<const Scalar> inputs;
  /// The i32 position along the row axis.
  Scalar column;

  /// It throws std::out_of_range for an input beyond the operation's arity.
  Scalar operator[](int input) const;
};

/// An operation whose output is, at each point, a formula of its inputs, broadcast against each other.
///
/// With a row axis the formula may use row_sum and row_max along it. The first input then has the whole shape, and an
/// input or output with one axis fewer has one value a row.
class FormulaOperation : public DeviceOperation {
 public:
  virtual Scalar formula(const Point& point) const = 0;

  int arity() const { return arity_; }
  std::optional<int64_t> row_axis() const { return row_axis_; }

  /// Floats of one type give that type: of their broadcast shape, or with a row axis of the one shape that all have.
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  bool mixes_samples(Operands inputs) const override;

 protected:
  FormulaOperation(std::string name, std::string settings, int arity, std::optional<int64_t> row_axis = std::nullopt)
      : DeviceOperation(std::move(name), std::move(settings)), arity_(arity), row_axis_(row_axis) {}
  /// With attributes in place of settings, as for a DeviceOperation.
  FormulaOperation(std::string name, std::same_as<Attributes> auto attributes, int arity,
                   std::optional<int64_t> row_axis = std::nullopt)
      : DeviceOperation(std::move(name), std::move(attributes)), arity_(arity), row_axis_(row_axis) {}

 private:
  int arity_;
  std::optional<int64_t> row_axis_;
};

}  // namespace lazuli
