// Each kernel of plugin.h, in its plainest form. A double holds a value of any type exactly.
#include "lazuli/backends/reference/reference_kernels.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "lazuli/backends/host/host_backend.h"

namespace lazuli::reference {
namespace {

using Coordinates = Sizes;

double maximum(double a, double b) { return std::isnan(a) || std::isnan(b) ? std::nan("") : std::fmax(a, b); }
double combine(Opcode opcode, double a, double b) { return opcode == Opcode::kAdd ? a + b : maximum(a, b); }
double neutral(Opcode opcode) { return opcode == Opcode::kAdd ? 0 : -std::numeric_limits<double>::infinity(); }

double compute(Opcode opcode, double a, double b, double c) {
  // clang-format off
  switch (opcode) {
    case Opcode::kNeg: return -a;
    case Opcode::kAbs: return std::fabs(a);
    case Opcode::kExp: return std::exp(a);
    case Opcode::kLog: return std::log(a);
    case Opcode::kSin: return std::sin(a);
    case Opcode::kCos: return std::cos(a);
    case Opcode::kFloor: return std::floor(a);
    case Opcode::kCast: return a;
    case Opcode::kSqrt: return std::sqrt(a);
    case Opcode::kTanh: return std::tanh(a);
    case Opcode::kErf: return std::erf(a);
    case Opcode::kRound: return a - std::remainder(std::isinf(a) ? 0 : a, 1.0);
    case Opcode::kAdd: return a + b;
    case Opcode::kSub: return a - b;
    case Opcode::kMul: return a * b;
    case Opcode::kDiv: return a / b;
    case Opcode::kMin: return -maximum(-a, -b);
    case Opcode::kMax: return maximum(a, b);
    case Opcode::kLess: return a < b ? 1 : 0;
    case Opcode::kLessEqual: return a <= b ? 1 : 0;
    case Opcode::kEqual: return a == b ? 1 : 0;
    case Opcode::kPow: return std::pow(a, b);
    default: return a != 0 ? b : c;
  }
  // clang-format on
}

/// For an i32 result. The return type wraps it around.
int32_t compute_integer(Opcode opcode, double a, double b, double c) {
  if (opcode == Opcode::kCast)
    return std::isnan(a) ? 0 : static_cast<int32_t>(std::clamp<double>(a, INT32_MIN, INT32_MAX));
  if (compares(opcode)) return static_cast<int32_t>(compute(opcode, a, b, c));
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  // clang-format off
  switch (opcode) {
    case Opcode::kMul: return x * y;
    case Opcode::kDiv: return y == 0 ? 0 : x / y;
    case Opcode::kAnd: return x & y;
    case Opcode::kOr: return x | y;
    case Opcode::kXor: return x ^ y;
    case Opcode::kShiftRight: return (x & UINT32_MAX) >> (y & 31);
    default: return static_cast<int64_t>(compute(opcode, a, b, c));
  }
  // clang-format on
}

class KernelRun {
 public:
  KernelRun(const Kernel& kernel, const Plan& plan, const Launch& launch)
      : kernel_(kernel), plan_(plan), launch_(launch), values_(kernel.formula.size()) {}

  void map() {
    for_each_point([&](const Coordinates& point) {
      evaluate({&point, 1});
      store_results(point);
    });
  }

  void row() {
    const int last = kernel_.rank() - 1;
    const auto is_outer = [&](int axis) { return axis != last; };
    for_each_point(origin(), is_outer, [&](const Coordinates& start) {
      std::vector<Coordinates> row(kernel_.extents[last], start);
      for (int64_t column = 0; column < std::ssize(row); ++column) row[column][last] = column;
      evaluate(row);
      for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
        const View& output = kernel_.outputs[i];
        const size_t columns = output.strides[last] == 0 ? 1 : row.size();
        for (size_t column = 0; column < columns; ++column) {
          write(output, position(output, row[column]), values_[kernel_.results[i]][column]);
        }
      }
    });
  }

