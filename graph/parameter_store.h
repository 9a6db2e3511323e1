// The inside of Parameters.
#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>

#include "lazuli/device/buffer.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/graph/parameters.h"

namespace lazuli {

class ParameterStore {
 public:
  /// Holds the nodes of `graph` that are of `kind`: its parameters, or its state.
  static absl::StatusOr<Parameters> create(const Graph& graph, NodeKind kind, const Device& device, uint64_t seed);
  static ParameterStore& of(const Parameters& parameters) { return *parameters.store_; }

  explicit ParameterStore(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }
  /// The set of buffers never changes, so this needs no lock; their contents do.
  const std::map<std::string, Buffer, std::less<>>& buffers() const { return buffers_; }
  absl::StatusOr<Buffer> find(std::string_view name) const;

  /// Both pass a turnstile, which a waiting writer holds shut. Otherwise readers that overlap could starve it.
  std::shared_lock<std::shared_mutex> lock_for_reading() {
    const std::scoped_lock turn(turnstile_);
    return std::shared_lock(values_);
  }
  std::unique_lock<std::shared_mutex> lock_for_writing() {
    const std::scoped_lock turn(turnstile_);
    std::unique_lock lock(values_);
    ++version_;
    return lock;
  }
  /// It changes with each lock for writing. The caller holds either lock.
  uint64_t version() const { return version_; }

 private:
  Device device_;
  std::map<std::string, Buffer, std::less<>> buffers_;
  std::mutex turnstile_;
  std::shared_mutex values_;
  uint64_t version_ = 0;
};

}  // namespace lazuli
