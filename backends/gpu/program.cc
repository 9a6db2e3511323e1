#include "lazuli/backends/gpu/program.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "lazuli/backends/gpu/blas_matmul.h"
#include "lazuli/backends/gpu/codegen/source.h"
#include "lazuli/backends/gpu/codegen/status_layout.h"
#include "lazuli/backends/gpu/library_convolution.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

constexpr int64_t kVectorBytes = 16;

bool is_part_of(const Command& command, const lz_launch& launch) {
  return launch.commit == LZ_COMPUTE_AND_COMMIT || command.commits == (launch.commit != 0);
}

int64_t count_groups(const Command& command, int64_t batch) {
  int64_t groups = 0;
  for (const Pass& pass : command.passes) groups += pass.groups(batch);
  return groups;
}

}  // namespace

// ---- Building ----

Program::Program(Driver& driver, SharedParts& shared, std::span<const lz_kernel* const> kernels)
    : driver_(driver), shared_(shared), kernels_(kernels), max_narrow_batch_(max_batch_of_narrow_indices(kernels)) {}

absl::StatusOr<std::unique_ptr<Program>> Program::compile(Driver& driver, SharedParts& shared,
                                                          std::span<const lz_kernel* const> kernels,
                                                          std::set<const lz_kernel*> for_library) {
  std::unique_ptr<Program> program(new Program(driver, shared, kernels));
  LZ_RETURN_IF_ERROR(program->build(driver.traits().geometry, {.has_wide_indices = program->max_narrow_batch_ < 1,
                                                               .for_library = std::move(for_library)}));
  const int64_t status_bytes = program->schedule_->status_bytes();
  LZ_ASSIGN_OR_RETURN(program->status_, driver.allocate(status_bytes));
  LZ_RETURN_IF_ERROR(driver.clear({program->status_}, status_bytes));
  return program;
}

Program::~Program() {
  driver_.finish().IgnoreError();
  if (status_ != nullptr) driver_.release(status_);
}

absl::Status Program::build(Geometry geometry, const Assumptions& assumptions) {
  // The largest group that a function allows is known only once it is compiled, but its source depends on the size of
  // its groups. So if one turns out to allow less, the program is built again for smaller groups.
  while (true) {
    auto schedule = std::make_unique<Schedule>(kernels_, geometry, assumptions);
    std::vector<std::string> definitions;
    for (const Command& command : schedule->commands()) definitions.push_back(command.function.definition);
    const bool will_recur = !kernels_.empty() && kernels_[0]->sizes_vary != 0;
    LZ_ASSIGN_OR_RETURN(auto functions,
                        shared_.compile(definitions, geometry.group_size, assumptions.has_wide_indices, will_recur));

    int64_t allowed = geometry.group_size;
    for (const auto& function : functions)
      allowed = std::min(allowed, function != nullptr ? function->max_group_size : allowed);
    if (allowed < 1) return absl::InternalError("the device has too few registers for even one thread of a kernel");
    if (allowed < geometry.group_size) {
      geometry.group_size = static_cast<int64_t>(std::bit_floor<uint64_t>(allowed));
      continue;
    }

    if (schedule_ != nullptr) LZ_RETURN_IF_ERROR(driver_.finish());
    replays_.clear();
    schedule_ = std::move(schedule);
    functions_ = std::move(functions);
    layout_batch_ = -1;
    return absl::OkStatus();
  }
}

std::optional<Assumptions> Program::weaken_assumptions(const lz_launch& launch) {
  const Context& context = schedule_->context();
  const auto is_unaligned = [&](int tensor) { return launch.tensors[tensor].offset % kVectorBytes != 0; };
  const auto is_declined = [&](const lz_kernel* kernel) {
    const Convolution convolution = convolution_of(*kernel, launch, {});
    return convolution.images > 0 && !driver_.prepare_convolution(convolution).ok();
  };
  const bool needs_wide_indices = launch.batch > max_narrow_batch_ && !context.assumptions.has_wide_indices;
  const bool library_declines =
      launch.batch != layout_batch_ && std::ranges::any_of(context.assumptions.for_library, is_declined);
  if (!needs_wide_indices && !library_declines && std::ranges::none_of(context.vector_tensors, is_unaligned))
    return std::nullopt;

  Assumptions weaker = context.assumptions;
  weaker.has_wide_indices |= needs_wide_indices;
  std::erase_if(weaker.for_library, is_declined);
  for (int tensor = 0; tensor < launch.tensor_count; ++tensor) {
    if (is_unaligned(tensor)) weaker.unaligned.insert(tensor);
  }
  return weaker;
}

