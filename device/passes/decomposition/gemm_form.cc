#include "lazuli/device/passes/decomposition/gemm_form.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace lazuli {
namespace {

// Both enums index arrays.
enum GemmDimension : uint8_t { kStack, kM, kN, kK };
enum GemmOperand : uint8_t { kA, kB, kC };

constexpr std::array kGemmOperands = {kA, kB, kC};

struct MatrixDimensions {
  GemmDimension rows;
  GemmDimension columns;
};

/// For A, B and C.
constexpr std::array<MatrixDimensions, 3> kMatrixDimensions = {{{kM, kK}, {kK, kN}, {kM, kN}}};

/// How a BLAS finds the elements of an operand.
struct BlasLayout {
  std::array<int64_t, 4> strides{};  ///< For each GemmDimension.
  bool transposed = false;
  int64_t leading = 1;
};

class GemmForm {
 public:
  /// With `batch_is_stack`, the batch belongs to the stack even if only one of A and B moves along it.
  GemmForm(const Kernel& kernel, bool batch_is_stack)
      : kernel_(kernel), views_{kernel.inputs[0], kernel.inputs[1], kernel.outputs[0]} {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      const GemmDimension dimension = dimension_of(axis, batch_is_stack);
      axes_[dimension].push_back(axis);
      if (axis == 0 && kernel.batched) batch_dimension_ = dimension;
    }
  }

  int64_t count_copies() const {
    return std::ranges::count_if(kGemmOperands, [&](GemmOperand operand) { return !layout_of(operand); });
  }

  /// Appends the copies of A and B that are needed, the GEMM, and the copy of C if that is needed.
  void write(Rewriter& rewriter) {
    for (const GemmOperand operand : {kA, kB}) {
      if (layout_of(operand)) continue;
      views_[operand] = rewriter.temporary(views_[operand].dtype, axes_of_copy(operand));
      rewriter.copy(kernel_.inputs[operand], views_[operand], axes_of_copy(operand));
    }

    const bool copies_result = !layout_of(kC);
    const Rewriter::Axes result_axes = axes_of_copy(kC);
    if (copies_result) views_[kC] = rewriter.temporary(views_[kC].dtype, result_axes);

    if (layout_of(kC)->transposed) transpose_problem();
    rewriter.append(gemm_kernel());
    if (copies_result) rewriter.copy(views_[kC], kernel_.outputs[0], result_axes);
  }

 private:
  GemmDimension dimension_of(int axis, bool batch_is_stack) const {
    const auto moves = [&](GemmOperand operand) { return views_[operand].strides[axis] != 0; };
    if (!moves(kC)) return kK;
    if ((moves(kA) && moves(kB)) || (axis == 0 && batch_is_stack)) return kStack;
    return moves(kB) ? kN : kM;
  }

  /// For the dimension that has the batch, this is the extent for one sample.
  int64_t extent_of(GemmDimension dimension) const {
    int64_t extent = 1;
    for (const int axis : axes_[dimension]) extent *= kernel_.extents[axis];
    return extent;
  }

  /// The one stride with which `operand` walks all axes of `dimension`, if there is one.
  std::optional<int64_t> single_stride(GemmOperand operand, GemmDimension dimension) const {
    const Sizes& strides = views_[operand].strides;
    const Rewriter::Axes& axes = axes_[dimension];
    for (size_t inner = 1; inner < axes.size(); ++inner) {
      const int64_t inner_span = strides[axes[inner]] * kernel_.extents[axes[inner]];
      if (strides[axes[inner - 1]] != inner_span) return std::nullopt;
    }
    return axes.empty() ? 0 : strides[axes.back()];
  }

  /// The leading dimension, if the elements are adjacent along `inner` and those lines do not overlap along `outer`.
  std::optional<int64_t> leading_dimension(const BlasLayout& layout, GemmDimension outer, GemmDimension inner) const {
    // A line that grows with the batch would outgrow any leading dimension.
    const bool is_contiguous = axes_[inner].empty() || (layout.strides[inner] == 1 && inner != batch_dimension_);
    const int64_t leading = axes_[outer].empty() ? extent_of(inner) : layout.strides[outer];
    return is_contiguous && leading >= extent_of(inner) ? std::optional(leading) : std::nullopt;
  }

