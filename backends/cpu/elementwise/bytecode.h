// A kernel's formula, translated into steps over strips: rectangles of rows and columns that fit the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "lazuli/backends/cpu/elementwise/row_shortcuts.h"
#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

inline constexpr int64_t kStripElements = 2048;
/// Holds a strip. The rest takes overruns, and keeps registers from meeting in the same cache sets.
inline constexpr int64_t kRegisterFloats = kStripElements + 13 * kMaxLanes;

/// What a value changes with. It is computed no more often than that.
enum class Varies : uint8_t { kNever, kByRow, kByElement };

struct VectorInstruction {
  enum class Kind : uint8_t {
    kConstant,
    kBatchSize,
    kLoad,
    kPositions,
    kProduct,
    kCompute,
    kFold,
    kPick,    ///< The element of each row at the column that the second source gives.
    kSpread,  ///< From a value a row to a value an element.
    kRecall,  ///< What an earlier pass has computed.
    kStore,
  };

  Kind kind = Kind::kConstant;
  Varies varies = Varies::kNever;
  /// Earlier steps.
  std::array<int, 4> sources = {kNoValue, kNoValue, kNoValue, kNoValue};
  /// What is loaded or stored. For kCompute, an output that may take the result directly, or kNoValue.
  int view = kNoValue;
  /// For kLoad: a pointer into the tensor will not do.
  bool copies = false;
  /// A later pass recalls the result, so its home holds a whole row.
  bool is_recalled = false;
  float constant = 0;
  LoopKind operation = {Opcode::kAdd};
  ElementwiseLoop loop = nullptr;
  /// For kCompute.
  std::vector<StripTouch> touches;
  /// Where the result goes, in floats from the start of the registers.
  int64_t home = 0;
};

/// One walk along the rows, which ends in folds or in stores. A long row is walked piece by piece.
struct BytecodePass {
  /// Steps that run once, before the walk.
  std::vector<int> by_row;
  std::vector<int> by_element;
};

struct Bytecode {
  std::vector<VectorInstruction> steps;
  /// The steps that never vary.
  std::vector<int> constants;
  std::vector<BytecodePass> passes;
  /// For a reduce kernel, which stores nothing itself, the step with its result.
  int result = kNoValue;
  int64_t register_floats = 0;
};

/// How a kernel's domain is cut into strips.
struct StripAxes {
  int row;
  int column;
  /// Whether rows are so short that each step takes a strip as one long row, which needs copies of what has gaps.
  bool joins_rows;
};

/// In an epilogue, the matmul routine supplies the value `product`.
Bytecode translate(const Kernel& kernel, const Primitives& simd, StripAxes axes, int product);

/// Gives each step its home, and lets results go straight to their outputs where that is safe.
void allocate_registers(const Kernel& kernel, Bytecode& code);

}  // namespace lazuli::cpu
