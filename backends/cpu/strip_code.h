// A kernel's formula, translated into steps over strips: rectangles of rows and columns that fit the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "lazuli/backends/cpu/routine.h"

namespace lazuli::cpu {

/// What a value changes with. It is computed no more often than that.
enum class Varies : uint8_t { kNever, kByRow, kByElement };

struct StripStep {
  enum class Kind : uint8_t {
    kConstant,
    kBatchSize,
    kLoad,
    kPositions,
    kProduct,
    kCompute,
    kFold,
    kSpread,  ///< From a value a row to a value an element.
    kStore,
  };

  Kind kind = Kind::kConstant;
  Varies varies = Varies::kNever;
  /// Earlier steps.
  std::array<int, 3> sources = {kNoValue, kNoValue, kNoValue};
  /// What is loaded or stored. For kCompute, an output that may take the result directly, or kNoValue.
  int view = kNoValue;
  /// The result has to be written out in the step's own memory: no pointer into a tensor, no repeated vector.
  bool materialise = false;
  float constant = 0;
  Opcode combine = Opcode::kAdd;
  ElementwiseLoop loop = nullptr;
  /// Where the result goes, in floats from the start of the registers.
  int64_t home = 0;
};

struct StripCode {
  /// Those that never vary come first, and stores come last.
  std::vector<StripStep> steps;
  int constant_steps = 0;
  /// For a reduce kernel, which stores nothing itself, the step with its result.
  int result = kNoValue;
  int64_t register_floats = 0;
};

/// `strip_elements` bounds the size of a strip.
StripCode translate(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                    int64_t strip_elements);

}  // namespace lazuli::cpu