  /// Nothing if a BLAS cannot use the operand where it is.
  std::optional<BlasLayout> layout_of(GemmOperand operand) const {
    const auto [rows, columns] = kMatrixDimensions[operand];
    BlasLayout layout;
    for (const GemmDimension dimension : {kStack, rows, columns}) {
      const std::optional<int64_t> stride = single_stride(operand, dimension);
      if (!stride) return std::nullopt;
      layout.strides[dimension] = *stride;
    }
    if (layout.strides[kStack] < 0) return std::nullopt;

    const std::optional<int64_t> row_major = leading_dimension(layout, rows, columns);
    const std::optional<int64_t> column_major = leading_dimension(layout, columns, rows);
    if (!row_major && !column_major) return std::nullopt;
    layout.transposed = !row_major;
    layout.leading = row_major ? *row_major : *column_major;
    return layout;
  }

  /// C has to be row-major. One that is column-major is computed as Cᵀ = Bᵀ Aᵀ.
  void transpose_problem() {
    std::swap(views_[kA], views_[kB]);
    std::swap(axes_[kM], axes_[kN]);
    if (batch_dimension_ == kM) {
      batch_dimension_ = kN;
    } else if (batch_dimension_ == kN) {
      batch_dimension_ = kM;
    }
  }

  /// The dimension that has the batch comes first, as the batch does in every domain and tensor.
  std::array<GemmDimension, 4> dimension_order() const {
    std::array order = {kStack, kM, kK, kN};
    std::ranges::stable_partition(order, [&](GemmDimension dimension) { return dimension == batch_dimension_; });
    return order;
  }

  /// The axes that a dense copy of `operand` has, from the outermost.
  Rewriter::Axes axes_of_copy(GemmOperand operand) const {
    const auto [rows, columns] = kMatrixDimensions[operand];
    Rewriter::Axes axes;
    for (const GemmDimension dimension : dimension_order()) {
      if (dimension != kStack && dimension != rows && dimension != columns) continue;
      axes.insert(axes.end(), axes_[dimension].begin(), axes_[dimension].end());
    }
    return axes;
  }

  /// The kernel with one axis for each dimension. All three operands must have a layout by now.
  Kernel gemm_kernel() const {
    const std::array layouts = {*layout_of(kA), *layout_of(kB), *layout_of(kC)};
    std::array<View, 3> views = views_;
    for (View& view : views) view.strides.clear();

    Kernel gemm = kernel_;
    gemm.extents.clear();
    std::array<int32_t, 4> axis_of{};
    for (const GemmDimension dimension : dimension_order()) {
      axis_of[dimension] = gemm.rank();
      gemm.extents.push_back(extent_of(dimension));
      for (const GemmOperand operand : kGemmOperands)
        views[operand].strides.push_back(layouts[operand].strides[dimension]);
    }

    gemm.inputs = {views[kA], views[kB]};
    gemm.outputs = {views[kC]};
    gemm.gemm = {.stack_axis = axis_of[kStack],
                 .m_axis = axis_of[kM],
                 .n_axis = axis_of[kN],
                 .k_axis = axis_of[kK],
                 .a_transposed = layouts[kA].transposed,
                 .b_transposed = layouts[kB].transposed,
                 .a_leading = layouts[kA].leading,
                 .b_leading = layouts[kB].leading,
                 .c_leading = layouts[kC].leading};
    return gemm;
  }

  const Kernel& kernel_;
  std::array<View, 3> views_;           ///< For each GemmOperand.
  std::array<Rewriter::Axes, 4> axes_;  ///< For each GemmDimension, the kernel's axes that belong to it.
  std::optional<GemmDimension> batch_dimension_;
};

}  // namespace

void rewrite_as_gemm(Rewriter& rewriter) {
  const Kernel& matmul = rewriter.original();
  GemmForm single(matmul, /*batch_is_stack=*/false);
  GemmForm stacked(matmul, /*batch_is_stack=*/matmul.batched);

  // One large GEMM is faster than a stack of small ones, but not at the price of a copy.
  GemmForm& chosen = stacked.count_copies() < single.count_copies() ? stacked : single;
  chosen.write(rewriter);
}

}  // namespace lazuli
