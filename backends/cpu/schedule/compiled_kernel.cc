#include "lazuli/backends/cpu/schedule/compiled_kernel.h"

#include <algorithm>

#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/schedule/routine_choice.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {

CompiledKernel::CompiledKernel(const Kernel& kernel, const Primitives& simd, std::optional<int> steady_input)
    : kernel_(kernel),
      routine_(with_guard(kernel, make_routine(kernel, simd, steady_input))),
      cycles_per_sample_(routine_->cycles_per_point()),
      min_cycles_(cycles_per_sample_ * static_cast<double>(routine_->least_points())) {
  for (const View& view : kernel.inputs) views_.push_back(&view);
  for (const View& view : kernel.outputs) views_.push_back(&view);
  cursor_bytes_ = round_up(std::ssize(views_) * int64_t{sizeof(Cursor)}, kAlignment);
  for (const int64_t extent : kernel.extents) cycles_per_sample_ *= static_cast<double>(extent);
}

Division CompiledKernel::divide(const Workers& workers, int64_t batch, bool has_cached_weights) const {
  return divide_among(workers.count_for(cycles(batch), INT64_MAX), batch, has_cached_weights);
}

Division CompiledKernel::divide_among(int max_workers, int64_t batch, bool has_cached_weights) const {
  const auto count_for = [&](int64_t parts) { return static_cast<int>(std::clamp<int64_t>(parts, 1, max_workers)); };
  // A check has no output, and takes whole rows.
  if (kernel_.is_check()) return {count_for(kernel_.extent(0, batch)), /*axis=*/0};
  if (const std::optional<int64_t> shares = routine_->count_own_shares(batch)) return {count_for(*shares)};

  // Take the outermost axis that keeps the workers about equally busy, or else the one that comes nearest to that. An
  // axis that is reduced cannot be split, and neither can the last axis of a row kernel.
  const int axes = kernel_.rank() - (kernel_.kind == KernelKind::kRow ? 1 : 0);
  Division best;
  double best_speedup = 1;
  for (int axis = 0; axis < axes && best_speedup < 0.9 * max_workers; ++axis) {
    const int64_t stride = kernel_.outputs[0].strides[axis];
    const int64_t extent = kernel_.extent(axis, batch);
    if (stride == 0 || extent == 0) continue;

    const Grain grain = routine_->grain(axis).value_or(Grain{stride == 1 ? kMaxLanes : 1});
    const int64_t least =
        has_cached_weights && grain.least != kUncut.least ? std::min<int64_t>(grain.least, 2) : grain.least;
    const int count = count_for(std::min(divide_up(extent, grain.unit), extent / least));
    const int64_t longest_share = Share(extent, 0, count, grain.unit).size;
    const double speedup = static_cast<double>(extent) / static_cast<double>(longest_share);
    // Shares of an inner axis all read the same rows, which another core has just written.
    constexpr double kLeastGainOfInnerAxis = 1.1;
    if (speedup <= best_speedup * (best.count > 1 ? kLeastGainOfInnerAxis : 1)) continue;
    best_speedup = speedup;
    best = {count, axis, grain.unit};
  }
  return best;
}

void CompiledKernel::narrow_to_share(Call& call, const Division& division, int index) const {
  if (division.count == 1) return;
  if (division.axis == kNoAxis) {
    call.share = index;
    call.shares = division.count;
    return;
  }
  const Share share(call.extents[division.axis], index, division.count, division.unit);
  narrow(call, division.axis, share.begin, share.size);
}

Call CompiledKernel::whole_call(const Launch& launch, Worker& worker) const {
  Call call = {.cursors = reinterpret_cast<Cursor*>(worker.memory.get()),
               .batch = launch.batch,
               .scratch = worker.memory.get() + cursor_bytes_,
               .fault = &worker.fault};
  for (int axis = 0; axis < kernel_.rank(); ++axis) call.extents[axis] = kernel_.extent(axis, launch.batch);
  call.extents[kNoAxis] = 1;
  for (size_t i = 0; i < views_.size(); ++i) {
    const View& view = *views_[i];
    std::byte* const data = view.tensor == kPositions ? nullptr : host_pointer(launch.tensors[view.tensor]);
    call.cursors[i] = {data, view.offset, view.accumulate};
  }
  return call;
}

void CompiledKernel::narrow(Call& call, int axis, int64_t begin, int64_t size) const {
  call.extents[axis] = size;
  if (axis == 0) call.first_row += begin;
  for (size_t i = 0; i < views_.size(); ++i) call.cursors[i].offset += begin * views_[i]->strides[axis];
}

}  // namespace lazuli::cpu
