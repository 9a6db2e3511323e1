// The inside of Parameters.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <string>
#include <utility>

#include "lazuli/base/file_bytes.h"
#include "lazuli/compiler/parameters.h"
#include "lazuli/device/runtime/buffer.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {

class ParameterStore {
 public:
  /// Allocates the nodes of `graph` that are of `kind`, which selects either its parameters or its state.
  static absl::StatusOr<Parameters> create(const Graph& graph, NodeKind kind, const Device& device, uint64_t seed);
  static ParameterStore& of(const Parameters& parameters) { return *parameters.store_; }

  explicit ParameterStore(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }
  /// The set of buffers never changes, so this needs no lock; their contents do.
  const std::map<std::string, Buffer, std::less<>>& buffers() const { return buffers_; }
  absl::StatusOr<Buffer> find(std::string_view name) const;
  /// Fails if a file in which parameters lie has been written to.
  absl::Status check_files() const;

  /// For each parameter that an importer has renamed, its name in the model.
  const std::map<std::string, std::string>& aliases() const { return aliases_; }
  /// The names of the tensors that an importer has tied to a parameter, because they are copies of it.
  const std::set<std::string>& tied_copies() const { return tied_copies_; }

  /// Readers and writers both pass a turnstile, which a waiting writer holds shut. Without it, readers that overlap
  /// could starve the writer.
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
  /// A number that changes with each lock for writing. The caller must hold one of the locks.
  uint64_t version() const { return version_; }

 private:
  Device device_;
  std::map<std::string, Buffer, std::less<>> buffers_;
  /// The buffers that started in each mapped file.
  std::map<const FileBytes*, std::vector<Buffer>> in_files_;
  std::map<std::string, std::string> aliases_;
  std::set<std::string> tied_copies_;
  std::mutex turnstile_;
  std::shared_mutex values_;
  uint64_t version_ = 0;
};

}  // namespace lazuli
