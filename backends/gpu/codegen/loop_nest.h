// A kernel's loops and views, in a form that the generator can rearrange.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "lazuli/backends/gpu/codegen/routine.h"

namespace lazuli::gpu {

using Axes = absl::InlinedVector<int, 4>;

/// Or -1 if there are none.
inline int last_of(const Axes& axes) { return axes.empty() ? -1 : axes.back(); }

/// A view has an element only where `position`, which is a view of positions, lies in [0, size).
struct Bound {
  /// Its number in LoopNest::views.
  int view;
  lz_view position;
  int64_t size;
};

struct LoopNest {
  /// A convolution becomes a matmul, with bounds for its padding. `source` has to outlive this.
  explicit LoopNest(const lz_kernel& source);

  /// One loop over the whole tensor of an output that is not batched. It has the kind of a map, and no inputs.
  LoopNest over_whole_tensor(int view) const;

  /// It has the formula and the settings.
  const lz_kernel* kernel;
  KernelKind kind;
  bool batched;
  std::vector<int64_t> extents;
  /// The inputs and then the outputs.
  std::vector<lz_view> views;
  int input_count;
  std::vector<Bound> bounds;

  int rank() const { return static_cast<int>(extents.size()); }
  int view_count() const { return static_cast<int>(views.size()); }
  /// The number of the first output.
  int output() const { return input_count; }
  /// The view that the kernel's indices move, or -1.
  int indexed_view() const;
  bool is_contraction() const { return kind == KernelKind::kMatmul; }
  /// Whether a product is left out where a factor is beyond its bounds. Otherwise that factor is 0.
  bool leaves_out_products() const { return kernel->kind == LZ_CONVOLUTION_BACKWARD_DATA; }

  Axes axes_where(absl::FunctionRef<bool(int axis)> wanted) const;
  Axes all_axes() const;
  /// Those along which the first output moves, and the others.
  Axes kept_axes() const;
  Axes reduced_axes() const;
  Count count(const Axes& axes) const;
  /// Whether the view or one of its bounds moves along the axis.
  bool moves(int view, int axis) const;
  bool has_bound_along(int axis) const;
  /// Whether the view walks these axes as if they were one, which has the stride of the last.
  bool is_evenly_spaced(int view, const Axes& axes) const;

  /// The size of what the view reaches. It is 0 for a tensor that is not in memory.
  BytesPerBatch bytes_of(int view) const;
};

/// Whether LoopNest can turn this convolution into a matmul.
bool has_loop_nest(const lz_kernel& convolution);

/// What kernels move that run in this order in one pass. A tensor counts once for all its reads, and once for its
/// writes.
BytesPerBatch bytes_moved_by(std::span<const LoopNest> nests, bool with_inputs = true, bool with_outputs = true);

}  // namespace lazuli::gpu
