// Gather and scatter kernels. At each point of the domain:
//
//     gather    output = source[index], or the kernel's `fill` if the index is absent
//     scatter   output[index] += source, or nothing if the index is absent
#include <type_traits>

#include "lazuli/backends/cpu/sparse/pending_sums.h"
#include "lazuli/backends/cpu/sparse/routines.h"

namespace lazuli::cpu {
namespace {

/// The views of both kernels.
constexpr int kIndicesView = 0;
constexpr int kSourceView = 1;
constexpr int kOutputView = 2;

/// A float that gets at most this many terms one by one stays within about 1e-5 of their sum. Longer sums go through
/// PendingSums.
constexpr int64_t kMaxPlainTerms = 1024;

/// T is the type of a lane, so a float also serves for the bits of an i32. Only a gather's source may be `Stored`
/// narrower.
template <typename T, typename Stored = T>
class IndexingRoutine final : public Routine {
 public:
  IndexingRoutine(const Kernel& kernel, T fill)
      : kernel_(kernel),
        fill_(fill),
        inner_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {inner_axis_})),
        strides_(kernel) {
    if (kernel.kind != KernelKind::kScatter || !std::is_same_v<T, float>) return;
    int64_t terms = 1;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (strides_(kOutputView, axis) != 0) continue;
      summed_axes_.push_back(axis);
      terms *= kernel.extents[axis];
    }
    may_have_long_sums_ = kernel.reduces_batch() || terms > kMaxPlainTerms;
  }

  int64_t scratch_bytes() const override { return may_have_long_sums_ ? PendingSums::kScratchBytes : 0; }
  double cycles_per_point() const override { return 2; }

  void run(const Call& call) const override {
    if constexpr (std::is_same_v<T, float>) {
      if (may_have_long_sums_ && call.count_points(summed_axes_) > kMaxPlainTerms) {
        PendingSums sums(call.scratch, call.count_points(outer_axes_) * call.extents[inner_axis_]);
        return move_all(call, [&](float* to, float value) { sums.add(to, value); });
      }
    }
    if (call.cursors[kOutputView].accumulate || kernel_.kind == KernelKind::kScatter) {
      move_all(call, [](T* to, T value) { *to += value; });
    } else {
      move_all(call, [](T* to, T value) { *to = value; });
    }
  }

 private:
  /// Calls `store` for each point, with an address in the output and the value for it.
  template <typename Store>
  void move_all(const Call& call, const Store& store) const {
    const bool has_one_index = strides_(kIndicesView, inner_axis_) == 0;
    strides_.for_each_point(call, outer_axes_,
                            [&] { has_one_index ? move_line(call, store) : move_one_by_one(call, store); });
  }

  /// These two move the points along the inner axis.
  template <typename Store>
  void move_one_by_one(const Call& call, const Store& store) const {
    const int32_t* const indices = call.cursors[kIndicesView].ints();
    const Stored* const from = call.cursors[kSourceView].as<Stored>();
    T* const to = call.cursors[kOutputView].as<T>();
    const int64_t index_stride = strides_(kIndicesView, inner_axis_);
    const int64_t from_stride = strides_(kSourceView, inner_axis_);
    const int64_t to_stride = strides_(kOutputView, inner_axis_);
    const int64_t length = call.extents[inner_axis_];
    const int64_t step = kernel_.index_step;
    const uint32_t limit = unsigned_index_limit(kernel_);

    if (kernel_.kind == KernelKind::kGather) {
      for (int64_t i = 0; i < length; ++i) {
        const auto index = static_cast<uint32_t>(indices[i * index_stride]);
        store(to + i * to_stride,
              index < limit ? static_cast<T>(load_unaligned(from + i * from_stride + index * step)) : fill_);
      }
    } else {
      for (int64_t i = 0; i < length; ++i) {
        const auto index = static_cast<uint32_t>(indices[i * index_stride]);
        if (index < limit) store(to + i * to_stride + index * step, load_unaligned(from + i * from_stride));
      }
    }
  }

  template <typename Store>
  void move_line(const Call& call, const Store& store) const {
    const bool gathers = kernel_.kind == KernelKind::kGather;
    const int64_t index = *call.cursors[kIndicesView].ints();
    const int64_t length = call.extents[inner_axis_];
    const int64_t from_stride = strides_(kSourceView, inner_axis_);
    const int64_t to_stride = strides_(kOutputView, inner_axis_);
    T* to = call.cursors[kOutputView].as<T>();
    if (index < 0 || index >= kernel_.index_limit) {
      for (int64_t i = 0; gathers && i < length; ++i) store(to + i * to_stride, fill_);
      return;
    }

    const Stored* const from = call.cursors[kSourceView].as<Stored>() + (gathers ? index * kernel_.index_step : 0);
    to += gathers ? 0 : index * kernel_.index_step;
    for (int64_t i = 0; i < length; ++i) store(to + i * to_stride, load_unaligned(from + i * from_stride));
  }

  const Kernel& kernel_;
  T fill_;
  int inner_axis_;
  std::vector<int> outer_axes_;
  Strides strides_;
  /// For a scatter of f32: the axes whose points may all add to one element.
  std::vector<int> summed_axes_;
  bool may_have_long_sums_ = false;
};

}  // namespace

std::unique_ptr<Routine> make_indexing_routine(const Kernel& kernel) {
  const auto fill = [&] { return lane_bits(kernel.fill, kernel.outputs[0].dtype); };
  // clang-format off
  switch (kernel.inputs[kSourceView].dtype) {
    case DType::kF32:
    case DType::kI32: return std::make_unique<IndexingRoutine<float>>(kernel, fill());
    case DType::kF16: return std::make_unique<IndexingRoutine<float, Float16>>(kernel, fill());
    case DType::kBf16: return std::make_unique<IndexingRoutine<float, BFloat16>>(kernel, fill());
    case DType::kF64: return std::make_unique<IndexingRoutine<double>>(kernel, kernel.fill);
    case DType::kI64: return std::make_unique<IndexingRoutine<int64_t>>(kernel, static_cast<int64_t>(kernel.fill));
    case DType::kI8: return std::make_unique<IndexingRoutine<int32_t, int8_t>>(kernel, static_cast<int32_t>(kernel.fill));
    case DType::kU8: return std::make_unique<IndexingRoutine<int32_t, uint8_t>>(kernel, static_cast<int32_t>(kernel.fill));
    case DType::kBool: break;  // Only formulas read these.
  }
  // clang-format on
  __builtin_unreachable();
}

}  // namespace lazuli::cpu
