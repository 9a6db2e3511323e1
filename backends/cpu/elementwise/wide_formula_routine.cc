// Map, row and reduce kernels with f64 or i64 in them. This is a simpler form of the vector interpreter: every float is
// held as a double and every integer as an int64_t, and each instruction of the formula is a plain loop over a piece of
// the last axis.
#include <algorithm>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::cpu {
namespace {

/// A row kernel takes whole rows instead.
constexpr int64_t kPieceLength = 256;

/// Applies an opcode of one or two operands. A comparison gives integers, whatever T is.
template <typename T>
using WideLoop = void (*)(void* out, int64_t count, const T* a, const T* b);

template <typename T>
[[gnu::always_inline]] inline T compute_wide(Opcode opcode, T a, T b) {
  if constexpr (std::integral<T>) return compute_on_integers(opcode, a, b);
  if constexpr (std::floating_point<T>) return compute_in_f64(opcode, a, b, 0);
}

template <typename T, Opcode kOpcode>
void wide_loop(void* out, int64_t count, const T* a, const T* b) {
  using Result = std::conditional_t<compares(kOpcode), int64_t, T>;
  for (int64_t i = 0; i < count; ++i)
    static_cast<Result*>(out)[i] = static_cast<Result>(compute_wide(kOpcode, a[i], b[i]));
}

template <typename T>
WideLoop<T> wide_loop_for(Opcode opcode) {
  static constexpr auto kLoops = []<size_t... kRows>(std::index_sequence<kRows...>) {
    return std::array<WideLoop<T>, kOpcodes.size()>{wide_loop<T, kOpcodes[kRows].opcode>...};
  }(std::make_index_sequence<kOpcodes.size()>());
  return kLoops[static_cast<size_t>(opcode)];
}

template <typename T>
T wide_identity_of(Opcode combine) {
  return cast_element<T>(identity_of(combine));
}

template <typename T>
T reduce_values(Opcode combine, const T* values, int64_t count) {
  if (std::floating_point<T> && combine == Opcode::kAdd) return std::reduce(values, values + count);
  const auto combined = [combine](T a, T b) { return compute_wide(combine, a, b); };
  return std::accumulate(values, values + count, wide_identity_of<T>(combine), combined);
}

/// The type of the lanes that hold elements of the C++ type T.
template <typename T>
using LaneOf = std::conditional_t<std::integral<T>, int64_t, double>;

class WideFormulaRoutine final : public Routine {
 public:
  explicit WideFormulaRoutine(const Kernel& kernel)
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
      const bool of_floats = is_float(kernel_.outputs[0].dtype);
      strides_.for_each_point(call, kept_axes_,
                              [&] { of_floats ? reduce_line<double>(call) : reduce_line<int64_t>(call); });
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
  template <typename T = void>
  T* values_of(const Call& call, int value) const {
    return reinterpret_cast<T*>(call.scratch + std::max(value, 0) * piece_length_ * sizeof(double));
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
  template <typename T>
  void reduce_line(const Call& call) const {
    const Opcode combine = kernel_.combine;
    const T* const terms = values_of<T>(call, kernel_.results[0]);
    T* const totals = values_of<T>(call, kernel_.formula.size());

    // If the last axis is reduced too, there is one total.
    if (strides_(first_output_, last_axis_) == 0) {
      *totals = wide_identity_of<T>(combine);
      const auto add_piece = [&](Piece piece) {
        evaluate(call, piece);
        *totals = compute_wide(combine, *totals, reduce_values(combine, terms, piece.count));
      };
      strides_.for_each_point(call, reduced_axes_, [&] { for_each_piece(call, add_piece); });
      return store(call, 0, {0, 1}, totals);
    }

    // Otherwise each point of a piece has its own.
    for_each_piece(call, [&](Piece piece) {
      std::fill_n(totals, piece.count, wide_identity_of<T>(combine));
      strides_.for_each_point(call, reduced_axes_, [&] {
        evaluate(call, piece);
        wide_loop_for<T>(combine)(totals, piece.count, totals, terms);
      });
      store(call, 0, piece, totals);
    });
  }

  /// Computes every value of the formula along `piece`.
  void evaluate(const Call& call, Piece piece) const {
    for (int value = 0; value < kernel_.formula.size(); ++value) {
      is_float(kernel_.formula[value].dtype) ? evaluate<double>(call, piece, value)
                                             : evaluate<int64_t>(call, piece, value);
    }
  }

  /// The same for one value, whose lanes are of type T.
  template <typename T>
  void evaluate(const Call& call, Piece piece, int value) const {
    const Instruction& instruction = kernel_.formula[value];
    const Opcode opcode = instruction.opcode;
    const auto [a, b, c] = instruction.slots;
    const std::span<T> out(values_of<T>(call, value), piece.count);
    const auto fill_with = [&](Exact number) { std::ranges::fill(out, static_cast<T>(number)); };

    if (opcode == Opcode::kLoad) return load(call, instruction.input, piece, out.data());
    if (opcode == Opcode::kConstant) return fill_with(instruction.exact_constant());
    if (opcode == Opcode::kBatchSize) return fill_with(converted(static_cast<Exact>(call.batch), instruction.dtype));
    if (opcode == Opcode::kWhere) {
      const auto* const conditions = values_of<int64_t>(call, a);
      for (int64_t i = 0; i < piece.count; ++i) out[i] = values_of<T>(call, conditions[i] != 0 ? b : c)[i];
      return;
    }

    const DType operands = kernel_.formula[a].dtype;
    if (reduces_row(opcode)) {
      std::ranges::fill(out, reduce_values(combine_of(opcode), values_of<T>(call, a), piece.count));
    } else if (opcode == Opcode::kCast) {
      return is_float(operands) ? convert(values_of<double>(call, a), instruction.dtype, out)
                                : convert(values_of<int64_t>(call, a), instruction.dtype, out);
    } else if (is_float(operands)) {
      wide_loop_for<double>(opcode)(out.data(), piece.count, values_of<double>(call, a), values_of<double>(call, b));
    } else if (opcode == Opcode::kShiftRight && operands == DType::kI32) {
      // The one result whose low half depends on the high half of a lane.
      for (int64_t i = 0; i < piece.count; ++i) {
        out[i] = compute_on_integers(opcode, static_cast<int32_t>(values_of<int64_t>(call, a)[i]),
                                     static_cast<int32_t>(values_of<int64_t>(call, b)[i]));
      }
    } else {
      wide_loop_for<int64_t>(opcode)(out.data(), piece.count, values_of<int64_t>(call, a), values_of<int64_t>(call, b));
    }
    if (size_of(instruction.dtype) < 8 && !compares(opcode)) convert(out.data(), instruction.dtype, out);
  }

  /// LZ_CAST, which also rounds or wraps a result to its own type.
  template <typename From, typename Lane>
  static void convert(const From* from, DType dtype, std::span<Lane> out) {
    visit_dtype(dtype, [&]<typename To>(To) {
      if constexpr (std::same_as<LaneOf<To>, Lane>) {
        constexpr bool kSaturates = std::floating_point<From> && std::integral<To>;
        std::transform(from, from + out.size(), out.begin(), [](From x) -> Lane {
          if constexpr (kSaturates) return cast_element<To>(x);
          return static_cast<To>(x);
        });
      }
    });
  }

  template <typename Lane>
  void load(const Call& call, int input, Piece piece, Lane* out) const {
    const Cursor cursor = call.cursors[input];
    const int64_t stride = strides_(input, last_axis_);
    const int64_t start = cursor.offset + piece.first * stride;
    if (kernel_.inputs[input].tensor == kPositions) {
      for (int64_t i = 0; i < piece.count; ++i) out[i] = static_cast<int32_t>(start + i * stride);
      return;
    }

    visit_dtype(kernel_.inputs[input].dtype, [&]<typename T>(T) {
      if constexpr (std::same_as<LaneOf<T>, Lane>) {
        const T* const elements = reinterpret_cast<const T*>(cursor.data) + start;
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign.
        for (int64_t i = 0; i < piece.count; ++i) out[i] = static_cast<Lane>(elements[i * stride]);
      }
    });
  }

  void store(const Call& call, int output, Piece piece, const void* values) const {
    const Cursor cursor = call.cursors[first_output_ + output];
    const int64_t stride = strides_(first_output_ + output, last_axis_);
    const int64_t count = stride == 0 ? 1 : piece.count;

    visit_dtype(kernel_.outputs[output].dtype, [&]<typename T>(T) {
      using Lane = LaneOf<T>;
      T* const elements = reinterpret_cast<T*>(cursor.data) + cursor.offset + piece.first * stride;
      for (int64_t i = 0; i < count; ++i) {
        T& element = elements[i * stride];
        const Lane value = static_cast<const Lane*>(values)[i];
        element = static_cast<T>(cursor.accumulate ? compute_wide<Lane>(kernel_.combine, element, value) : value);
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

std::unique_ptr<Routine> make_wide_formula_routine(const Kernel& kernel) {
  return std::make_unique<WideFormulaRoutine>(kernel);
}

}  // namespace lazuli::cpu
