// Grouped matmuls. The rows are sorted by bucket, and each bucket is then a dense GEMM. The micro-kernel reads its left
// matrix through lists of offsets, so the long rows of x are never copied. There are three forms:
//
//     y  = x · w       the left matrix is the bucket's rows of x
//     x  = y · wᵀ      the left matrix is its rows of y
//     w  = xᵀ · y      the left matrix is x again, and the bucket's rows are the depth
#include "lazuli/backends/cpu/gemm/grouped_matmul_routine.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/runtime/scratch_layout.h"

namespace lazuli::cpu {
namespace {

/// The axes of the domain, and the views after the indices.
constexpr int kSampleAxis = 0;
constexpr int kDepthAxis = 1;
constexpr int kColumnAxis = 2;
constexpr int kFirstFactor = 1;
constexpr int kSecondFactor = 2;
constexpr int kGroupedOutput = 3;

/// The sums go through a block of this size, which stays in the first-level cache. Its rows are a multiple of the 6 or
/// 8 that the micro-kernel takes at a time.
constexpr int64_t kSumRows = 24;
constexpr int64_t kSumColumns = 256;

/// What the forms share: finding the rows of each bucket.
class GroupedRoutine : public Routine {
 public:
  GroupedRoutine(const Kernel& kernel, const Primitives& simd) : kernel_(kernel), simd_(simd), gemm_(simd.f32_gemm) {}

  double cycles_per_point() const override { return 0.8 / static_cast<double>(gemm_.lanes); }

 protected:
  /// The most rows that are sorted at a time. They are the depth of a block in the third form.
  static constexpr int64_t kChunkRows = kBlockDepth;

  /// Calls visit(bucket, rows) for the rows of one bucket in one chunk at a time, in a fixed order.
  void for_each_group(const Call& call, const auto& visit) const {
    const int32_t* const indices = call.cursors[0].ints();
    std::array<int64_t, kChunkRows + 1> rows;
    for (int64_t first = 0; first < call.extents[kSampleAxis]; first += kChunkRows) {
      const int64_t end = std::min(first + kChunkRows, call.extents[kSampleAxis]);
      for (int64_t bucket = 0; bucket < kernel_.index_limit; ++bucket) {
        size_t count = 0;
        for (int64_t row = first; row < end; ++row) {
          rows[count] = row;
          count += indices[row] == bucket ? 1 : 0;
        }
        if (count > 0) visit(bucket, std::span<const int64_t>(rows.data(), count));
      }
    }
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  const GemmPrimitives<float>& gemm_;
};

/// The first two forms, whose inputs are the weights and rows of `inner` elements, and whose output has rows of
/// `outer`.
class GroupedRowsRoutine final : public GroupedRoutine {
 public:
  GroupedRowsRoutine(const Kernel& kernel, const Primitives& simd) : GroupedRoutine(kernel, simd) {
    const bool sums_depth = kernel.outputs[0].strides[kDepthAxis] == 0;
    const int inner_axis = sums_depth ? kDepthAxis : kColumnAxis;
    const int outer_axis = sums_depth ? kColumnAxis : kDepthAxis;
    inner_ = kernel.extents[inner_axis];
    outer_ = kernel.extents[outer_axis];
    inner_stride_ = kernel.inputs[kFirstFactor].strides[inner_axis];
    outer_stride_ = kernel.inputs[kFirstFactor].strides[outer_axis];
    reads_in_place_ = outer_stride_ == 1 && outer_ % gemm_.lanes == 0;
    packed_floats_ = reads_in_place_ ? 0 : inner_ * round_up(outer_, gemm_.panel_columns);
  }

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(packed_floats_); }

  /// Workers divide only the rows.
  std::optional<Grain> grain(int axis) const override { return Grain{.least = axis == kSampleAxis ? 1 : INT64_MAX}; }

  /// Each part of the copy is the matrix of one bucket.
  std::optional<Packing> packing(int64_t /*batch*/) const override {
    if (reads_in_place_) return std::nullopt;
    const int64_t buckets = kernel_.index_limit;
    return Packing{kFirstFactor, buckets * packed_floats_ * int64_t{sizeof(float)}, buckets,
                   Sizes{buckets, inner_, outer_, inner_stride_}};
  }

  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t bucket = first; bucket < first + count; ++bucket) {
      pack_bucket(call, bucket, reinterpret_cast<float*>(copy) + bucket * packed_floats_);
    }
  }

