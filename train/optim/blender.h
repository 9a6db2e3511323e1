// Moving one set of parameters towards another, as for a target network or an average of weights.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string_view>
#include <utility>

#include "lazuli/compiler/program.h"

namespace lazuli {

/// The values stay on their device. Other threads may use both sets meanwhile, and see all of a change or none of it.
class Blender {
 public:
  /// Pairs each parameter of `to` whose name starts with `to_prefix` with the one of `from` that has `from_prefix` in
  /// its place. The two may be the same Parameters, and must be on the same device.
  static absl::StatusOr<Blender> create(const Parameters& from, const Parameters& to, std::string_view from_prefix = "",
                                        std::string_view to_prefix = "");

  /// to += share * (from - to), for a share of 0 to 1.
  absl::Status blend(double share);
  /// Copies exactly, even if `to` holds values that are not finite.
  absl::Status copy() { return blend(1); }

 private:
  Blender(Program program, Array share) : program_(std::move(program)), share_(std::move(share)) {}

  Program program_;
  Array share_;
  /// If `from` is another set than `to`, this program first copies its values, so that no thread ever holds the locks
  /// of two sets.
  std::optional<Program> fetch_;
};

}  // namespace lazuli