  void reduce() {
    const auto is_folded = [&](int axis) { return output().strides[axis] == 0; };
    const auto is_kept = [&](int axis) { return !is_folded(axis); };
    for_each_point(origin(), is_kept, [&](const Coordinates& point) {
      double total = neutral(kernel_.combine);
      for_each_point(point, is_folded, [&](const Coordinates& term) {
        evaluate({&term, 1});
        total = combine(kernel_.combine, total, values_[kernel_.results[0]][0]);
      });
      write(output(), position(output(), point), total);
    });
  }

  void matmul() {
    const auto is_summed = [&](int axis) { return output().strides[axis] == 0; };
    const auto is_kept = [&](int axis) { return !is_summed(axis); };
    for_each_point(origin(), is_kept, [&](const Coordinates& point) {
      product_ = 0;
      for_each_point(point, is_summed, [&](const Coordinates& term) { product_ += input(0, term) * input(1, term); });
      evaluate({&point, 1});
      store_results(point);
    });
  }

  /// The sparse kernels and the scatter differ only in which side the index applies to.
  void indexed_sum(bool indexes_output) {
    std::vector<double> totals(plan_.tensors[output().tensor].type.shape.elements(launch_.batch));
    for_each_point([&](const Coordinates& point) {
      const std::optional<int64_t> shift = index_shift(point);
      if (!shift) return;
      const double factor = kernel_.inputs.size() > 2 ? input(2, point) : 1;
      totals[position(output(), point) + (indexes_output ? *shift : 0)] +=
          factor * input(1, point, indexes_output ? 0 : *shift);
    });
    for (int64_t at = 0; at < std::ssize(totals); ++at) write(output(), at, totals[at]);
  }

  void gather() {
    for_each_point([&](const Coordinates& point) {
      const std::optional<int64_t> shift = index_shift(point);
      write(output(), position(output(), point), shift ? input(1, point, *shift) : kernel_.fill);
    });
  }

  std::optional<Fault> check() {
    std::optional<Fault> fault;
    for_each_point([&](const Coordinates& point) {
      const double value = input(0, point);
      const bool good = kernel_.kind == KernelKind::kCheckFinite ? std::abs(value) < kernel_.fill
                                                                 : value == -1 || index_shift(point).has_value();
      if (!good && !fault) fault = {kernel_.check, point[0], value};
    });
    return fault;
  }

 private:
  using Visitor = absl::FunctionRef<void(const Coordinates&)>;

  Coordinates origin() const { return Coordinates(kernel_.rank(), 0); }
  const View& output() const { return kernel_.outputs[0]; }

  /// Visits the points that differ from `point` only along the axes that `moves` picks, in row-major order.
  void for_each_point(Coordinates point, absl::FunctionRef<bool(int)> moves, Visitor visit) const {
    for (int axis = 0; axis < kernel_.rank(); ++axis) {
      if (moves(axis) && kernel_.extent(axis, launch_.batch) == 0) return;
    }
    for (int axis = 0; axis >= 0;) {
      visit(point);
      for (axis = kernel_.rank() - 1; axis >= 0; --axis) {
        if (!moves(axis)) continue;
        if (++point[axis] < kernel_.extent(axis, launch_.batch)) break;
        point[axis] = 0;
      }
    }
  }

  void for_each_point(Visitor visit) const {
    for_each_point(origin(), [](int) { return true; }, visit);
  }

  static int64_t position(const View& view, const Coordinates& point) {
    int64_t position = view.offset;
    for (size_t axis = 0; axis < point.size(); ++axis) position += view.strides[axis] * point[axis];
    return position;
  }

  template <typename T>
  T* elements(const View& view) const {
    return reinterpret_cast<T*>(host_pointer(launch_.tensors[view.tensor]));
  }

  double input(int index, const Coordinates& point, int64_t shift = 0) const {
    const View& view = kernel_.inputs[index];
    const int64_t at = position(view, point) + shift;
    if (view.tensor == kPositions) return static_cast<double>(at);
    if (view.dtype == DType::kI32) return elements<int32_t>(view)[at];
    return view.dtype == DType::kF64 ? elements<double>(view)[at] : elements<float>(view)[at];
  }

