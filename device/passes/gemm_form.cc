// Each axis of a matmul kernel plays one of four parts, and the axes of a part are walked as one.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "lazuli/device/passes/rewriter.h"

namespace lazuli {
namespace {

enum Part : uint8_t { kStack, kM, kN, kK };
/// The axes that play each part.
using Cast = std::array<Rewriter::Axes, 4>;

/// The parts that run along the rows and the columns of A, B and C.
constexpr std::array<std::pair<Part, Part>, 3> kMatrixParts = {{{kM, kK}, {kK, kN}, {kM, kN}}};

/// An operand in the form that BLAS takes.
struct Matrix {
  std::array<int64_t, 4> strides{};  ///< For each part.
  bool transposed = false;
  int64_t leading = 1;
};

class GemmForm {
 public:
  GemmForm(const Kernel& kernel, bool batch_is_stack)
      : kernel_(kernel), views_{kernel.inputs[0], kernel.inputs[1], kernel.outputs[0]} {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      const auto moves = [&](int operand) { return views_[operand].strides[axis] != 0; };
      Part part = moves(1) ? kN : kM;
      if ((moves(0) && moves(1)) || (axis == 0 && batch_is_stack)) part = kStack;
      if (!moves(2)) part = kK;
      cast_[part].push_back(axis);
      if (axis == 0 && kernel.batched) batch_part_ = part;
    }
  }

  int count_copies() const { return (matrix(0) ? 0 : 1) + (matrix(1) ? 0 : 1) + (matrix(2) ? 0 : 1); }

  void write(Rewriter& rewriter) {
    const bool copies_output = !matrix(2);
    for (int operand = 0; operand < 3; ++operand) {
      if (matrix(operand)) continue;
      views_[operand] = rewriter.temporary(views_[operand].dtype, dense_order(operand));
      if (operand < 2) rewriter.copy(kernel_.inputs[operand], views_[operand], dense_order(operand));
    }
    const Rewriter::Axes output_axes = dense_order(2);
    if (matrix(2)->transposed) {  // Cᵀ = Bᵀ Aᵀ.
      std::swap(views_[0], views_[1]);
      std::swap(cast_[kM], cast_[kN]);
      if (batch_part_ == kM || batch_part_ == kN) batch_part_ = batch_part_ == kM ? kN : kM;
    }
    rewriter.append(product());
    if (copies_output) rewriter.copy(views_[2], kernel_.outputs[0], output_axes);
  }

 private:
  /// For a batched part, in one sample.
  int64_t extent(Part part) const {
    int64_t extent = 1;
    for (const int axis : cast_[part]) extent *= kernel_.extents[axis];
    return extent;
  }

  /// Nothing if the operand needs a copy.
  std::optional<Matrix> matrix(int operand) const {
    const auto [rows, columns] = kMatrixParts[operand];
    const Sizes& strides = views_[operand].strides;
    Matrix matrix;
    for (const Part part : {kStack, rows, columns}) {
      const Rewriter::Axes& axes = cast_[part];
      for (size_t i = 1; i < axes.size(); ++i) {
        if (strides[axes[i - 1]] != strides[axes[i]] * kernel_.extents[axes[i]]) return std::nullopt;
      }
      if (!axes.empty()) matrix.strides[part] = strides[axes.back()];
    }
    if (matrix.strides[kStack] < 0) return std::nullopt;
    for (const auto& [outer, inner] : {std::pair(rows, columns), std::pair(columns, rows)}) {
      matrix.transposed = outer == columns;
      matrix.leading = cast_[outer].empty() ? extent(inner) : matrix.strides[outer];
      // No leading dimension is enough for a line that grows with the batch.
      const bool is_line = cast_[inner].empty() || (matrix.strides[inner] == 1 && inner != batch_part_);
      if (is_line && matrix.leading >= extent(inner)) return matrix;
    }
    return std::nullopt;
  }

  /// The parts, with the batch's first.
  std::array<Part, 4> part_order() const {
    std::array order = {kStack, kM, kK, kN};
    std::ranges::stable_partition(order, [&](Part part) { return part == batch_part_; });
    return order;
  }

  /// The axes of a copy of the operand.
  Rewriter::Axes dense_order(int operand) const {
    const auto [rows, columns] = kMatrixParts[operand];
    Rewriter::Axes axes;
    for (const Part part : part_order()) {
      if (part == kStack || part == rows || part == columns)
        axes.insert(axes.end(), cast_[part].begin(), cast_[part].end());
    }
    return axes;
  }

  Kernel product() const {
    const std::array matrices = {*matrix(0), *matrix(1), *matrix(2)};
    std::array<View, 3> views = views_;
    Kernel product = kernel_;
    product.extents.clear();
    for (View& view : views) view.strides.clear();
    std::array<int32_t, 4> axis_of{};
    for (const Part part : part_order()) {
      axis_of[part] = product.rank();
      product.extents.push_back(extent(part));
      for (int operand = 0; operand < 3; ++operand) views[operand].strides.push_back(matrices[operand].strides[part]);
    }
    product.inputs = {views[0], views[1]};
    product.outputs = {views[2]};
    product.gemm = {
        axis_of[kStack],        axis_of[kM],         axis_of[kN],         axis_of[kK],        matrices[0].transposed,
        matrices[1].transposed, matrices[0].leading, matrices[1].leading, matrices[2].leading};
    return product;
  }

  const Kernel& kernel_;
  std::array<View, 3> views_;
  Cast cast_;
  std::optional<Part> batch_part_;
};

}  // namespace

void rewrite_as_gemm(Rewriter& rewriter) {
  // One large product beats a stack of small ones, but not at the price of a copy.
  GemmForm whole(rewriter.original(), /*batch_is_stack=*/false);
  GemmForm stacked(rewriter.original(), /*batch_is_stack=*/rewriter.original().batched);
  (stacked.count_copies() < whole.count_copies() ? stacked : whole).write(rewriter);
}

}  // namespace lazuli