  void run(const Call& call) const override {
    ScratchLayout layout(call.scratch);
    const Scratch scratch(layout, packed_floats_);
    std::iota(scratch.depth_offsets, scratch.depth_offsets + kBlockDepth, 0);

    if (!call.cursors[kGroupedOutput].accumulate) clear_absent_rows(call);
    for_each_group(call, [&](int64_t bucket, std::span<const int64_t> rows) {
      const GemmBlock<float> weights = find_weights(call, bucket, scratch.packed);
      for (int64_t column = 0; column < outer_; column += kSumColumns) {
        for (size_t first = 0; first < rows.size(); first += kSumRows) {
          multiply(call, scratch, weights, rows.subspan(first, std::min<size_t>(kSumRows, rows.size() - first)),
                   column);
        }
      }
    });
  }

 private:
  struct Scratch {
    Scratch(ScratchLayout& layout, int64_t packed_floats)
        : sums(layout.take<float>(kSumRows * kSumColumns)),
          row_offsets(layout.take<int64_t>(kSumRows)),
          depth_offsets(layout.take<int64_t>(kBlockDepth)),
          packed(layout.take<float>(packed_floats)) {}

    float* sums;
    int64_t* row_offsets;
    int64_t* depth_offsets;
    float* packed;
  };

  const float* weights_of(const Call& call, int64_t bucket) const {
    return call.cursors[kFirstFactor].floats() + bucket * kernel_.index_step;
  }

  void pack_bucket(const Call& call, int64_t bucket, float* to) const {
    gemm_.pack(to, inner_ * gemm_.panel_columns, 0, weights_of(call, bucket), inner_stride_, outer_stride_, inner_,
               outer_);
  }

  /// A block of which only the right matrix is set.
  GemmBlock<float> find_weights(const Call& call, int64_t bucket, float* scratch) const {
    const int64_t panel = gemm_.panel_columns;
    if (reads_in_place_)
      return {.b = weights_of(call, bucket), .b_depth_stride = inner_stride_, .b_panel_stride = panel};
    if (call.packed == nullptr) pack_bucket(call, bucket, scratch);
    const float* const packed =
        call.packed == nullptr ? scratch : reinterpret_cast<const float*>(call.packed) + bucket * packed_floats_;
    return {.b = packed, .b_depth_stride = panel, .b_panel_stride = inner_ * panel};
  }

  void clear_absent_rows(const Call& call) const {
    for (int64_t row = 0; row < call.extents[kSampleAxis]; ++row) {
      const bool is_absent = call.cursors[0].as<uint32_t>()[row] >= kernel_.index_limit;
      if (is_absent) std::fill_n(call.cursors[kGroupedOutput].floats() + row * outer_, outer_, 0.0F);
    }
  }

  /// Computes one block of columns of `rows`.
  void multiply(const Call& call, const Scratch& scratch, GemmBlock<float> block, std::span<const int64_t> rows,
                int64_t column) const {
    const int64_t columns = std::min(kSumColumns, outer_ - column);
    std::ranges::transform(rows, scratch.row_offsets, [&](int64_t row) { return row * inner_; });
    const float* const left = call.cursors[kSecondFactor].floats();
    const float* const right = static_cast<const float*>(block.b) + column / gemm_.panel_columns * block.b_panel_stride;
    block.a_rows = scratch.row_offsets;
    block.a_depths = scratch.depth_offsets;
    block.c = scratch.sums;
    block.c_row_stride = block.addend_row_stride = block.columns = round_up(columns, gemm_.lanes);
    block.rows = std::ssize(rows);

    for (int64_t done = 0; done < inner_; done += block.depth) {
      block.depth = std::min(kBlockDepth, inner_ - done);
      block.a = left + done;
      block.b = right + done * block.b_depth_stride;
      gemm_.multiply(block);
      block.addend = block.c;
    }

    const Cursor& output = call.cursors[kGroupedOutput];
    for (int64_t i = 0; i < block.rows; ++i) {
      const Block to = {output.floats() + rows[i] * outer_ + column, 0, 1, 1, columns};
      const Source sums = {block.c + i * block.c_row_stride, 0};
      output.accumulate ? combine_block(simd_, Opcode::kAdd, to, sums) : write_block(simd_, to, sums);
    }
  }