absl::Status Program::prepare(const lz_launch& launch) {
  if (const std::optional<Assumptions> weaker = weaken_assumptions(launch))
    LZ_RETURN_IF_ERROR(build(schedule_->context().geometry, *weaker));

  if (launch.batch != layout_batch_) layout_ = schedule_->lay_out_scratch(launch.batch);
  layout_batch_ = launch.batch;
  if (scratch_.memory != nullptr && layout_.bytes <= scratch_.bytes) return absl::OkStatus();

  // The old memory goes first, so that the two are never held at once.
  if (scratch_.memory != nullptr) LZ_RETURN_IF_ERROR(driver_.finish());
  replays_.clear();
  scratch_ = {};
  LZ_ASSIGN_OR_RETURN(
      scratch_,
      within("scratch memory", shared_.scratch(layout_.bytes, /*is_private=*/schedule_->keeps_scratch_for_commit())));
  return absl::OkStatus();
}

// ---- Running ----

absl::Status Program::launch(const lz_launch& launch) {
  scalar_addresses_.clear();
  LZ_RETURN_IF_ERROR(prepare(launch));
  LZ_RETURN_IF_ERROR(launch.seconds != nullptr ? launch_with_times(launch) : launch_in_parts(launch));

  if (launch.commit == 0) return absl::OkStatus();
  for (const int tensor : schedule_->copied_scalars()) scalar_addresses_.push_back(launch.tensors[tensor]);
  shared_.scalars().expect_from(this);
  return absl::OkStatus();
}

/// Each milestone ends a part. Most programs have none, and so are replayed as a whole.
absl::Status Program::launch_in_parts(const lz_launch& launch) {
  const std::vector<Command>& commands = schedule_->commands();
  const std::vector<size_t>& milestones = schedule_->milestones();
  for (size_t part = 0, begin = 0; part <= milestones.size(); ++part) {
    const size_t end = part < milestones.size() ? milestones[part] : commands.size();
    const auto enqueue_part = [&] {
      for (size_t index = begin; index < end; ++index) {
        if (is_part_of(commands[index], launch)) LZ_RETURN_IF_ERROR(enqueue(index, launch));
      }
      return absl::OkStatus();
    };
    if (begin < end) LZ_RETURN_IF_ERROR(replays_.run(driver_, launch, part, enqueue_part));
    if (part < milestones.size()) LZ_RETURN_IF_ERROR(driver_.mark(static_cast<int>(part) + 1));
    begin = end;
  }
  return absl::OkStatus();
}

absl::Status Program::wait_for_milestone(int milestone) {
  return std::cmp_less_equal(milestone, schedule_->milestones().size()) ? driver_.wait_for_mark(milestone)
                                                                        : driver_.finish();
}

absl::Status Program::enqueue(size_t index, const lz_launch& launch, std::optional<size_t> only_pass) {
  const Command& command = schedule_->commands()[index];
  if (command.library_kernel != nullptr) return call_library(command, launch);

  arguments_ = {{0}, {launch.batch}, {.memory = status_}, {.memory = scratch_.memory.get()}};
  int64_t groups = 0;
  for (size_t pass = 0; pass < command.passes.size(); ++pass) {
    if (only_pass.value_or(pass) == pass) groups += command.passes[pass].groups(launch.batch);
    arguments_.push_back({groups});
  }
  for (const auto& [mark, number] : command.function.marks) {
    // clang-format off
    switch (mark) {
      case Mark::kNumber: arguments_.push_back({number}); break;
      case Mark::kSetting: arguments_.push_back({schedule_->context().settings[number](launch.batch)}); break;
      case Mark::kArray: arguments_.push_back({layout_.offsets[number]}); break;
      case Mark::kTensor:
        arguments_.insert(arguments_.end(), {{.memory = launch.tensors[number].memory}, {launch.tensors[number].offset}});
    }
    // clang-format on
  }

  const Geometry& geometry = schedule_->context().geometry;
  for (int64_t first = 0; first < groups; first += geometry.max_groups) {
    arguments_[0].number = first;
    LZ_RETURN_IF_ERROR(driver_.launch(functions_[index]->handle, std::min(geometry.max_groups, groups - first),
                                      geometry.group_size, arguments_));
  }
  return absl::OkStatus();
}

absl::Status Program::call_library(const Command& command, const lz_launch& launch) {
  const std::vector<MarkedValue>& marks = command.function.marks;
  const lz_address array = {scratch_.memory.get(), marks.empty() ? 0 : layout_.offsets[marks[0].second]};
  const lz_kernel& kernel = *command.library_kernel;
  if (kernel.convolution != nullptr) return convolve_with_library(driver_, kernel, launch, array);
  return for_each_gemm(kernel, launch, array, [&](const Gemm& gemm) {
    if (gemm.k > 0) return driver_.gemm(gemm);
    return driver_.clear(gemm.c.start, gemm.stack * gemm.m * gemm.n * size_of(widened(gemm.dtype)));
  });
}

