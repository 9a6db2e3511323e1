#include "lazuli/backends/conformance/conformance.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "lazuli/backends/conformance/trial.h"
#include "lazuli/backends/reference/reference_backend.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli {
namespace conformance {
namespace {

bool is_batched(const Case& tested) {
  return std::ranges::any_of(tested.tensors, [](const Tensor& tensor) { return tensor.type.shape.batched(); });
}

/// Cases share a program where they can, because compiling takes longer than running.
bool go_together(const Case& a, const Case& b) {
  const size_t family = a.name.find('/') + 1;
  return !a.faults && !b.faults && is_batched(a) == is_batched(b) && b.name.starts_with(a.name.substr(0, family));
}

/// Nothing where the guard pattern stands.
std::optional<Exact> element_of(const Image& image, DType dtype, int64_t position) {
  constexpr std::array kPattern = {kGuardBits, kGuardBits};
  if (std::memcmp(&image[position * size_of(dtype)], kPattern.data(), size_of(dtype)) == 0) return std::nullopt;
  return read_element(image.data(), dtype, position);
}

bool agrees(Exact found, Exact expected, DType dtype, const Case& tested) {
  if (std::isnan(expected)) return std::isnan(found);
  if (!is_float(dtype) || std::isinf(expected)) return found == expected;

  // A back end may flush denormals to zero.
  const double least_normal = dtype == DType::kF64 ? DBL_MIN : FLT_MIN;
  if (std::abs(found) < least_normal && std::abs(expected) < least_normal) return true;
  return std::abs(found - expected) <= tested.tolerance * std::max<Exact>(std::abs(expected), tested.least_magnitude);
}

/// Every tensor is compared, so a write to an input or a guard zone shows like a wrong result.
absl::Status compare(const Case& tested, int64_t batch, const Image* found, const Image* expected) {
  for (size_t which = 0; which < tested.tensors.size(); ++which) {
    const TensorType& type = tested.tensors[which].type;
    const auto text = [&](std::optional<Exact> value) { return value ? exact_text(*value, type.dtype) : "unwritten"; };
    for (int64_t position = 0; position < std::ssize(found[which]) / size_of(type.dtype); ++position) {
      const std::optional<Exact> is = element_of(found[which], type.dtype, position);
      const std::optional<Exact> should = element_of(expected[which], type.dtype, position);
      if (is && should ? agrees(*is, *should, type.dtype, tested) : is == should) continue;

      const int64_t element = position - kGuardElements;
      const bool is_outside = element < 0 || element >= type.shape.elements(batch);
      return error(absl::StatusCode::kDataLoss, "element %d of tensor %d, %s, %sis %s but should be %s", element, which,
                   type.to_string(), is_outside ? "lies outside it, and " : "", text(is), text(should));
    }
  }
  return absl::OkStatus();
}

absl::Status compare_checks(const absl::Status& found, const absl::Status& expected) {
  if (found == expected) return absl::OkStatus();
  const auto text = [](const absl::Status& checks) { return checks.ok() ? "no fault" : std::string(checks.message()); };
  return error(absl::StatusCode::kDataLoss, "it reports <%s> but should report <%s>", text(found), text(expected));
}

/// An image for each tensor of each case. Each run has other values.
std::vector<Image> initial_images(std::span<const Case> cases, int64_t batch, size_t run) {
  std::vector<Image> images;
  for (const Case& each : cases) {
    uint32_t seed = 100 * run;
    for (const Tensor& tensor : each.tensors) images.push_back(initial_image(tensor, batch, seed++));
  }
  return images;
}

/// The outcome of each case, or an error that might be any one's.
absl::StatusOr<std::vector<absl::Status>> try_together(const Device& device, std::span<const Case> cases) {
  for (const Case& each : cases) {
    if (!each.needs || device.backend()->info().limits.has(*each.needs)) continue;
    return error(absl::StatusCode::kUnimplemented, "it needs the kernel %s, which %s lacks", name_of(*each.needs),
                 device.name());
  }

  LZ_ASSIGN_OR_RETURN(Trial tested, Trial::create(device, cases, /*optimize=*/true));
  LZ_ASSIGN_OR_RETURN(Trial trusted, Trial::create(Device(reference::open_backend()), cases, /*optimize=*/false));

  // A size comes again with other data, for back ends that record a launch and replay it.
  const bool batched = is_batched(cases[0]);
  const auto batches = batched ? std::vector<int64_t>{3, 0, 1, 3, kLargestBatch, 3} : std::vector<int64_t>{0, 0};

  std::vector<absl::Status> outcomes(cases.size());
  for (size_t run = 0; run < batches.size(); ++run) {
    const int64_t batch = batches[run];
    const std::string place = batched ? formatted("run %d, batch %d", run, batch) : formatted("run %d", run);
    const std::vector<Image> images = initial_images(cases, batch, run);
    LZ_ASSIGN_OR_RETURN(const Outcome expected, trusted.run(batch, images));
    LZ_ASSIGN_OR_RETURN(const Outcome found, within(place, tested.run(batch, images)));
    LZ_RETURN_IF_ERROR(within(place, compare_checks(found.checks, expected.checks)));

    size_t first_tensor = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
      const absl::Status outcome =
          compare(cases[i], batch, &found.images[first_tensor], &expected.images[first_tensor]);
      outcomes[i].Update(within(place, outcome));
      first_tensor += cases[i].tensors.size();
    }
  }
  return outcomes;
}

/// Runs cases that go together as one program. If that fails as a whole, it runs each alone to find which is at fault.
std::vector<absl::Status> try_group(const Device& device, std::span<const Case> cases) {
  absl::StatusOr<std::vector<absl::Status>> together = try_together(device, cases);
  if (together.ok()) return *std::move(together);
  if (cases.size() == 1) return {together.status()};

  std::vector<absl::Status> outcomes;
  outcomes.reserve(cases.size());
  for (const Case& each : cases) outcomes.push_back(try_group(device, {&each, 1})[0]);
  return outcomes;
}

Cases cases_named(std::string_view filter) {
  Cases cases;
  for (const auto add : {add_formula_cases, add_map_cases, add_reduce_cases, add_matmul_cases, add_convolution_cases,
                         add_attention_cases, add_indexed_cases, add_check_cases, add_chain_cases, add_type_cases,
                         add_f64_cases, add_misaligned_cases}) {
    add(cases);
  }
  std::erase_if(cases, [&](const Case& each) { return each.name.find(filter) == std::string::npos; });
  return cases;
}

}  // namespace
}  // namespace conformance

void check_conformance(const Device& device, std::string_view filter,
                       absl::FunctionRef<void(const std::string& name, const absl::Status& outcome)> report) {
  conformance::Cases cases = conformance::cases_named(filter);
  auto first = cases.begin();
  while (first != cases.end()) {
    const auto joins_first = [&](const conformance::Case& other) { return conformance::go_together(*first, other); };
    const auto end = std::stable_partition(first + 1, cases.end(), joins_first);
    const std::span group(first, end);

    const std::vector<absl::Status> outcomes = conformance::try_group(device, group);
    for (size_t i = 0; i < group.size(); ++i) report(group[i].name, outcomes[i]);
    first = end;
  }
}

}  // namespace lazuli