  int64_t inner_;
  int64_t outer_;
  /// The weights' strides along those two.
  int64_t inner_stride_;
  int64_t outer_stride_;
  bool reads_in_place_;
  /// Of one bucket.
  int64_t packed_floats_;
};

/// The third form, whose inputs are x and y.
class GroupedWeightsRoutine final : public GroupedRoutine {
 public:
  using GroupedRoutine::GroupedRoutine;

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(); }

  void run(const Call& call) const override {
    ScratchLayout layout(call.scratch);
    const Scratch scratch(layout);
    std::iota(scratch.row_offsets, scratch.row_offsets + kWeightRows, 0);

    if (!call.cursors[kGroupedOutput].accumulate) clear_weights(call);
    for_each_group(call, [&](int64_t bucket, std::span<const int64_t> rows) {
      const int64_t x_row_stride = kernel_.extents[kDepthAxis];
      std::ranges::transform(rows, scratch.depth_offsets, [&](int64_t row) { return row * x_row_stride; });
      for (int64_t column = 0; column < call.extents[kColumnAxis]; column += gemm_.panel_columns) {
        add_panel(call, scratch, bucket, rows, column);
      }
    });
  }

 private:
  static constexpr int64_t kWeightRows = 4 * kSumRows;

  struct Scratch {
    explicit Scratch(ScratchLayout& layout)
        : panel(layout.take<float>(kChunkRows * kPanelColumns)),
          sums(layout.take<float>(kWeightRows * kPanelColumns)),
          row_offsets(layout.take<int64_t>(kWeightRows)),
          depth_offsets(layout.take<int64_t>(kChunkRows)) {}

    /// Of the bucket's rows of y.
    float* panel;
    float* sums;
    int64_t* row_offsets;
    int64_t* depth_offsets;
  };

  int64_t weight_row_stride() const { return kernel_.outputs[0].strides[kDepthAxis]; }

  void clear_weights(const Call& call) const {
    for (int64_t row = 0; row < call.extents[kDepthAxis]; ++row) {
      for (int64_t bucket = 0; bucket < kernel_.index_limit; ++bucket) {
        std::fill_n(call.cursors[kGroupedOutput].floats() + row * weight_row_stride() + bucket * kernel_.index_step,
                    call.extents[kColumnAxis], 0.0F);
      }
    }
  }

  /// Adds the products of `rows` to one panel of the bucket's weights.
  void add_panel(const Call& call, const Scratch& scratch, int64_t bucket, std::span<const int64_t> rows,
                 int64_t column) const {
    const int64_t columns = std::min(gemm_.panel_columns, call.extents[kColumnAxis] - column);
    const int64_t padded_columns = round_up(columns, gemm_.lanes);
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const float* const y = call.cursors[kSecondFactor].floats() + rows[i] * kernel_.extents[kColumnAxis] + column;
      float* const end = std::copy_n(y, columns, scratch.panel + i * padded_columns);
      std::fill_n(end, padded_columns - columns, 0.0F);
    }

    GemmBlock<float> block = {.a_rows = scratch.row_offsets,
                              .a_depths = scratch.depth_offsets,
                              .b = scratch.panel,
                              .b_depth_stride = padded_columns,
                              .depth = std::ssize(rows),
                              .columns = padded_columns};
    float* const weights = call.cursors[kGroupedOutput].floats() + bucket * kernel_.index_step + column;
    for (int64_t first = 0; first < call.extents[kDepthAxis]; first += kWeightRows) {
      block.a = call.cursors[kFirstFactor].floats() + first;
      block.rows = std::min(kWeightRows, call.extents[kDepthAxis] - first);
      const Block to = {weights + first * weight_row_stride(), weight_row_stride(), 1, block.rows, columns};

      // The micro-kernel writes whole vectors, so it can add to the weights themselves only if they are such.
      const bool adds_in_place = columns == padded_columns;
      block.c = adds_in_place ? to.data : scratch.sums;
      block.c_row_stride = block.addend_row_stride = adds_in_place ? to.row_stride : padded_columns;
      block.addend = adds_in_place ? to.data : nullptr;
      gemm_.multiply(block);
      if (!adds_in_place) combine_block(simd_, Opcode::kAdd, to, {scratch.sums, padded_columns});
    }
  }
};

}  // namespace

std::unique_ptr<Routine> make_grouped_matmul_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.reduces_batch()) return std::make_unique<GroupedWeightsRoutine>(kernel, simd);
  return std::make_unique<GroupedRowsRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
