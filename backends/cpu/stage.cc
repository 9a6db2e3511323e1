#include "lazuli/backends/cpu/stage.h"

#include "lazuli/backends/host_backend.h"

namespace lazuli::cpu {

CompiledKernel::CompiledKernel(const Kernel& kernel, const Primitives& simd)
    : kernel_(kernel), routine_(make_routine(kernel, simd)), cycles_(routine_->cycles_per_point()) {
  for (const View& view : kernel.inputs) views_.push_back(&view);
  for (const View& view : kernel.outputs) views_.push_back(&view);
  cursor_bytes_ = round_up(std::ssize(views_) * int64_t{sizeof(Cursor)}, kAlignment);
  for (const int64_t extent : kernel.extents) cycles_ *= static_cast<double>(extent);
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
