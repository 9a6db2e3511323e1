// Each kernel of plugin.h but attention, in its plainest form.
#include "lazuli/backends/reference/reference_kernels.h"

#include <cmath>
#include <vector>

#include "lazuli/backends/reference/kernel_access.h"
#include "lazuli/backends/reference/reference_arithmetic.h"
#include "lazuli/backends/reference/reference_attention.h"

namespace lazuli::reference {
namespace {

class KernelRun : private KernelAccess {
 public:
  KernelRun(const Kernel& kernel, const Plan& plan, const Launch& launch)
      : KernelAccess(kernel, launch),
        kernel_(kernel),
        plan_(plan),
        batch_(launch.batch),
        values_(kernel.formula.size()) {}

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
        for (size_t column = 0; column < columns; ++column)
          write(output, row[column], values_[kernel_.results[i]][column]);
      }
    });
  }

  void reduce() {
    for_each_output_point([&](const Coordinates& point) {
      Exact total = identity_of(kernel_.combine, output().dtype);
      for_each_term(point, [&](const Coordinates& term) {
        evaluate({&term, 1});
        total = combined(kernel_.combine, output().dtype, total, values_[kernel_.results[0]][0]);
      });
      write(output(), point, total);
    });
  }

  /// A matmul, a convolution or its gradient by the filter. Only the last two have padding, in their first input.
  void contraction() {
    for_each_output_point([&](const Coordinates& point) {
      product_ = 0;
      for_each_term(point, [&](const Coordinates& term) {
        const double first = is_in_padding(term) ? 0 : input(0, term);
        product_ += first * input(1, term);
      });
      evaluate({&point, 1});
      store_results(point);
    });
  }

  /// Each point adds to the element of the input's gradient that it falls on.
  void convolution_backward_data() {
    std::vector<double> totals = zeros_like_output();
    for_each_point([&](const Coordinates& point) {
      if (!is_in_padding(point)) totals[position(output(), point)] += input(0, point) * input(1, point);
    });
    write_whole_output(totals);
  }

  /// The sparse kernels and the scatter differ only in whether the index moves the output or the second input.
  void indexed_sum(bool indexes_output) {
    std::vector<double> totals = zeros_like_output();
    for_each_point([&](const Coordinates& point) {
      const std::optional<int64_t> shift = index_shift(point);
      if (!shift) return;

      const double factor = kernel_.inputs.size() > 2 ? input(2, point) : 1;
      const double term = factor * input(1, point, indexes_output ? 0 : *shift);
      totals[position(output(), point) + (indexes_output ? *shift : 0)] += term;
    });
    write_whole_output(totals);
  }

  void gather() {
    for_each_point([&](const Coordinates& point) {
      const std::optional<int64_t> shift = index_shift(point);
      write(output(), point,
            shift ? read_exactly(kernel_.inputs[1], position(kernel_.inputs[1], point) + *shift) : kernel_.fill);
    });
  }

  std::optional<Fault> check() {
    std::optional<Fault> fault;
    for_each_point([&](const Coordinates& point) {
      const double value = input(0, point);
      const bool is_good = kernel_.kind == KernelKind::kCheckFinite ? std::abs(value) < kernel_.fill
                                                                    : value == -1 || index_shift(point).has_value();
      if (!is_good && !fault) fault = {kernel_.check, point[0], value};
    });
    return fault;
  }

 private:
  const View& output() const { return kernel_.outputs[0]; }

  double input(int index, const Coordinates& point, int64_t shift = 0) const {
    const View& view = kernel_.inputs[index];
    return read(view, position(view, point) + shift);
  }

  /// Visits the first point of each reduction, whose axes are those along which the output stands still.
  void for_each_output_point(Visitor visit) const {
    for_each_point(origin(), [&](int axis) { return output().strides[axis] != 0; }, visit);
  }

  void for_each_term(const Coordinates& first, Visitor visit) const {
    for_each_point(first, [&](int axis) { return output().strides[axis] == 0; }, visit);
  }

  /// These two are for the kernels whose output is a whole tensor.
  std::vector<double> zeros_like_output() const {
    return std::vector<double>(plan_.tensors[output().tensor].type.shape.elements(batch_));
  }

  void write_whole_output(const std::vector<double>& totals) const {
    for (int64_t at = 0; at < std::ssize(totals); ++at) write(output(), at, totals[at]);
  }

  bool is_in_padding(const Coordinates& point) const {
    if (!kernel_.convolution) return false;

    const int rank = kernel_.convolution->spatial_rank;
    for (int i = 0; i < rank; ++i) {
      const lz_spatial_axis& axis = kernel_.convolution->axes[i];
      const int64_t output_position = point[1 + i];
      const int64_t kernel_position = point[1 + rank + i];
      const int64_t input_position = output_position * axis.stride + kernel_position * axis.dilation - axis.padding;
      if (input_position < 0 || input_position >= axis.input_size) return true;
    }
    return false;
  }

  /// How far the index at `point` moves the indexed view; nothing if it is absent.
  std::optional<int64_t> index_shift(const Coordinates& point) const {
    const auto index = static_cast<int64_t>(input(0, point));
    return index >= 0 && index < kernel_.index_limit ? std::optional(index * kernel_.index_step) : std::nullopt;
  }

  void store_results(const Coordinates& point) const {
    for (size_t i = 0; i < kernel_.outputs.size(); ++i)
      write(kernel_.outputs[i], point, values_[kernel_.results[i]][0]);
  }

  /// Fills values_[value][column] for the points of a row. Each result is rounded to its type.
  void evaluate(std::span<const Coordinates> row) {
    for (int value = 0; value < kernel_.formula.size(); ++value) {
      const Instruction& instruction = kernel_.formula[value];
      std::vector<Exact>& results = values_[value];
      if (reduces_row(instruction.opcode)) {
        results.assign(row.size(), rounded_to(instruction.dtype, reduce_row(instruction)));
        continue;
      }

      results.resize(row.size());
      for (size_t column = 0; column < row.size(); ++column) {
        results[column] = rounded_to(instruction.dtype, evaluate(instruction, row[column], column));
      }
    }
  }

  Exact reduce_row(const Instruction& instruction) const {
    const Opcode combine = instruction.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax;
    Exact total = identity_of(combine, instruction.dtype);
    for (const Exact term : values_[instruction.slots[0]]) total = combined(combine, instruction.dtype, total, term);
    return total;
  }

  Exact evaluate(const Instruction& instruction, const Coordinates& point, size_t column) const {
    if (instruction.opcode == Opcode::kLoad) {
      const View& view = kernel_.inputs[instruction.input];
      return read_exactly(view, position(view, point));
    }
    if (instruction.opcode == Opcode::kBatchSize) return static_cast<double>(batch_);
    if (instruction.opcode == Opcode::kProduct) return product_;

    const auto operand = [&](int i) {
      return instruction.slots[i] == kNoValue ? 0 : values_[instruction.slots[i]][column];
    };
    const int first = instruction.slots[0];
    return apply(instruction, first == kNoValue ? instruction.dtype : kernel_.formula[first].dtype, operand(0),
                 operand(1), operand(2));
  }

  const Kernel& kernel_;
  const Plan& plan_;
  int64_t batch_;
  std::vector<std::vector<Exact>> values_;
  /// The value of Opcode::kProduct at the current point.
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
    case KernelKind::kMatmul:
    case KernelKind::kConvolution:
    case KernelKind::kConvolutionBackwardFilter: run.contraction(); break;
    case KernelKind::kConvolutionBackwardData: run.convolution_backward_data(); break;
    case KernelKind::kAttention: run_attention(kernel, launch); break;
    case KernelKind::kAttentionBackward: run_attention_backward(kernel, launch); break;
    case KernelKind::kSpmm:
    case KernelKind::kSddmm: run.indexed_sum(/*indexes_output=*/false); break;
    case KernelKind::kSpmmTransposed:
    case KernelKind::kScatter: run.indexed_sum(/*indexes_output=*/true); break;
    case KernelKind::kGather: run.gather(); break;
    case KernelKind::kGroupedMatmul:
    case KernelKind::kBlockScaledMatmul:
    case KernelKind::kMaxPoolBackward:
    case KernelKind::kHost: break;  // These are not declared.
    case KernelKind::kCheckIndices:
    case KernelKind::kCheckFinite: return run.check();
  }
  // clang-format on
  return std::nullopt;
}

bool sums_whole_output(const Kernel& kernel) {
  return kernel.is_sparse() || kernel.kind == KernelKind::kScatter ||
         kernel.kind == KernelKind::kConvolutionBackwardData;
}

}  // namespace lazuli::reference