  void write(const View& view, int64_t at, double value) const {
    if (view.dtype == DType::kI32) {
      elements<int32_t>(view)[at] = static_cast<int32_t>(value);
    } else if (view.dtype == DType::kF64) {
      double& element = elements<double>(view)[at];
      element = view.accumulate ? element + value : value;
    } else {
      float& element = elements<float>(view)[at];
      element = static_cast<float>(view.accumulate ? element + value : value);
    }
  }

  /// How far the index at `point` moves the indexed view; nothing if it is absent.
  std::optional<int64_t> index_shift(const Coordinates& point) const {
    const auto index = static_cast<int64_t>(input(0, point));
    return index >= 0 && index < kernel_.index_limit ? std::optional(index * kernel_.index_step) : std::nullopt;
  }

  void store_results(const Coordinates& point) const {
    for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
      write(kernel_.outputs[i], position(kernel_.outputs[i], point), values_[kernel_.results[i]][0]);
    }
  }

  /// Fills values_[value][column] for the points of a row. Each result is rounded to its type.
  void evaluate(std::span<const Coordinates> row) {
    for (int value = 0; value < kernel_.formula.size(); ++value) {
      const Instruction& instruction = kernel_.formula[value];
      std::vector<double>& results = values_[value];
      results.resize(row.size());
      for (size_t column = 0; column < row.size(); ++column) {
        const bool repeats = column > 0 && reduces_row(instruction.opcode);
        const double result = repeats ? results[0] : evaluate(instruction, row[column], column);
        results[column] = instruction.dtype == DType::kF32 ? static_cast<float>(result) : result;
      }
    }
  }

  double evaluate(const Instruction& instruction, const Coordinates& point, size_t column) const {
    if (instruction.opcode == Opcode::kConstant) return instruction.constant;
    if (instruction.opcode == Opcode::kLoad) return input(instruction.input, point);
    if (instruction.opcode == Opcode::kBatchSize) return static_cast<double>(launch_.batch);
    if (instruction.opcode == Opcode::kProduct) return product_;
    if (reduces_row(instruction.opcode)) {
      const Opcode opcode = instruction.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax;
      double total = neutral(opcode);
      for (const double term : values_[instruction.slots[0]]) total = combine(opcode, total, term);
      return total;
    }
    const auto operand = [&](int i) {
      return instruction.slots[i] == kNoValue ? 0 : values_[instruction.slots[i]][column];
    };
    if (instruction.dtype == DType::kI32)
      return compute_integer(instruction.opcode, operand(0), operand(1), operand(2));
    return compute(instruction.opcode, operand(0), operand(1), operand(2));
  }

  const Kernel& kernel_;
  const Plan& plan_;
  const Launch& launch_;
  std::vector<std::vector<double>> values_;
  double product_ = 0;
};

}  // namespace

std::optional<Fault> run_kernel(const Kernel& kernel, const Plan& plan, const Launch& launch) {
  KernelRun run(kernel, plan, launch);
  // clang-format off
  switch (kernel.kind) {
    case KernelKind::kMap: run.map(); break;
    case KernelKind::kRow: run.row(); break;
    case KernelKind::kReduce: run.reduce(); break;
    case KernelKind::kMatmul: run.matmul(); break;
    case KernelKind::kSpmm:
    case KernelKind::kSddmm: run.indexed_sum(/*indexes_output=*/false); break;
    case KernelKind::kSpmmTransposed:
    case KernelKind::kScatter: run.indexed_sum(/*indexes_output=*/true); break;
    case KernelKind::kGather: run.gather(); break;
    case KernelKind::kCheckIndices:
    case KernelKind::kCheckFinite: return run.check();
  }
  // clang-format on
  return std::nullopt;
}

}  // namespace lazuli::reference
