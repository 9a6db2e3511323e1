#include "lazuli/backends/gpu/program.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "lazuli/backends/gpu/codegen/plugin_enums.h"
#include "lazuli/backends/gpu/codegen/status_layout.h"
#include "lazuli/backends/gpu/matmul.h"
#include "lazuli/backends/gpu/runtime/kernel_cache.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

Routine routine_for(const lz_kernel& kernel, const Geometry& geometry) {
  // clang-format off
  switch (kind_of(kernel)) {
    case KernelKind::kMap:
    case KernelKind::kGather: return pointwise_routine(kernel, geometry);
    case KernelKind::kScatter: return scatter_routine(kernel, geometry);
    case KernelKind::kRow: return row_routine(kernel, geometry);
    case KernelKind::kMatmul: return matmul_routine(kernel, geometry);
    case KernelKind::kReduce:
    case KernelKind::kSpmm:
    case KernelKind::kSddmm: return reduce_routine(kernel, geometry);
    case KernelKind::kSpmmTransposed: return spmm_transposed_routine(kernel, geometry);
    case KernelKind::kCheckIndices:
    case KernelKind::kCheckFinite: return check_routine(kernel, geometry);
    // These are not declared, so they have been decomposed.
    case KernelKind::kConvolution:
    case KernelKind::kConvolutionBackwardData:
    case KernelKind::kConvolutionBackwardFilter:
    case KernelKind::kGroupedMatmul:
    case KernelKind::kBlockScaledMatmul:
    case KernelKind::kMaxPoolBackward:
    case KernelKind::kHost:
    case KernelKind::kAttention:
    case KernelKind::kAttentionBackward: break;
  }
  // clang-format on
  __builtin_unreachable();  // A back end is given only the kinds that it declares.
}

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> Program::compile(Driver& driver, SharedParts& shared,
                                                          std::span<const lz_kernel* const> kernels,
                                                          const std::filesystem::path& cache_folder) {
  // The largest group that a kernel allows is known only once it is compiled, but its source depends on the size of its
  // groups. So if a kernel turns out to allow less, the program is built again for smaller groups.
  Geometry geometry = driver.traits().geometry;
  while (true) {
    std::unique_ptr<Program> program(new Program(driver, geometry));
    LZ_RETURN_IF_ERROR(program->build(shared, kernels, cache_folder));
    LZ_ASSIGN_OR_RETURN(const int64_t allowed, program->allowed_group_size());
    if (allowed == geometry.group_size) {
      LZ_RETURN_IF_ERROR(program->allocate_workspace(shared));
      return program;
    }
    if (allowed < 1) return absl::InternalError("the device has too few registers for even one thread of a kernel");
    geometry.group_size = std::bit_floor<uint64_t>(allowed);
  }
}

