// The pieces of source that skeletons are filled with.
//
// Shapes and strides are constants in the source. A thread takes a vector of adjacent points where it can, and loads
// and stores each view whose elements are adjacent too with one instruction. For max(x + bias, 0) over [batch, 12], the
// pieces are:
//
//     pointers      GLOBAL const float* const in0 = (GLOBAL const float*)@t0@ + 0; ...
//     coordinates   const idx c0 = (uidx)point / (uidx)(12);
//                   const idx c1 = (uidx)point % (uidx)(12);
//     load          float in0_at[4];
//                   LOAD4(GLOBAL, float4, in0_at, in0 + (c0 * 12 + c1 * 1)); ...
//     values        EACH(e, 4) {
//                     const float v0 = in0_at[e];
//                     const float v1 = in1_at[e];
//                     const float v2 = v0 + v1; ...
//                     out0_at[e] = v4;
//                   }
//     store         STORE4(GLOBAL, float4, out0 + (c0 * 12 + c1 * 1), out0_at);
#pragma once

#include <span>
#include <string>
#include <utility>

#include "lazuli/backends/gpu/codegen/loop_nest.h"

namespace lazuli::gpu {

/// In a kernel's source, its views are in0, in1, out0 and so on, the coordinates of a point are c0, c1 and so on, and
/// the values of its formula are v0, v1 and so on. Views are numbered as in LoopNest::views.
class KernelText {
 public:
  /// In a chain, `tile` is the most slices that a group takes at a time. The kernel then sees those as its `batch`, and
  /// the number of the first as `first_slice`.
  KernelText(LoopNest nest, Context& context, int64_t tile = 0)
      : nest_(std::move(nest)), context_(&context), tile_(tile) {}

  const LoopNest& nest() const { return nest_; }
  const lz_kernel& kernel() const { return *nest_.kernel; }
  Context& context() const { return *context_; }
  const Geometry& geometry() const { return context_->geometry; }
  int64_t tile() const { return tile_; }
  DType dtype(int view) const { return dtype_of(nest_.views[view]); }
  /// The type of the first output, or if that is an epilogue's, of the sums.
  DType sum_type() const { return nest_.is_contraction() ? dtype(0) : dtype(nest_.output()); }
  BytesPerBatch bytes() const { return bytes_moved_by({&nest_, 1}); }

  /// A copy that takes vectors along `axis`, if one of the views can be moved so. With `view`, only that one counts.
  KernelText with_vectors(int axis, int view = -1) const;
  /// A copy that takes vectors of indices along `axis`, if those can be moved so. It can read no other view.
  KernelText with_index_vectors(int axis) const;
  /// A copy that takes this many points at a time, which has to divide the extent.
  KernelText with_width(int axis, int width) const;
  int width() const { return width_; }
  /// Has the first output written to this address instead, as one to accumulate in.
  void redirect_output(std::string address);

  /// `body`, after the declarations of the views that it names.
  std::string with_pointers(const std::string& body) const;

  std::string size(int64_t number) const { return size_text(number, kernel().sizes_vary != 0); }
  /// Declares the coordinates along `axes` of the point whose row-major number is in the variable `number`.
  std::string coordinates(const Axes& axes, const std::string& number) const;
  /// Declares `index`, and `present` for whether it is in range.
  std::string index() const { return declare_index(element(0)); }
  /// Does `work` with those two, for each index of the current vector.
  std::string for_each_index(const std::string& work) const;
  /// Whether the view has an element at the current point, as far as its bounds go.
  std::string is_inside(int view) const;

  /// The element of a view at the current point, or `further` points on in its vector.
  std::string element(int view, const char* further = nullptr) const;
  /// Sets the array `to` to the view's elements at the current vector.
  std::string load(int view, const std::string& to) const;
  /// Overwrites them with the array `from`, or adds that to them.
  std::string store(int view, const std::string& from) const;
  /// Declares the array for input(). Unless `condition` holds, it has zeros and nothing is read.
  std::string fetch(int view, const std::string& condition = "") const;
  /// Element `e` of that array. A narrow table is widened.
  std::string input(int view) const;
  std::string for_each_element(const std::string& work) const;

  /// Computes the `wanted` values of the formula for each element `e`, and does `work` with them. Row reductions have
  /// to be in scope, and so has a matmul's `total`, or the `gradient` that is summed on demand.
  std::string with_values(std::span<const int32_t> wanted, const std::string& work) const;
  /// Computes the results of these outputs, and then stores them.
  std::string compute_and_store(const std::vector<int>& views) const;
  std::string compute_and_store_all() const;
  static std::string value(int index) { return absl::StrCat("v", index); }

 private:
  std::string name_of_view(int view) const;
  const char* space_of(int view) const;
  bool is_on_demand(int view) const;
  bool can_move_vectors(int view, int axis) const;
  bool moves_vectors(int view) const;
  bool has_whole_vectors(int axis) const;
  std::string declare_index(const std::string& index) const;
  std::string pointer(int view) const;
  std::string position(const lz_view& view, const char* further = nullptr) const;
  std::string constant(const lz_instruction& instruction) const;
  std::string expression(const lz_instruction& instruction) const;

  LoopNest nest_;
  Context* context_;
  int64_t tile_;
  int vector_axis_ = -1;
  int width_ = 1;
  std::string output_address_;
};

}  // namespace lazuli::gpu
