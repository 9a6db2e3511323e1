// What the programs of one device share. A graph with free dimensions has a program for each choice of sizes, and those
// mostly have the same functions.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

struct CompiledFunction {
  std::shared_ptr<Library> library;
  /// For Driver::launch.
  void* handle = nullptr;
};

/// It keeps nothing alive by itself, so each part goes with the last program that uses it.
class SharedParts {
 public:
  /// The size of the groups, and the text of a Definition.
  using Key = std::pair<int64_t, std::string>;

  /// Null if no program has it.
  std::shared_ptr<const CompiledFunction> find(const Key& key) const;
  void add(const Key& key, const std::shared_ptr<const CompiledFunction>& function);

  /// Scratch memory of at least this size. It serves all programs, since a device does its work in order, and nothing
  /// in there outlasts a kernel.
  absl::StatusOr<std::shared_ptr<void>> scratch(Driver& driver, int64_t bytes);

 private:
  std::map<Key, std::weak_ptr<const CompiledFunction>> functions_;
  std::weak_ptr<void> scratch_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace lazuli::gpu
