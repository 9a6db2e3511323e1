// The bytecode of the vector interpreter, and its translation from a kernel's formula.
//
// An instruction does not work on one element but on a chunk: a rectangle of rows and columns that fits the first-level
// cache. A register holds one such chunk. The bytecode is in SSA form, so an operand is the number of the instruction
// that computes it.
//
// A map or reduce kernel makes one pass over each chunk. A row kernel needs a further pass for each level of row
// reductions, since a reduction is known only once the whole row has been seen. For example, softmax,
//
//     e = exp(x - row_max(x));  y = e / row_sum(e)
//
// becomes:
//
//     pass 1   0: load x
//              1: reduce_row max, 0     has one value for each row
//     pass 2   2: load x                is only a pointer into x, so it is repeated and not kept
//              3: compute exp(2 - 1)    is one loop for both operations, and is kept for pass 3
//              4: reduce_row add, 3
//     pass 3   5: reload 3
//              6: compute 5 / 4         writes straight to y if y's layout allows it,
//              7: store 6 to y          and then this has nothing to do
#pragma once

#include <array>
#include <vector>

#include "lazuli/backends/cpu/elementwise/row_shortcuts.h"
#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// The floats in a chunk: 8 kB.
inline constexpr int64_t kChunkElements = 2048;

/// The floats in a register. The padding takes the writes of loops that overrun by up to a vector. As an odd number of
/// cache lines, it also keeps the registers out of each other's cache sets.
inline constexpr int64_t kRegisterFloats = kChunkElements + 13 * kMaxLanes;

/// How often a value changes within a plane of rows and columns, from the least often to the most. It is computed no
/// more often than that.
enum class Varies : uint8_t { kNever, kByRow, kByElement };

struct VectorInstruction {
  enum class Kind : uint8_t {
    kConstant,
    kBatchSize,
    kLoad,
    kPositions,     ///< Loads a view of positions, which has no memory behind it.
    kMatmulResult,  ///< In an epilogue, loads the matmul's result.
    kCompute,       ///< Runs an elementwise loop.
    kReduceRow,
    kSelectColumn,  ///< Takes from each row of the first source the column that the second source gives.
    kBroadcast,     ///< Repeats a value along each row.
    kReload,        ///< Points at what an earlier pass has computed.
    kStore,
  };
  using Sources = std::array<int, kMaxLoopSources>;

  Kind kind = Kind::kConstant;
  Varies varies = Varies::kNever;
  /// Earlier instructions, and then kNoValue.
  Sources sources = {kNoValue, kNoValue, kNoValue, kNoValue};
  /// The view that is loaded or stored, numbered as in Call::cursors. For kCompute, an output that the loop may write
  /// to in place of its register, or kNoValue.
  int view = kNoValue;
  /// For kLoad and kStore, the type of that view.
  DType stored_as = DType::kF32;
  /// For kLoad: the values have to be copied to the register, because the tensor may be overwritten before their use.
  bool must_copy = false;
  /// Whether a later pass reloads the result. If so, its register holds a whole row, however long.
  bool is_reloaded = false;
  /// For kConstant.
  float constant = 0;
  /// For kCompute, what `loop` computes. For kReduceRow, the opcode is the one that combines the terms.
  LoopKind operation = {Opcode::kAdd};
  ElementwiseLoop loop = nullptr;
  /// For kCompute, what is applied to the result after the loop.
  std::vector<RowFixup> fixups;
  /// Where its register starts, in floats from the start of the first.
  int64_t register_offset = 0;
};

/// One walk along the rows of a chunk, which ends in row reductions or in stores.
struct BytecodePass {
  /// The instructions that run once, before the walk.
  std::vector<int> by_row;
  /// Those that run during it. A row that is longer than a register is walked in pieces, and they run for each piece.
  std::vector<int> by_element;
};

struct Bytecode {
  std::vector<VectorInstruction> instructions;
  /// The instructions that never vary, and so run once for a whole plane.
  std::vector<int> invariants;
  std::vector<BytecodePass> passes;
  /// A reduce kernel's bytecode stores nothing, and this is the instruction that gives the terms. Otherwise kNoValue.
  int result = kNoValue;
  /// The size of all registers together.
  int64_t register_floats = 0;
};

/// The two axes of a kernel's domain that span its chunks.
struct ChunkAxes {
  int row;
  int column;
  /// Whether rows are so short that a loop should take a whole chunk as one long row. Operands that have gaps between
  /// their rows, or one value for each row, are then copied into that form first.
  bool joins_rows;
};

/// In an epilogue, `matmul_value` is the value of the formula that the matmul routine supplies. Otherwise it is
/// kNoValue.
Bytecode translate(const Kernel& kernel, const Primitives& simd, ChunkAxes axes, int matmul_value);

}  // namespace lazuli::cpu
