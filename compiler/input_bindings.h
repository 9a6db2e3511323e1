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
#include "lazuli/device/tensor/samples.h"

namespace lazuli {

/// What is bound to each input of a program, and how it reaches the device.
class InputBindings {
 public:
  explicit InputBindings(Device device) : device_(std::move(device)) {}

  /// A `required` input has to be bound, even if only its sizes are used.
  void declare(const std::string& name, const TensorType& type, bool required);
  /// Nothing can be bound to it.
  void declare_state(const std::string& name, const TensorType& type);

  /// What an optional input stands for while nothing is bound to it.
  struct Default {
    /// The parameter that holds the default. Its type may differ from that of the input.
    Buffer parameter;
    std::string parameter_name;
    /// If the importer has folded the default into the graph, these are its values, and no others can be bound.
    std::optional<Array> folded;
    /// Whether the program updates the parameter. Then nothing can be bound.
    bool is_trained = false;
    /// Whether the results depend on it.
    bool is_read = false;
  };

  void declare_optional(const std::string& name, const TensorType& type, Default fallback);
  /// Unbinds all optional inputs.
  void use_defaults();
  /// Whether an optional input that the results depend on is bound.
  bool replaces_defaults() const;

  /// After an error, nothing is bound to the input.
  absl::Status bind(std::string_view name, DType dtype, std::span<const std::byte> bytes, const Shape* shape);
  absl::Status bind(std::string_view name, const Array& values);
  absl::Status bind(std::string_view name, const Buffer& values);

  /// Uploads an input now, so that the next feed() does not have to.
  absl::Status upload(std::string_view name, Queue& queue);
  /// The sizes that the required inputs agree on. They last until the next call.
  absl::StatusOr<const CommonSizes*> sizes() const;
  /// The batch size among them, which is 0 if there is none.
  absl::StatusOr<int64_t> samples() const;

  /// For each input, in the order of their declarations, the name of the tensor that reads it.
  std::vector<std::string> tensor_names() const;
  bool has_defaults() const;

  /// Brings the samples [begin, end) of the inputs to where the device can read them. It leaves out the required ones
  /// that are not read.
  absl::Status feed(absl::FunctionRef<bool(size_t input)> is_read, int64_t begin, int64_t end, Queue& queue);
  /// Where that has put an input.
  Address address_of(size_t input) const { return inputs_[input].address; }

 private:
  using HostBytes = std::span<const std::byte>;
  using Values = std::variant<std::monostate, HostBytes, Array, Buffer>;

  struct Input {
    std::string name;
    TensorType type;
    bool required = false;
    bool is_state = false;
    Values values;
    /// Their type, and their shape in numbers.
    TensorType given;
    Address address = {};
    /// Device memory for the values, if the device cannot read them on the host.
    std::shared_ptr<void> staging;
    int64_t staging_bytes = -1;
    /// Whether upload() has put the values in `staging`.
    bool is_uploaded = false;
    /// Set for an optional input.
    std::optional<Default> fallback;
    /// Room for the values in the type that the device reads, if they are of another. It only grows.
    Array converted;

    bool is_bound() const { return !std::holds_alternative<std::monostate>(values); }
  };

  absl::StatusOr<Input*> find(std::string_view name);
  /// `type_for` gives the type of the values, from that of the input.
  absl::Status bind(std::string_view name, Values values,
                    absl::FunctionRef<absl::StatusOr<TensorType>(const TensorType& wanted)> type_for);
  /// These two return the device's address of an input's values, and convert and upload them if that is needed.
  absl::StatusOr<Address> locate(Input& input, int64_t begin, int64_t end, Queue& queue);
  absl::StatusOr<Address> locate_bytes(Input& input, HostBytes bytes, Queue& queue);

  Device device_;
  std::vector<Input> inputs_;
  std::map<std::string, size_t, std::less<>> positions_;
  /// They last until the next bind().
  mutable CommonSizes sizes_;
  mutable bool has_sizes_ = false;
};

}  // namespace lazuli
