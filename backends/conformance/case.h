// The cases of the conformance check.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli::conformance {

/// The element at a position, given random bits.
using Values = std::function<Exact(int64_t position, uint32_t random)>;

struct Tensor {
  TensorType type;
  /// Null for an output, which starts as the pattern that fills the guard zones.
  Values values;
  bool accumulate = false;
};

struct Case {
  /// "family/what is particular".
  std::string name;
  std::vector<Tensor> tensors;
  /// Is given an operand for each tensor.
  std::function<void(Recorder&, Operands)> emit;
  /// Relative to the expected value, or to `least_magnitude` if that is larger.
  double tolerance = 0;
  double least_magnitude = 0;
  /// Whether a check may fail, so that the case needs a program of its own.
  bool faults = false;
  /// If so, `emit` writes a further operand, which is committed to the last tensor.
  bool commits = false;
  /// If so, its tensors start one element after a multiple of 64 bytes, and otherwise at one.
  bool is_misaligned = false;
  /// An optional kernel without which the case is skipped.
  std::optional<KernelKind> needs;
};

using Cases = std::vector<Case>;

/// A few units in the last place.
inline constexpr double kRounding = 1e-6;

/// Multiples of 1/8 in [-2, 2]. Their products and sums are exact in any order, so results must match exactly.
Tensor eighths(const Shape& shape);
/// Eighths, with `value` at every `period`th position.
Tensor eighths_with(const Shape& shape, double value, int64_t period);
/// In [-1, limit).
Tensor indices(const Shape& shape, int64_t limit);
Tensor output(const Shape& shape, DType dtype = DType::kF32);
/// An output that starts as eighths and is added to.
Tensor accumulator(const Shape& shape);

void add_formula_cases(Cases& cases);
void add_map_cases(Cases& cases);
void add_reduce_cases(Cases& cases);
void add_matmul_cases(Cases& cases);
void add_convolution_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_indexed_cases(Cases& cases);
void add_check_cases(Cases& cases);
/// Kernels that pass each sample on to the next, as a back end may chain them.
void add_chain_cases(Cases& cases);
/// The types that came after f64, and casts between all types.
void add_type_cases(Cases& cases);
/// Adds copies in f64 of some cases that are there already.
void add_f64_cases(Cases& cases);
/// The same with tensors that are not aligned for vectors.
void add_misaligned_cases(Cases& cases);

}  // namespace lazuli::conformance
