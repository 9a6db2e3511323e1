// Gives the free dimensions of a graph their sizes, which is the first step in compiling it for them:
//
//   x: [batch, length, 8] = input                         x: [batch, 5, 8] = input
//   p: [length, 8] = slice(stop=length) table     =>      p: [5, 8] = slice(stop=5) table
//   y: [batch, length, 8] = add x, p                      y: [batch, 5, 8] = add x, p
//
// Each shape rule is applied again, and so checks what it could not decide for free sizes. The batch stays free unless
// a node needs its size.
#pragma once

#include <span>
#include <string>

#include "lazuli/compiler/rewrite/computation.h"
#include "lazuli/graph/free_dimensions.h"

namespace lazuli {

/// All free dimensions that the roots depend on.
Dims dims_of(const Computation& source);

class Specializer {
 public:
  explicit Specializer(const Computation& source);

  /// The free dimensions that need a size.
  const Dims& dims() const { return dims_; }

  /// `sizes` has one for each of dims(). If there are none, this gives up the source, and so works only once.
  absl::StatusOr<Computation> specialize(std::span<const int64_t> sizes);
  /// "at length=5", for messages.
  std::string sizes_text(std::span<const int64_t> sizes) const;

 private:
  struct NodeFacts {
    bool has_free_type = false;
    bool has_free_attributes = false;
    /// Whether it is computed from an input or a size, and not from parameters and constants alone.
    bool changes_with_run = false;
  };

  class Run;

  Computation source_;
  std::vector<NodeFacts> facts_;
  Dims dims_;
  bool has_choices_ = false;
};

}  // namespace lazuli
