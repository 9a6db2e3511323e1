// The values of a graph's parameters, on a device.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "lazuli/device/runtime/device.h"
#include "lazuli/device/tensor/array.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

class ParameterStore;

/// A handle to the values of some parameters. Copies refer to the same values, which is how programs share them. Any
/// thread may use them at any time: a run, or a call below, sees the values before a training step or after it, and
/// never a mixture.
class Parameters {
 public:
  /// Allocates each parameter of `graph`. It starts from the values that it was given or loaded with, or else from its
  /// Init and `seed`.
  static absl::StatusOr<Parameters> create(const Graph& graph, const Device& device, uint64_t seed = 0);

  const Device& device() const;

  /// These return copies on the host.
  absl::StatusOr<Array> get(std::string_view name) const;
  absl::StatusOr<Arrays> get_all() const;

  /// `values` must fill the parameter exactly. Here and in set_all, they are converted as Program::bind converts them.
  absl::Status set(std::string_view name, std::span<const float> values) const;
  absl::Status set(std::string_view name, std::span<const double> values) const;
  /// Sets each parameter that `values` names. If a name or a shape is wrong, none is set.
  absl::Status set_all(const Arrays& values) const;

 private:
  friend class ParameterStore;
  explicit Parameters(std::shared_ptr<ParameterStore> store) : store_(std::move(store)) {}

  absl::Status set_bytes(std::string_view name, DType dtype, std::span<const std::byte> bytes) const;

  std::shared_ptr<ParameterStore> store_;
};

}  // namespace lazuli
