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

  /// A `required` input has to be bound, if only for its batch size. `tensor` is -1 if no operation reads it.
  void declare(const std::string& name, const TensorType& type, bool required, int tensor);

  /// What an optional input stands for while nothing is bound to it.
  struct Default {
    /// The parameter. It holds floats even if the input takes integers.
    Buffer parameter;
    /// If the graph was built for the default: its values, which are then the only ones that can be bound.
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

  /// Spares the next feed() this input's upload.
  absl::Status upload(std::string_view name, Queue& queue);
  /// The batch size that the required inputs agree on.
  absl::StatusOr<int64_t> samples() const;
  /// Tells `runner` where the samples [begin, end) of the inputs are, and uploads those that it cannot read in place.
  /// `derived`, if there is one, computes from parameters, and so is told of the optional inputs too.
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
  absl::StatusOr<Address> place(Input& input, int64_t begin, int64_t end, Queue& queue);
  absl::StatusOr<Address> place_optional(Input& input, Queue& queue);
  absl::StatusOr<Address> place_bytes(Input& input, HostBytes bytes, Queue& queue);

  Device device_;
  std::vector<Input> inputs_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace lazuli
