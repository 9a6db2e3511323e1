// Finds the parts of a formula that have a loop of their own. See Idiom.
#pragma once

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/simd/primitives.h"
#include "lazuli/device/kernel/kernel.h"

namespace lazuli::cpu {

struct IdiomMatch {
  LoopKind loop;
  /// The values of the formula that are the loop's sources.
  std::vector<int> sources;
};

class IdiomMatcher {
 public:
  /// No idiom looks into `given_value`, which is computed elsewhere. It may be kNoValue.
  IdiomMatcher(const Kernel& kernel, int given_value);

  /// The idiom that ends in `value`. None takes in a step that something else needs too.
  std::optional<IdiomMatch> match(int value) const;

 private:
  bool is(int value, Opcode opcode) const;
  bool is_private(int value, Opcode opcode, int uses = 1) const { return is(value, opcode) && uses_[value] == uses; }
  bool is_number(int value, Exact number) const;
  int operand(int value, int slot) const { return formula_[value].slots[slot]; }

  /// The x of 1 / (1 + exp(-x)), or kNoValue.
  int logit_of(int value) const;
  std::optional<IdiomMatch> match_hard_swish(int x, int gate) const;
  std::optional<IdiomMatch> match_quantize(int value) const;

  const Formula& formula_;
  int given_value_;
  std::vector<int> uses_;
};

}  // namespace lazuli::cpu
