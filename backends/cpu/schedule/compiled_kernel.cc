#include "lazuli/backends/cpu/schedule/stage.h"

#include <algorithm>

#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {

void StageMemory::reserve(int count, int64_t bytes) {
  if (count > std::ssize(worker_bytes)) worker_bytes.resize(count);
  for (int worker = 0; worker < count; ++worker) worker_bytes[worker] = std::max(worker_bytes[worker], bytes);
}

CompiledKernel::CompiledKernel(const Kernel& kernel, const Primitives& simd)
    : kernel_(kernel),
      routine_(with_guard(kernel, make_routine(kernel, simd))),
      cycles_(routine_->cycles_per_point()),
      least_cycles_(cycles_ * static_cast<double>(routine_->least_points())) {
  for (const View& view : kernel.inputs) views_.push_back(&view);
  for (const View& view : kernel.outputs) views_.push_back(&view);
  cursor_bytes_ = round_up(std::ssize(views_) * int64_t{sizeof(Cursor)}, kAlignment);
  for (const int64_t extent : kernel.extents) cycles_ *= static_cast<double>(extent);
}

Division CompiledKernel::divide(const Workers& workers, int64_t batch) const {
  // A check has no output, and takes whole rows.
  if (kernel_.is_check()) return {workers.count_for(cycles(batch), kernel_.extent(0, batch)), /*axis=*/0};

  // The outermost axis that keeps the workers about equally busy, else the one that comes nearest.
  const int most = workers.count_for(cycles(batch), INT64_MAX);
  const int axes = kernel_.rank() - (kernel_.kind == KernelKind::kRow ? 1 : 0);
  Division best;
  double best_speedup = 1;
  for (int axis = 0; axis < axes && best_speedup < 0.9 * most; ++axis) {
    const int64_t stride = kernel_.outputs[0].strides[axis];
    const int64_t extent = kernel_.extent(axis, batch);
    if (stride == 0 || extent == 0) continue;
    const Grain grain = routine_->grain(axis).value_or(Grain{stride == 1 ? kMaxLanes : 1});
    const int64_t parts = std::min(divide_up(extent, grain.unit), extent / grain.least);
    const auto count = static_cast<int>(std::clamp<int64_t>(parts, 1, most));
    const double speedup = static_cast<double>(extent) / static_cast<double>(Share(extent, 0, count, grain.unit).size);
    if (speedup <= best_speedup) continue;
    best_speedup = speedup;
    best = {count, axis, grain.unit};
  }
  return best;
}

void CompiledKernel::narrow_to_share(Call& call, const Division& division, int index) const {
  if (division.count == 1) return;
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
  if (axis == 0) call.first_row = begin;
  for (size_t i = 0; i < views_.size(); ++i) call.cursors[i].offset += begin * views_[i]->strides[axis];
}

}  // namespace lazuli::cpu
