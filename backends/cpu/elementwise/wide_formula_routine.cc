// Map, row and reduce kernels with f64 or i64 in them. This is a simpler form of the vector interpreter: every float is
// held as a double and every integer as an int64_t, and each instruction of the formula is one loop over a piece of the
// last axis. Those on doubles are SIMD loops where simd/doubles.cc has one.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/base/host_memory.h"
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

/// The type of the lanes that hold elements of the C++ type T.
template <typename T>
using LaneOf = std::conditional_t<std::integral<T>, int64_t, double>;

class WideFormulaRoutine final : public Routine {
 public:
  WideFormulaRoutine(const Kernel& kernel, const Primitives& simd)
      : kernel_(kernel),
        simd_(simd),
        strides_(kernel),
        last_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {last_axis_})),
        first_output_(static_cast<int>(kernel.inputs.size())),
        piece_length_(kernel.kind == KernelKind::kRow ? round_up(kernel.extents.back(), kMaxLanes) : kPieceLength) {
    analyse_values();
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      (strides_(first_output_, axis) != 0 ? kept_axes_ : reduced_axes_).push_back(axis);
    }
    std::erase(kept_axes_, last_axis_);
    std::erase(reduced_axes_, last_axis_);
  }

  /// It holds a register for each value of the formula, two more for the totals of a reduction, and then for each value
  /// where it is.
  int64_t scratch_bytes() const override {
    return ((kernel_.formula.size() + 2) * piece_length_ + kernel_.formula.size()) * int64_t{sizeof(double)};
  }
  double cycles_per_point() const override { return 0.7 * static_cast<double>(varying_values_.size()); }

  void run(const Call& call) const override {
    if (call.count_points(outer_axes_) * call.extents[last_axis_] > 0)
      evaluate(call, {0, std::min(piece_length_, call.extents[last_axis_])}, invariant_values_);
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

  struct ValueInfo {
    /// Whether it is the same all along a line. It is then computed once for a piece.
    bool is_uniform = true;
    /// Whether something reads a whole piece of it.
    bool is_read_by_element = false;
    /// Null unless a SIMD loop computes it.
    DoubleLoop loop = nullptr;
  };

  void analyse_values() {
    std::vector<bool> is_invariant;
    for (const Instruction& instruction : kernel_.formula) {
      ValueInfo info;
      bool never_changes = !reduces_row(instruction.opcode);
      for (const int operand : instruction.operands()) {
        info.is_uniform &= values_[operand].is_uniform || reduces_row(instruction.opcode);
        never_changes &= is_invariant[operand];
      }
      if (instruction.opcode == Opcode::kLoad) {
        info.is_uniform = strides_(instruction.input, last_axis_) == 0;
        never_changes = std::ranges::count(kernel_.inputs[instruction.input].strides, 0) == kernel_.rank();
      }
      for (const int operand : instruction.operands())
        values_[operand].is_read_by_element |= !info.is_uniform || reduces_row(instruction.opcode);

      const bool takes_floats =
          !instruction.operands().empty() && is_float(kernel_.formula[instruction.slots[0]].dtype);
      if (takes_floats || instruction.opcode == Opcode::kWhere) info.loop = simd_.double_loop(instruction.opcode);
      (never_changes ? invariant_values_ : varying_values_).push_back(static_cast<int>(values_.size()));
      is_invariant.push_back(never_changes);
      values_.push_back(info);
    }
    for (const int result : kernel_.results) values_[result].is_read_by_element = true;
  }

  template <typename T>
  T* register_of(const Call& call, int value) const {
    return reinterpret_cast<T*>(call.scratch) + value * piece_length_;
  }

  const void*& place_of(const Call& call, int value) const {
    return register_of<const void*>(call, kernel_.formula.size() + 2)[value];
  }

  /// They are in their register, or for a load maybe in the tensor. An operand that is absent has none.
  template <typename T = void>
  const T* values_of(const Call& call, int value) const {
    return value == kNoValue ? nullptr : static_cast<const T*>(place_of(call, value));
  }

  /// A SIMD loop is never shorter than a vector. Registers have room for that.
  int64_t at_least_vector(int64_t count) const { return std::max(count, simd_.f64_gemm.lanes); }

  template <typename T>
  T reduce_values(Opcode combine, const T* values, int64_t count) const {
    if constexpr (std::floating_point<T>) return simd_.reduce_doubles(combine, values, count);
    const auto combined = [combine](T a, T b) { return compute_wide(combine, a, b); };
    return std::accumulate(values, values + count, wide_identity_of<T>(combine), combined);
  }

  void for_each_piece(const Call& call, const auto& visit) const {
    const int64_t length = call.extents[last_axis_];
    for (int64_t first = 0; first < length; first += piece_length_) {
      visit(Piece{first, std::min(piece_length_, length - first)});
    }
  }

  void map_line(const Call& call) const {
    for_each_piece(call, [&](Piece piece) {
      evaluate(call, piece, varying_values_);
      for (int output = 0; output < std::ssize(kernel_.outputs); ++output) {
        store(call, output, piece, values_of(call, kernel_.results[output]));
      }
    });
  }

  /// Computes the outputs along the last axis, at the current point of the other kept axes.
  template <typename T>
  void reduce_line(const Call& call) const {
    const Opcode combine = kernel_.combine;
    const auto terms = [&] { return values_of<T>(call, kernel_.results[0]); };
    T* totals = register_of<T>(call, kernel_.formula.size());
    T* next_totals = totals + piece_length_;

    // If the last axis is reduced too, there is one total.
    if (strides_(first_output_, last_axis_) == 0) {
      *totals = wide_identity_of<T>(combine);
      const auto add_piece = [&](Piece piece) {
        evaluate(call, piece, varying_values_);
        *totals = compute_wide(combine, *totals, reduce_values(combine, terms(), piece.count));
      };
      strides_.for_each_point(call, reduced_axes_, [&] { for_each_piece(call, add_piece); });
      return store(call, 0, {0, 1}, totals);
    }

    // Otherwise each point of a piece has its own.
    for_each_piece(call, [&](Piece piece) {
      std::fill_n(totals, piece.count, wide_identity_of<T>(combine));
      strides_.for_each_point(call, reduced_axes_, [&] {
        evaluate(call, piece, varying_values_);
        if constexpr (std::floating_point<T>) {
          simd_.double_loop(combine)(next_totals, at_least_vector(piece.count), totals, terms(), nullptr);
        } else {
          wide_loop_for<T>(combine)(next_totals, piece.count, totals, terms());
        }
        std::swap(totals, next_totals);
      });
      store(call, 0, piece, totals);
    });
  }

  /// Computes some values of the formula along `piece`.
  void evaluate(const Call& call, Piece piece, std::span<const int> values) const {
    for (const int value : values)
      is_float(kernel_.formula[value].dtype) ? evaluate<double>(call, piece, value)
                                             : evaluate<int64_t>(call, piece, value);
  }

  /// The same for one value, whose lanes are of type T.
  template <typename T>
  void evaluate(const Call& call, Piece piece, int value) const {
    const ValueInfo& info = values_[value];
    T* const out = register_of<T>(call, value);
    place_of(call, value) = out;
    compute(call, piece, value, std::span(out, info.is_uniform ? 1 : piece.count));
    if (info.is_uniform && info.is_read_by_element) std::fill_n(out + 1, piece.count - 1, *out);
  }

  template <typename T>
  void compute(const Call& call, Piece piece, int value, std::span<T> out) const {
    const Instruction& instruction = kernel_.formula[value];
    const Opcode opcode = instruction.opcode;
    const auto [a, b, c] = instruction.slots;
    const int64_t count = std::ssize(out);
    const auto fill_with = [&](Exact number) { std::ranges::fill(out, static_cast<T>(number)); };

    if (opcode == Opcode::kLoad) return load(call, value, {piece.first, count}, out.data());
    if (opcode == Opcode::kConstant) return fill_with(instruction.exact_constant());
    if (opcode == Opcode::kBatchSize) return fill_with(converted(static_cast<Exact>(call.batch), instruction.dtype));

    const DType operands = kernel_.formula[a].dtype;
    if (const DoubleLoop loop = values_[value].loop) {
      loop(out.data(), at_least_vector(count), values_of(call, a), values_of(call, b), values_of(call, c));
      if (opcode == Opcode::kWhere) return;
    } else if (reduces_row(opcode)) {
      out[0] = reduce_values(combine_of(opcode), values_of<T>(call, a), piece.count);
    } else if (opcode == Opcode::kCast) {
      return is_float(operands) ? convert(values_of<double>(call, a), instruction.dtype, out)
                                : convert(values_of<int64_t>(call, a), instruction.dtype, out);
    } else if (is_float(operands)) {
      wide_loop_for<double>(opcode)(out.data(), count, values_of<double>(call, a),
                                    values_of<double>(call, b == kNoValue ? a : b));
    } else if (opcode == Opcode::kShiftRight && operands == DType::kI32) {
      // The one result whose low half depends on the high half of a lane.
      for (int64_t i = 0; i < count; ++i) {
        out[i] = compute_on_integers(opcode, static_cast<int32_t>(values_of<int64_t>(call, a)[i]),
                                     static_cast<int32_t>(values_of<int64_t>(call, b)[i]));
      }
    } else {
      wide_loop_for<int64_t>(opcode)(out.data(), count, values_of<int64_t>(call, a), values_of<int64_t>(call, b));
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
  void load(const Call& call, int value, Piece piece, Lane* out) const {
    const int input = kernel_.formula[value].input;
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
        // With several outputs, the store of one might overwrite what another is to take.
        const bool is_stored_later = kernel_.outputs.size() > 1 && std::ranges::count(kernel_.results, value) > 0;
        if (std::same_as<T, Lane> && stride == 1 && piece.count == at_least_vector(piece.count) && !is_stored_later) {
          place_of(call, value) = elements;
          return;
        }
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
      if (std::same_as<T, Lane> && stride == 1 && !cursor.accumulate) {
        std::memmove(static_cast<void*>(elements), values, count * sizeof(T));
        return;
      }
      for (int64_t i = 0; i < count; ++i) {
        T& element = elements[i * stride];
        const Lane value = static_cast<const Lane*>(values)[i];
        element = static_cast<T>(cursor.accumulate ? compute_wide<Lane>(kernel_.combine, element, value) : value);
      }
    });
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  int last_axis_;
  std::vector<int> outer_axes_;
  /// For a reduction, the outer axes of each kind.
  std::vector<int> kept_axes_;
  std::vector<int> reduced_axes_;
  int first_output_;
  int64_t piece_length_;
  std::vector<ValueInfo> values_;
  /// The values that are the same in the whole domain, and the others.
  std::vector<int> invariant_values_;
  std::vector<int> varying_values_;
};

}  // namespace

std::unique_ptr<Routine> make_wide_formula_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<WideFormulaRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
