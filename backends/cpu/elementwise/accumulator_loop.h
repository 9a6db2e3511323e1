// A faster way to run a map of plain arithmetic, such as an optimiser's update or an activation.
//
// The vector interpreter makes a pass over a chunk for each operation, so it waits for memory in one pass and for the
// divider in another. This takes eight vectors through the whole formula, as a compiled loop would. They stay in
// registers, as the accumulator of a one-address machine. For example, y = min(max(x + b, 0), 1)² becomes
//
//     load x;  add b;  clamp 0, 1;  square;  store y
//
// The operations and their order are those of the formula, so the results are the interpreter's.
#pragma once

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/strides.h"

namespace lazuli::cpu {

class AccumulatorLoop {
 public:
  /// There is none unless the kernel is a map in f32, its rows are adjacent elements, and each operation of its formula
  /// has a StepKind. Its runs, which are typically `columns` long, have to fill the accumulator. `simd` has to outlive
  /// the result.
  static std::optional<AccumulatorLoop> create(const Kernel& kernel, const Primitives& simd, int row_axis,
                                               int column_axis, int64_t columns);

  /// It uses this much at the start of Call::scratch.
  int64_t scratch_bytes() const;
  /// Computes and stores [rows, columns] from where the cursors stand. The columns are a whole number of vectors.
  void run(const Call& call, int64_t rows, int64_t columns) const;

 private:
  friend class StepTranslator;

  /// Where an operand lies.
  struct Place {
    enum class Kind : uint8_t { kNone, kView, kConstant, kTemporary };

    Kind kind = Kind::kNone;
    /// Among the views, the constants or the temporaries.
    int number = 0;
    /// A view's strides.
    int64_t row_stride = 0;
    int64_t column_stride = 0;

    bool is_scalar() const { return kind != Kind::kTemporary && column_stride == 0; }
  };

  /// As AccumulatorStep.
  struct Step {
    StepCode code;
    Place x;
    Place y;
    Place scalar;
    Place second_scalar;
  };

  /// An operand of a step that lies in a view.
  struct ViewOperand {
    size_t step;
    float* AccumulatorStep::* operand;
    Place view;
  };

  explicit AccumulatorLoop(const Primitives& simd) : simd_(&simd) {}

  const Primitives* simd_;
  std::vector<Step> steps_;
  std::vector<ViewOperand> view_operands_;
  std::vector<float> constants_;
  int temporaries_ = 0;
};

}  // namespace lazuli::cpu
