// What the programs of one device share. A graph with free dimensions has a program for each choice of sizes, and those
// mostly have the same functions.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lazuli/backends/gpu/runtime/driver.h"
#include "lazuli/backends/gpu/runtime/known_scalars.h"

namespace lazuli::gpu {

struct CompiledFunction {
  std::shared_ptr<Library> library;
  /// For Driver::launch.
  void* handle = nullptr;
  int64_t max_group_size = 0;
};

struct Scratch {
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

/// It keeps nothing alive by itself, so each part goes with the last program that uses it.
class SharedParts {
 public:
  using Functions = std::vector<std::shared_ptr<const CompiledFunction>>;

  /// The driver has to outlive it.
  SharedParts(Driver& driver, std::filesystem::path cache_folder)
      : driver_(driver), cache_folder_(std::move(cache_folder)) {}

  /// A function for each definition, or null for one that is empty. If they `will_recur` in other programs, they are
  /// shared with those, and only the new ones are compiled.
  absl::StatusOr<Functions> compile(const std::vector<std::string>& definitions, int64_t group_size,
                                    bool has_wide_indices, bool will_recur);

  /// At least this much. Unless it `is_private`, it serves all programs, since a device does its work in order, and
  /// nothing in there outlasts a launch.
  absl::StatusOr<Scratch> scratch(int64_t bytes, bool is_private);

  KnownScalars& scalars() { return scalars_; }

 private:
  Driver& driver_;
  std::filesystem::path cache_folder_;
  /// By the size of the groups, whether the indices are wide, and the definition.
  std::map<std::tuple<int64_t, bool, std::string>, std::weak_ptr<const CompiledFunction>> functions_;
  std::weak_ptr<void> scratch_;
  int64_t scratch_bytes_ = 0;
  KnownScalars scalars_;
};

}  // namespace lazuli::gpu
