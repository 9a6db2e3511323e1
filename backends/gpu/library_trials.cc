#include "lazuli/backends/gpu/library_trials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <random>

#include "lazuli/backends/gpu/library_convolution.h"
#include "lazuli/backends/gpu/program.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

constexpr int64_t kTrialBatch = 2;

std::vector<float> whole_numbers(int64_t count, int seed) {
  std::minstd_rand random(seed + 1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 5) - 2;
  return values;
}

std::vector<int64_t> form_of(const lz_kernel& kernel) {
  std::vector<int64_t> form = {kernel.kind, kernel.outputs[0].accumulate, kernel.convolution->input_channels,
                               kernel.convolution->output_channels};
  for (const lz_spatial_axis& axis : std::span(kernel.convolution->axes).first(2))
    form.insert(form.end(), {axis.input_size, axis.kernel_size, axis.stride, axis.padding, axis.dilation});
  return form;
}

}  // namespace

bool LibraryTrials::is_candidate(const lz_kernel& kernel) const {
  return suits_library(kernel, min_weights_) && driver_.has_convolution_library();
}

absl::StatusOr<std::vector<float>> LibraryTrials::result_of(const lz_kernel& kernel, bool with_library) {
  const std::vector<const lz_kernel*> alone = {&kernel};
  LZ_ASSIGN_OR_RETURN(
      const std::unique_ptr<Program> program,
      Program::compile(driver_, shared_, alone, with_library ? std::set{&kernel} : std::set<const lz_kernel*>()));

  const std::array tensors = {kernel.inputs[0].tensor, kernel.inputs[1].tensor, kernel.outputs[0].tensor};
  std::vector<lz_address> addresses(std::ranges::max(tensors) + 1);
  std::vector<Scratch> memories;
  std::vector<float> values;
  for (const int tensor : tensors) {
    values = whole_numbers(kernel.tensors[tensor].elements * (kernel.tensors[tensor].batched != 0 ? kTrialBatch : 1),
                           tensor);
    if (tensor == tensors[1]) values[0] = INFINITY;
    const int64_t bytes = std::ssize(std::as_bytes(std::span(values)));
    LZ_ASSIGN_OR_RETURN(memories.emplace_back(), shared_.scratch(bytes, /*is_private=*/true));
    addresses[tensor] = {memories.back().memory.get()};
    LZ_RETURN_IF_ERROR(driver_.upload(addresses[tensor], values.data(), bytes));
  }

  LZ_RETURN_IF_ERROR(program->launch({kTrialBatch, std::ssize(addresses), addresses.data()}));
  LZ_RETURN_IF_ERROR(
      driver_.download(values.data(), addresses[tensors.back()], std::ssize(std::as_bytes(std::span(values)))));
  return values;
}

bool LibraryTrials::passes(const lz_kernel& kernel) {
  const absl::StatusOr<std::vector<float>> expected = result_of(kernel, /*with_library=*/false);
  const absl::StatusOr<std::vector<float>> found = result_of(kernel, /*with_library=*/true);
  if (!expected.ok() || !found.ok()) return false;
  if (std::ranges::equal(*expected, *found,
                         [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }))
    return true;

  // A library may well treat infinities otherwise. To differ in finite results is a fault.
  const auto agree_if_finite = [](float a, float b) { return a == b || !std::isfinite(a) || !std::isfinite(b); };
  if (!std::ranges::equal(*expected, *found, agree_if_finite)) {
    const std::string note = formatted(
        "lazuli: %s: the library of convolutions gives a wrong result, so a generated kernel takes its place\n",
        backend_name());
    std::fputs(note.c_str(), stderr);
  }
  return false;
}

std::set<const lz_kernel*> LibraryTrials::choose(std::span<const lz_kernel* const> kernels) {
  std::set<const lz_kernel*> chosen;
  for (const lz_kernel* const kernel : kernels) {
    if (has_epilogue(*kernel) || !is_candidate(*kernel)) continue;
    const auto [verdict, is_new] = verdicts_.try_emplace(form_of(*kernel));
    if (is_new) verdict->second = passes(*kernel);
    if (verdict->second) chosen.insert(kernel);
  }
  return chosen;
}

}  // namespace lazuli::gpu