/// Each pass is launched alone. Kernels that share one divide its time by their numbers of points.
absl::Status Program::launch_with_times(const lz_launch& launch) {
  const std::vector<Command>& commands = schedule_->commands();
  std::vector<std::pair<size_t, size_t>> passes;
  for (size_t index = 0; index < commands.size(); ++index) {
    for (size_t pass = 0; is_part_of(commands[index], launch) && pass < commands[index].passes.size(); ++pass)
      passes.emplace_back(index, pass);
  }
  std::vector<double> seconds(passes.size());
  LZ_RETURN_IF_ERROR(
      driver_.time([&](size_t i) { return enqueue(passes[i].first, launch, passes[i].second); }, seconds));

  const auto points_of = [&](size_t kernel) {
    double points = 1;
    for (int axis = 0; axis < kernels_[kernel]->rank; ++axis)
      points *= static_cast<double>(lz_extent(kernels_[kernel], axis, /*batch=*/1));
    return std::max(points, 1.0);
  };
  std::fill_n(launch.seconds, kernels_.size(), 0);
  for (size_t i = 0; i < passes.size(); ++i) {
    const std::vector<size_t>& kernels = commands[passes[i].first].kernels[passes[i].second];
    double points = 0;
    for (const size_t kernel : kernels) points += points_of(kernel);
    for (const size_t kernel : kernels) launch.seconds[kernel] += seconds[i] * points_of(kernel) / points;
  }
  return absl::OkStatus();
}

absl::Status Program::wait(lz_fault& fault) {
  if (schedule_->checks().empty() && scalar_addresses_.empty()) return driver_.finish();
  StatusHeader header = {};
  LZ_RETURN_IF_ERROR(driver_.download(&header, {status_}, sizeof header));
  shared_.scalars().receive(this, scalar_addresses_, header.scalars);
  return header.has_fault == 0 ? absl::OkStatus() : take_fault(fault);
}

absl::Status Program::take_fault(lz_fault& fault) {
  std::vector<Finding> findings(schedule_->status_bytes() / sizeof(Finding));
  LZ_RETURN_IF_ERROR(driver_.download(findings.data(), {status_}, schedule_->status_bytes()));

  // The fault is the first bad element of the first check that has one.
  const auto position_of = [](const Finding& found) { return found.place == 0 ? INT64_MAX : found.place - 1; };
  for (const lz_kernel* const check : schedule_->checks()) {
    if (check == nullptr) continue;
    const auto of_groups =
        std::span(findings).subspan(schedule_->context().first_findings[check->check], count_findings(*check));
    const Finding first = std::ranges::min(of_groups, {}, position_of);
    if (first.place == 0) continue;

    fault = {.raised = 1,
             .check = check->check,
             .row = position_of(first) / check->extents[1],
             .value = first.value(dtype_of(check->inputs[0]))};
    break;
  }
  return driver_.clear({status_}, schedule_->status_bytes());
}

// ---- Describing ----

absl::StatusOr<lz_description> Program::describe(int64_t batch) {
  constexpr int64_t kMaxGrowth = int64_t{1} << 16;
  if (batch / kMaxGrowth > std::max<int64_t>(max_narrow_batch_, 1))
    return invalid("no device has memory for this batch");

  const Context& context = schedule_->context();
  Source source(driver_.traits(), context.geometry.group_size, context.assumptions.has_wide_indices);
  lz_description description = {.scratch_bytes = static_cast<double>(schedule_->lay_out_scratch(batch).bytes)};
  std::string launches;
  for (const Command& command : schedule_->commands()) {
    const int64_t groups = count_groups(command, batch);
    if (groups == 0) continue;
    double bytes = 0;
    for (const Pass& pass : command.passes) bytes += pass.groups(batch) > 0 ? pass.bytes(batch) : 0;
    description.bytes_moved += bytes;

    const lz_kernel* const of_library = command.library_kernel;
    const bool is_blas = of_library != nullptr && of_library->gemm != nullptr;
    description.launches += is_blas ? count_gemms(*of_library, batch) : divide_up(groups, context.geometry.max_groups);
    const std::string name =
        of_library != nullptr ? "a library" : Source::name_of(source.add(command.function.definition));
    launches += formatted("// %s moves %.0f bytes\n", name, bytes);
  }
  source_ = formatted("// The launches at a batch size of %d:\n%s\n%s", batch, launches, source.text());
  description.source = source_.c_str();
  return description;
}

}  // namespace lazuli::gpu