absl::Status Program::build(SharedParts& shared, std::span<const lz_kernel* const> kernels,
                            const std::filesystem::path& cache_folder) {
  // By their definitions, the steps whose functions have to be compiled.
  std::map<std::string, std::vector<size_t>> waiting;
  Source source(driver_.traits(), geometry_.group_size);
  for (const lz_kernel* const kernel : kernels) {
    Step& step = steps_.emplace_back(Step{kernel, routine_for(*kernel, geometry_)});
    if (!step.routine.body.empty()) {
      Definition definition = define_function(*kernel, std::exchange(step.routine.body, {}));
      step.sizes = std::move(definition.sizes);
      if (kernel->sizes_vary != 0) step.function = shared.find({geometry_.group_size, definition.text});
      if (step.function == nullptr) {
        source.add(definition.text);
        waiting[definition.text].push_back(steps_.size() - 1);
      }
    }
    if (kernel->kind == LZ_CHECK_INDICES || kernel->kind == LZ_CHECK_FINITE) {
      checks_.resize(std::max<size_t>(checks_.size(), kernel->check + 1));
      checks_[kernel->check] = kernel;
    }
  }
  if (source.size() == 0) return absl::OkStatus();

  LZ_ASSIGN_OR_RETURN(const std::shared_ptr<Library> library, build_cached(driver_, source.text(), cache_folder));
  for (const auto& [definition, steps] : waiting) {
    LZ_ASSIGN_OR_RETURN(void* const handle, library->kernel(Source::name_of(source.add(definition))));
    const auto function = std::make_shared<const CompiledFunction>(CompiledFunction{library, handle});
    if (steps_[steps[0]].kernel->sizes_vary != 0) shared.add({geometry_.group_size, definition}, function);
    for (const size_t step : steps) steps_[step].function = function;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Program::allowed_group_size() const {
  int64_t allowed = geometry_.group_size;
  for (const Step& step : steps_) {
    if (step.function == nullptr) continue;
    LZ_ASSIGN_OR_RETURN(const int64_t limit, step.function->library->max_group_size(step.function->handle));
    allowed = std::min(allowed, limit);
  }
  return allowed;
}

absl::Status Program::allocate_workspace(SharedParts& shared) {
  if (std::ranges::count(steps_, nullptr, &Step::function) == std::ssize(steps_)) return absl::OkStatus();

  int64_t scratch_bytes = sizeof(int64_t);  // Every kernel takes the pointer, so it is never empty.
  for (const Step& step : steps_) {
    if (step.routine.scratch_floats == 0) continue;
    scratch_bytes = std::max(scratch_bytes, step.routine.scratch_floats * size_of(dtype_of(step.kernel->outputs[0])));
  }
  const int64_t status_bytes = first_finding(std::ssize(checks_)) * int64_t{sizeof(Finding)};
  LZ_ASSIGN_OR_RETURN(scratch_, shared.scratch(driver_, scratch_bytes));
  workspace_.scratch = scratch_.get();
  LZ_ASSIGN_OR_RETURN(workspace_.status, driver_.allocate(status_bytes));
  return driver_.clear({workspace_.status}, status_bytes);
}

Program::~Program() {
  driver_.finish().IgnoreError();
  if (workspace_.status != nullptr) driver_.release(workspace_.status);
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
  if (kernel.kind == LZ_MATMUL) {
    LZ_ASSIGN_OR_RETURN(const int64_t copies, multiply(driver_, kernel, launch, workspace_.scratch));
    return copies == 0 ? absl::OkStatus() : enqueue_passes(step, launch, step.routine.passes(copies));
  }
  if (const int64_t floats = step.routine.cleared_floats; floats > 0) {
    LZ_RETURN_IF_ERROR(
        driver_.clear(start_of(kernel.outputs[0], launch), floats * size_of(dtype_of(kernel.outputs[0]))));
  }
  return enqueue_passes(step, launch, step.routine.passes(launch.batch));
}

absl::Status Program::enqueue_passes(const Step& step, const lz_launch& launch, const Passes& passes) {
  for (const Pass& pass : passes) {
    for (int64_t first = 0; first < pass.groups; first += geometry_.max_groups) {
      const int64_t groups = std::min(geometry_.max_groups, pass.groups - first);
      set_arguments(*step.kernel, launch, workspace_, pass, first, arguments_);
      for (const int64_t size : step.sizes) arguments_.push_back({size});
      LZ_RETURN_IF_ERROR(driver_.launch(step.function->handle, groups, geometry_.group_size, arguments_));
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

  // The fault is the first bad element of the first check that has one.
  const auto position_of = [](const Finding& found) { return found.place == 0 ? INT64_MAX : found.place - 1; };
  for (int check = 0; check < std::ssize(checks_) && fault.raised == 0; ++check) {
    const std::span<const Finding> of_groups = std::span(findings).subspan(first_finding(check), kMaxCheckGroups);
    const Finding first = std::ranges::min(of_groups, {}, position_of);
    if (first.place == 0) continue;

    const lz_kernel& kernel = *checks_[check];
    fault = {.raised = 1,
             .check = check,
             .row = position_of(first) / kernel.extents[1],
             .value = first.value(dtype_of(kernel.inputs[0]))};
  }
  return driver_.clear({workspace_.status}, bytes);
}

}  // namespace lazuli::gpu
