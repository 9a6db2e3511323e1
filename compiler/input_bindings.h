#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lazuli/device/runtime/buffer.h"
#include "lazuli/device/runtime/runner.h"

namespace lazuli {

/// What is bound to each input of a program, and how it reaches the device.
class InputBindings {
 public:
  explicit InputBindings(Device device) : device_(std::move(device)) {}

  /// A `required` input has to be bound, even if only its batch size is used. `tensor` is -1 if no operation reads it.
  void declare(const std::string& name, const TensorType& type, bool required, int tensor);

  /// What an optional input stands for while nothing is bound to it.
  struct Default {
    /// The parameter that holds the default. It has floats even if the input takes integers.
    Buffer parameter;
    /// If the importer has folded the default into the graph, these are its values, and no others can be bound.
    std::optional<Array> folded;
    /// Whether the program updates the parameter. Then nothing can be bound.
    bool is_trained = false;
  };

  void declare_optional(const std::string& name, const TensorType& type, int tensor, Default fallback);
  /// Unbinds all optional inputs.
  void use_defaults();
  /// Whether an optional input that some operation reads is bound.
  bool replaces_defaults() const;

  /// After an error, nothing is bound to the input.
  absl::Status bind(std::string_view name, DType dtype, std::span<const std::byte> bytes);
  absl::Status bind(std::string_view name, const Array& values);
  absl::Status bind(std::string_view name, const Buffer& values);

  /// Uploads an input now, so that the next feed() does not have to.
  absl::Status upload(std::string_view name, Queue& queue);
  /// The batch size that the required inputs agree on.
  absl::StatusOr<int64_t> samples() const;
  /// Tells `runner` where the samples [begin, end) of the inputs are, and uploads those that it cannot read in place.
  /// `derived`, unless it is null, computes from the parameters, so it is told about the optional inputs too.
  absl::Status feed(Runner& runner, int64_t begin, int64_t end, Runner* derived = nullptr);

 private:
  using HostBytes = std::span<const std::byte>;
  using Values = std::variant<std::monostate, HostBytes, Array, Buffer>;

  struct Input {
    std::string name;
    TensorType type;
    bool required = false;
    int tensor = -1;
    Values values;
    int64_t batch = 0;
    /// Device memory for the values, if the device cannot read them on the host.
    std::shared_ptr<void> staging;
    int64_t staging_bytes = -1;
    /// Whether upload() has put the values in `staging`.
    bool is_uploaded = false;
    /// Set for an optional input.
    std::optional<Default> fallback;
    /// The integers that are bound to an optional input, as its parameter's floats.
    Array as_floats;

    bool is_bound() const { return !std::holds_alternative<std::monostate>(values); }
  };

  absl::StatusOr<Input*> find(std::string_view name);
  template <typename CountSamples>
  absl::Status bind(std::string_view name, Values values, CountSamples count_samples);
  /// These three return the device's address of an input's values, and upload them if that is needed.
  absl::StatusOr<Address> locate(Input& input, int64_t begin, int64_t end, Queue& queue);
  absl::StatusOr<Address> locate_optional(Input& input, Queue& queue);
  absl::StatusOr<Address> locate_bytes(Input& input, HostBytes bytes, Queue& queue);

  Device device_;
  std::vector<Input> inputs_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace lazuli
