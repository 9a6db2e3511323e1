// Map, row and reduce kernels with f64 in them. This is a simpler form of the vector interpreter: every value is held
// as a double, whatever its type, and each instruction of the formula is a plain loop over a piece of the last axis.
#include <algorithm>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::cpu {
namespace {

/// A row kernel takes whole rows instead.
constexpr int64_t kPieceLength = 256;

using F64Loop = void (*)(double* out, int64_t count, const double* a, const double* b, const double* c);

template <Opcode kOpcode>
void f64_loop(double* out, int64_t count, const double* a, const double* b, const double* c) {
  for (int64_t i = 0; i < count; ++i) out[i] = compute_in_f64(kOpcode, a[i], b[i], c[i]);
}

/// The loop of each opcode, in the order of the table of opcodes.
constexpr auto kF64Loops = []<size_t... kRows>(std::index_sequence<kRows...>) {
  return std::array<F64Loop, kOpcodes.size()>{f64_loop<kOpcodes[kRows].opcode>...};
}(std::make_index_sequence<kOpcodes.size()>());

F64Loop f64_loop_for(Opcode opcode) { return kF64Loops[static_cast<size_t>(opcode)]; }

double reduce_values(Opcode combine, const double* values, int64_t count) {
  if (combine == Opcode::kAdd) return std::reduce(values, values + count);
  const auto larger = [](double a, double b) { return compute_in_f64(Opcode::kMax, a, b, 0); };
  return std::accumulate(values, values + count, identity_of(combine), larger);
}

class F64FormulaRoutine final : public Routine {
 public:
  explicit F64FormulaRoutine(const Kernel& kernel)
      : kernel_(kernel),
        strides_(kernel),
        last_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {last_axis_})),
        first_output_(static_cast<int>(kernel.inputs.size())),
        piece_length_(kernel.kind == KernelKind::kRow ? kernel.extents.back() : kPieceLength) {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      (strides_(first_output_, axis) != 0 ? kept_axes_ : reduced_axes_).push_back(axis);
    }
    std::erase(kept_axes_, last_axis_);
    std::erase(reduced_axes_, last_axis_);
  }

  /// It holds a piece for each value of the formula, and one more for the totals of a reduction.
  int64_t scratch_bytes() const override {
    return (kernel_.formula.size() + 1) * piece_length_ * int64_t{sizeof(double)};
  }
  double cycles_per_point() const override { return 2.0 * kernel_.formula.size(); }

  void run(const Call& call) const override {
    if (kernel_.kind == KernelKind::kReduce) {
      strides_.for_each_point(call, kept_axes_, [&] { reduce_line(call); });
    } else {
      strides_.for_each_point(call, outer_axes_, [&] { map_line(call); });
    }
  }

 private:
  /// Consecutive points along the last axis.
  struct Piece {
    int64_t first;
    int64_t count;
  };

  /// For kNoValue it gives the first piece, so that a loop can be passed operands that it does not use.
  double* values_of(const Call& call, int value) const {
    return reinterpret_cast<double*>(call.scratch) + std::max(value, 0) * piece_length_;
  }

  void for_each_piece(const Call& call, const auto& visit) const {
    const int64_t length = call.extents[last_axis_];
    for (int64_t first = 0; first < length; first += piece_length_) {
      visit(Piece{first, std::min(piece_length_, length - first)});
    }
  }

  void map_line(const Call& call) const {
    for_each_piece(call, [&](Piece piece) {
      evaluate(call, piece);
      for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
        store(call, output, piece, values_of(call, kernel_.results[output]));
      }
    });
  }

  /// Computes the outputs along the last axis, at the current point of the other kept axes.
  void reduce_line(const Call& call) const {
    const Opcode combine = kernel_.combine;
    const double* const terms = values_of(call, kernel_.results[0]);
    double* const totals = values_of(call, kernel_.formula.size());

    // If the last axis is reduced too, there is one total.
    if (strides_(first_output_, last_axis_) == 0) {
      *totals = identity_of(combine);
      const auto add_piece = [&](Piece piece) {
        evaluate(call, piece);
        *totals = compute_in_f64(combine, *totals, reduce_values(combine, terms, piece.count), 0);
      };
      strides_.for_each_point(call, reduced_axes_, [&] { for_each_piece(call, add_piece); });
      return store(call, 0, {0, 1}, totals);
    }

    // Otherwise each point of a piece has its own.
    for_each_piece(call, [&](Piece piece) {
      std::fill_n(totals, piece.count, identity_of(combine));
      strides_.for_each_point(call, reduced_axes_, [&] {
        evaluate(call, piece);
        f64_loop_for(combine)(totals, piece.count, totals, terms, terms);
      });
      store(call, 0, piece, totals);
    });
  }

  /// Computes every value of the formula along `piece`.
  void evaluate(const Call& call, Piece piece) const {
    for (int value = 0; value < kernel_.formula.size(); ++value) {
      const Instruction& instruction = kernel_.formula[value];
      const Opcode opcode = instruction.opcode;
      const DType dtype = instruction.dtype;
      double* const out = values_of(call, value);
      const double* const a = values_of(call, instruction.slots[0]);
      const double* const b = values_of(call, instruction.slots[1]);
      const double* const c = values_of(call, instruction.slots[2]);
      const auto fill_with = [&](double number) { std::fill_n(out, piece.count, converted(number, dtype)); };

      if (opcode == Opcode::kLoad) {
        load(call, instruction.input, piece, out);
      } else if (opcode == Opcode::kConstant) {
        fill_with(instruction.constant);
      } else if (opcode == Opcode::kBatchSize) {
        fill_with(static_cast<double>(call.batch));
      } else if (reduces_row(opcode)) {
        fill_with(reduce_values(combine_of(opcode), a, piece.count));
      } else if (dtype == DType::kF64 || compares(opcode)) {
        f64_loop_for(opcode)(out, piece.count, a, b, c);
      } else {
        // The result has to be rounded or wrapped to its own type.
        for (int64_t i = 0; i < piece.count; ++i) out[i] = compute(opcode, dtype, a[i], b[i], c[i]);
      }
    }
  }

  void load(const Call& call, int input, Piece piece, double* out) const {
    const Cursor cursor = call.cursors[input];
    const int64_t stride = strides_(input, last_axis_);
    const int64_t start = cursor.offset + piece.first * stride;
    if (kernel_.inputs[input].tensor == kPositions) {
      for (int64_t i = 0; i < piece.count; ++i) out[i] = static_cast<int32_t>(start + i * stride);
      return;
    }

    visit_dtype(kernel_.inputs[input].dtype, [&]<typename T>(T) {
      const T* const elements = reinterpret_cast<const T*>(cursor.data) + start;
      for (int64_t i = 0; i < piece.count; ++i) out[i] = elements[i * stride];
    });
  }

  void store(const Call& call, int output, Piece piece, const double* values) const {
    const Cursor cursor = call.cursors[first_output_ + output];
    const int64_t stride = strides_(first_output_ + output, last_axis_);
    const int64_t count = stride == 0 ? 1 : piece.count;
    visit_dtype(kernel_.outputs[output].dtype, [&]<typename T>(T) {
      T* const elements = reinterpret_cast<T*>(cursor.data) + cursor.offset + piece.first * stride;
      for (int64_t i = 0; i < count; ++i) {
        T& element = elements[i * stride];
        element =
            cast_element<T>(cursor.accumulate ? compute_in_f64(kernel_.combine, element, values[i], 0) : values[i]);
      }
    });
  }

  const Kernel& kernel_;
  Strides strides_;
  int last_axis_;
  std::vector<int> outer_axes_;
  /// For a reduction, the outer axes of each kind.
  std::vector<int> kept_axes_;
  std::vector<int> reduced_axes_;
  int first_output_;
  int64_t piece_length_;
};

}  // namespace

std::unique_ptr<Routine> make_f64_formula_routine(const Kernel& kernel) {
  return std::make_unique<F64FormulaRoutine>(kernel);
}

}  // namespace lazuli::cpu
