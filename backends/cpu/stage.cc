#include "lazuli/backends/cpu/stage.h"

#include "lazuli/backends/host_backend.h"

namespace lazuli::cpu {

CompiledKernel::CompiledKernel(const Kernel& kernel, const Primitives& simd, int64_t batch)
    : kernel_(kernel), routine_(make_routine(kernel, simd)), cycles_(routine_->cycles_per_point()) {
  for (const View& view : kernel.inputs) views_.push_back(&view);
  for (const View& view : kernel.outputs) views_.push_back(&view);
  cursor_bytes_ = round_up(std::ssize(views_) * int64_t{sizeof(Cursor)}, kAlignment);
  for (const int64_t extent : kernel.extents) cycles_ *= static_cast<double>(extent);
  if (kernel.outputs.empty()) return;

  // The outermost axis that is long enough, else the longest. Shares of the last axis are whole cache lines.
  constexpr int64_t kEnoughParts = 64;
  int64_t most_parts = 1;
  const int axes = kernel.rank() - (kernel.kind == KernelKind::kRow ? 1 : 0);
  for (int axis = 0; axis < axes && most_parts < kEnoughParts; ++axis) {
    const int64_t stride = kernel.outputs[0].strides[axis];
    const int64_t unit = stride == 1 ? kMaxLanes : 1;
    const int64_t parts = divide_up(kernel.extent(axis, batch), unit);
    if (stride == 0 || parts <= most_parts) continue;
    most_parts = parts;
    split_axis_ = axis;
    split_unit_ = unit;
  }
}

int CompiledKernel::count_shares(const Workers& workers, int64_t batch) const {
  const int64_t extent = split_axis_ == kNoAxis ? 1 : kernel_.extent(split_axis_, batch);
  return workers.count_for(cycles(batch), divide_up(extent, split_unit_));
}

void CompiledKernel::narrow_to_share(Call& call, int index, int count) const {
  if (count == 1) return;
  const Share share(call.extents[split_axis_], index, count, split_unit_);
  narrow(call, split_axis_, share.begin, share.size);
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
