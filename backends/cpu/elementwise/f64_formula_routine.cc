// Map, row and reduce kernels with f64 in them. Every value is held as a double, whatever its type, and each
// instruction is a plain loop over a piece of the last axis.
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kPieceLength = 256;

using F64Loop = void (*)(double* out, int64_t count, const double* a, const double* b, const double* c);

template <Opcode kOpcode>
void f64_loop(double* out, int64_t count, const double* a, const double* b, const double* c) {
  for (int64_t i = 0; i < count; ++i) out[i] = compute_in_f64(kOpcode, a[i], b[i], c[i]);
}

constexpr auto kF64Loops = []<size_t... kOpcodes>(std::index_sequence<kOpcodes...>) {
  return std::array<F64Loop, LZ_OPCODE_COUNT>{f64_loop<static_cast<Opcode>(kOpcodes)>...};
}(std::make_index_sequence<LZ_OPCODE_COUNT>());

double neutral_of(Opcode combine) { return combine == Opcode::kAdd ? 0 : -std::numeric_limits<double>::infinity(); }

double fold_values(Opcode combine, const double* values, int64_t count) {
  if (combine == Opcode::kAdd) return std::reduce(values, values + count);
  const auto larger = [](double a, double b) { return compute_in_f64(Opcode::kMax, a, b, 0); };
  return std::accumulate(values, values + count, neutral_of(combine), larger);
}

class F64FormulaRoutine final : public Routine {
 public:
  explicit F64FormulaRoutine(const Kernel& kernel)
      : kernel_(kernel),
        strides_(kernel),
        axis_(kernel.rank() > 0 ? kernel.rank() - 1 : kNoAxis),
        outer_axes_(other_axes(kernel, {axis_})),
        first_output_(static_cast<int>(kernel.inputs.size())),
        capacity_(kernel.kind == KernelKind::kRow ? kernel.extents.back() : kPieceLength) {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      (strides_(first_output_, axis) != 0 ? kept_axes_ : folded_axes_).push_back(axis);
    }
    std::erase(kept_axes_, axis_);
    std::erase(folded_axes_, axis_);
  }

  /// A reduction's totals follow the values.
  int64_t scratch_bytes() const override { return (kernel_.formula.size() + 1) * capacity_ * int64_t{sizeof(double)}; }
  double cycles_per_point() const override { return 2.0 * kernel_.formula.size(); }

  void run(const Call& call) const override {
    if (kernel_.kind == KernelKind::kReduce) {
      strides_.for_each_point(call, kept_axes_, [&] { reduce_line(call); });
    } else {
      strides_.for_each_point(call, outer_axes_, [&] { map_line(call); });
    }
  }

 private:
  struct Piece {
    int64_t first;
    int64_t count;
  };

  double* values_of(const Call& call, int value) const {
    return reinterpret_cast<double*>(call.scratch) + std::max(value, 0) * capacity_;
  }

  void for_each_piece(const Call& call, const auto& visit) const {
    const int64_t length = call.extents[axis_];
    for (int64_t first = 0; first < length; first += capacity_)
      visit(Piece{first, std::min(capacity_, length - first)});
  }

  void map_line(const Call& call) const {
    for_each_piece(call, [&](Piece piece) {
      evaluate(call, piece);
      for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
        store(call, output, piece, values_of(call, kernel_.results[output]));
      }
    });
  }

  void reduce_line(const Call& call) const {
    const Opcode combine = kernel_.combine;
    const double* const terms = values_of(call, kernel_.results[0]);
    double* const totals = values_of(call, kernel_.formula.size());
    if (strides_(first_output_, axis_) == 0) {
      *totals = neutral_of(combine);
      const auto add_piece = [&](Piece piece) {
        evaluate(call, piece);
        *totals = compute_in_f64(combine, *totals, fold_values(combine, terms, piece.count), 0);
      };
      strides_.for_each_point(call, folded_axes_, [&] { for_each_piece(call, add_piece); });
      return store(call, 0, {0, 1}, totals);
    }
    for_each_piece(call, [&](Piece piece) {
      std::fill_n(totals, piece.count, neutral_of(combine));
      strides_.for_each_point(call, folded_axes_, [&] {
        evaluate(call, piece);
        kF64Loops[static_cast<size_t>(combine)](totals, piece.count, totals, terms, terms);
      });
      store(call, 0, piece, totals);
    });
  }

  void evaluate(const Call& call, Piece piece) const {
    for (int value = 0; value < kernel_.formula.size(); ++value) {
      const auto& [opcode, dtype, slots, input, constant] = kernel_.formula[value];
      double* const out = values_of(call, value);
      const double* const a = values_of(call, slots[0]);
      const double* const b = values_of(call, slots[1]);
      const double* const c = values_of(call, slots[2]);
      const auto fill = [&, type = dtype](double same) { std::fill_n(out, piece.count, converted(same, type)); };
      if (opcode == Opcode::kLoad) {
        load(call, input, piece, out);
      } else if (arity_of(opcode) == 0) {
        fill(opcode == Opcode::kConstant ? constant : static_cast<double>(call.batch));
      } else if (reduces_row(opcode)) {
        fill(fold_values(opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax, a, piece.count));
      } else if (dtype == DType::kF64 || compares(opcode)) {
        kF64Loops[static_cast<size_t>(opcode)](out, piece.count, a, b, c);
      } else {
        for (int64_t i = 0; i < piece.count; ++i) out[i] = compute(opcode, dtype, a[i], b[i], c[i]);
      }
    }
  }

  void load(const Call& call, int input, Piece piece, double* out) const {
    const Cursor cursor = call.cursors[input];
    const DType dtype = kernel_.inputs[input].dtype;
    const bool is_positions = kernel_.inputs[input].tensor == kPositions;
    const int64_t stride = strides_(input, axis_);
    for (int64_t i = 0; i < piece.count; ++i) {
      const int64_t position = cursor.offset + (piece.first + i) * stride;
      out[i] = is_positions ? static_cast<int32_t>(position) : read_element(cursor.data, dtype, position);
    }
  }

  void store(const Call& call, int output, Piece piece, const double* values) const {
    const Cursor cursor = call.cursors[first_output_ + output];
    const DType dtype = kernel_.outputs[output].dtype;
    const int64_t stride = strides_(first_output_ + output, axis_);
    for (int64_t i = 0; i < (stride == 0 ? 1 : piece.count); ++i) {
      const int64_t position = cursor.offset + (piece.first + i) * stride;
      const double value =
          cursor.accumulate ? compute_in_f64(kernel_.combine, read_element(cursor.data, dtype, position), values[i], 0)
                            : values[i];
      write_element(cursor.data, dtype, position, value);
    }
  }

  const Kernel& kernel_;
  Strides strides_;
  int axis_;
  std::vector<int> outer_axes_;
  /// For a reduction, the outer axes of each kind.
  std::vector<int> kept_axes_;
  std::vector<int> folded_axes_;
  int first_output_;
  int64_t capacity_;
};

}  // namespace

std::unique_ptr<Routine> make_f64_formula_routine(const Kernel& kernel) {
  return std::make_unique<F64FormulaRoutine>(kernel);
}

}  // namespace lazuli::cpu
