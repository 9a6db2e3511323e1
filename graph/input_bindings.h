#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lazuli/device/buffer.h"
#include "lazuli/device/runner.h"

namespace lazuli {

/// What is bound to each input of a program, and how it reaches the device.
class InputBindings {
 public:
  explicit InputBindings(Device device) : device_(std::move(device)) {}

  /// A `required` input has to be bound, if only for its batch size. `tensor` is -1 if no operation reads it.
  void declare(const std::string& name, const TensorType& type, bool required, int tensor);

  /// After an error, nothing is bound to the input.
  absl::Status bind(std::string_view name, DType dtype, std::span<const std::byte> bytes);
  absl::Status bind(std::string_view name, const Array& values);
  absl::Status bind(std::string_view name, const Buffer& values);

  /// Spares the next feed() this input's upload.
  absl::Status upload(std::string_view name, Queue& queue);
  /// The batch size that the required inputs agree on.
  absl::StatusOr<int64_t> samples() const;
  /// Tells `runner` where the samples [begin, end) of the inputs are, and uploads those that it cannot read in place.
  absl::Status feed(Runner& runner, int64_t begin, int64_t end);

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
  };

  absl::StatusOr<Input*> find(std::string_view name);
  template <typename CountSamples>
  absl::Status bind(std::string_view name, Values values, CountSamples count_samples);
  absl::StatusOr<Address> place(Input& input, int64_t begin, int64_t end, Queue& queue);

  Device device_;
  std::vector<Input> inputs_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace lazuli
