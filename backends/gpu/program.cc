#include "lazuli/backends/gpu/program.h"

#include <algorithm>
#include <utility>

#include "lazuli/backends/gpu/kernel_cache.h"
#include "lazuli/backends/gpu/status_layout.h"
#include "lazuli/device/status.h"

namespace lazuli::gpu {
namespace {

Routine routine_for(const lz_kernel& kernel, const Geometry& geometry) {
  // clang-format off
  switch (kernel.kind) {
    case LZ_ROW: return row_routine(kernel, geometry);
    case LZ_REDUCE:
    case LZ_SPARSE_PRODUCT:
    case LZ_SAMPLED_PRODUCT: return fold_routine(kernel, geometry);
    case LZ_SPARSE_TRANSPOSED: return sparse_transposed_routine(kernel, geometry);
    case LZ_CHECK_INDICES:
    case LZ_CHECK_FINITE: return check_routine(kernel, geometry);
    default: return pointwise_routine(kernel, geometry);
  }
  // clang-format on
}

lz_address start_of(const lz_view& view, const lz_launch& launch) {
  const lz_address& tensor = launch.tensors[view.tensor];
  return {tensor.memory, tensor.offset + view.offset * lz_size_of(view.dtype)};
}

absl::Status multiply(Driver& driver, const lz_kernel& kernel, const lz_launch& launch) {
  const lz_gemm& form = *kernel.gemm;
  const auto extent = [&](int axis) { return lz_extent(&kernel, axis, launch.batch); };
  const auto matrices = [&](const lz_view& view, int32_t transposed, int64_t leading) {
    return Matrices{start_of(view, launch), transposed != 0, leading, view.strides[form.stack_axis]};
  };
  const Gemm gemm = {extent(form.stack_axis),
                     extent(form.m_axis),
                     extent(form.n_axis),
                     extent(form.k_axis),
                     matrices(kernel.inputs[0], form.a_transposed, form.a_leading),
                     matrices(kernel.inputs[1], form.b_transposed, form.b_leading),
                     matrices(kernel.outputs[0], 0, form.c_leading),
                     kernel.outputs[0].accumulate != 0,
                     kernel.outputs[0].dtype == LZ_F64};
  const int64_t elements = gemm.stack * gemm.m * gemm.n;
  if (elements == 0 || (gemm.k == 0 && gemm.accumulate)) return absl::OkStatus();
  return gemm.k == 0 ? driver.clear(gemm.c.start, elements * lz_size_of(kernel.outputs[0].dtype)) : driver.gemm(gemm);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> Program::compile(Driver& driver, std::span<const lz_kernel* const> kernels,
                                                          const std::filesystem::path& cache_folder) {
  std::unique_ptr<Program> program(new Program(driver));
  Source source(driver.traits());
  for (const lz_kernel* const kernel : kernels) {
    Step& step = program->steps_.emplace_back(kernel);
    if (kernel->kind == LZ_MATMUL) continue;
    step.routine = routine_for(*kernel, driver.traits().geometry);
    step.function = source.add(*kernel, std::exchange(step.routine.body, {}));
    if (kernel->kind == LZ_CHECK_INDICES || kernel->kind == LZ_CHECK_FINITE) {
      program->checks_.resize(std::max<size_t>(program->checks_.size(), kernel->check + 1));
      program->checks_[kernel->check] = kernel;
    }
  }
  if (source.size() == 0) return program;
  LZ_ASSIGN_OR_RETURN(program->library_, build_cached(driver, source.text(), cache_folder));
  for (int number = 0; number < source.size(); ++number) {
    LZ_ASSIGN_OR_RETURN(program->functions_.emplace_back(), program->library_->kernel(Source::name_of(number)));
  }
  LZ_RETURN_IF_ERROR(program->allocate_workspace());
  return program;
}

absl::Status Program::allocate_workspace() {
  int64_t scratch_floats = 1;
  for (const Step& step : steps_) scratch_floats = std::max(scratch_floats, step.routine.scratch_floats);
  const int64_t status_bytes = first_finding(std::ssize(checks_)) * int64_t{sizeof(Finding)};
  LZ_ASSIGN_OR_RETURN(workspace_.scratch, driver_.allocate(scratch_floats * lz_size_of(LZ_F64)));
  LZ_ASSIGN_OR_RETURN(workspace_.status, driver_.allocate(status_bytes));
  return driver_.clear({workspace_.status}, status_bytes);
}

Program::~Program() {
  driver_.finish().IgnoreError();
  for (void* const memory : {workspace_.status, workspace_.scratch}) {
    if (memory != nullptr) driver_.release(memory);
  }
}

absl::Status Program::launch(const lz_launch& launch) {
  const auto enqueue_step = [&](size_t index) {
    const Step& step = steps_[index];
    return step.kernel->commits == launch.commit ? enqueue(step, launch) : absl::OkStatus();
  };
  if (launch.seconds != nullptr) return driver_.time(enqueue_step, {launch.seconds, steps_.size()});
  return replays_.run(driver_, launch, [&] {
    for (size_t index = 0; index < steps_.size(); ++index) LZ_RETURN_IF_ERROR(enqueue_step(index));
    return absl::OkStatus();
  });
}

absl::Status Program::enqueue(const Step& step, const lz_launch& launch) {
  const lz_kernel& kernel = *step.kernel;
  if (kernel.kind == LZ_MATMUL) return multiply(driver_, kernel, launch);
  if (const int64_t floats = step.routine.cleared_floats; floats > 0) {
    LZ_RETURN_IF_ERROR(
        driver_.clear(start_of(kernel.outputs[0], launch), floats * lz_size_of(kernel.outputs[0].dtype)));
  }
  const int64_t most = driver_.traits().geometry.max_groups;
  for (const Pass& pass : step.routine.passes(launch.batch)) {
    for (int64_t first = 0; first < pass.groups; first += most) {
      set_arguments(kernel, launch, workspace_, pass, first, arguments_);
      LZ_RETURN_IF_ERROR(driver_.launch(functions_[step.function], std::min(most, pass.groups - first), arguments_));
    }
  }
  return absl::OkStatus();
}

absl::Status Program::wait(lz_fault& fault) {
  if (checks_.empty()) return driver_.finish();
  float raised = 0;
  LZ_RETURN_IF_ERROR(driver_.download(&raised, {workspace_.status}, sizeof raised));
  return raised == 0 ? absl::OkStatus() : take_fault(fault);
}

absl::Status Program::take_fault(lz_fault& fault) {
  std::vector<Finding> findings(first_finding(std::ssize(checks_)));
  const int64_t bytes = std::ssize(std::as_bytes(std::span(findings)));
  LZ_RETURN_IF_ERROR(driver_.download(findings.data(), {workspace_.status}, bytes));
  for (int check = 0; check < std::ssize(checks_) && fault.raised == 0; ++check) {
    // Unsigned, a place of 0 comes last.
    const Finding first = std::ranges::min(std::span(findings).subspan(first_finding(check), kMaxCheckGroups), {},
                                           [](const Finding& found) { return static_cast<uint64_t>(found.place - 1); });
    if (first.place == 0) continue;
    const lz_kernel& kernel = *checks_[check];
    fault = {1, check, (first.place - 1) / kernel.extents[1], first.value(kernel.inputs[0].dtype)};
  }
  return driver_.clear({workspace_.status}, bytes);
}

}  // namespace lazuli::gpu
