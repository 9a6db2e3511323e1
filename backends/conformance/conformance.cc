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
std::optional<double> element_of(const Image& image, DType dtype, int64_t position) {
  constexpr std::array kPattern = {kGuardBits, kGuardBits};
  if (std::memcmp(&image[position * size_of(dtype)], kPattern.data(), size_of(dtype)) == 0) return std::nullopt;
  return read_element(image.data(), dtype, position);
}

bool agrees(double found, double expected, DType dtype, double tolerance) {
  if (!is_float(dtype) || !std::isfinite(expected))
    return found == expected || (std::isnan(found) && std::isnan(expected));
  return std::abs(found - expected) <= tolerance * std::abs(expected) ||
         std::max(std::abs(found), std::abs(expected)) < (dtype == DType::kF32 ? FLT_MIN : DBL_MIN);
}

/// Every tensor is compared, so a write to an input or a guard zone shows like a wrong result.
absl::Status compare(const Case& tested, int64_t batch, const Image* found, const Image* expected) {
  for (size_t which = 0; which < tested.tensors.size(); ++which) {
    const TensorType& type = tested.tensors[which].type;
    const auto text = [&](std::optional<double> value) { return value ? exact_text(*value, type.dtype) : "unwritten"; };
    for (int64_t position = 0; position < std::ssize(found[which]) / size_of(type.dtype); ++position) {
      const std::optional<double> is = element_of(found[which], type.dtype, position);
      const std::optional<double> should = element_of(expected[which], type.dtype, position);
      if (is && should ? agrees(*is, *should, type.dtype, tested.tolerance) : is == should) continue;
      const int64_t element = position - kGuardElements;
      const bool is_outside = element < 0 || element >= type.shape.elements(batch);
      return error(absl::StatusCode::kDataLoss, "element %d of tensor %d, %s, %sis %s but should be %s", element, which,
                   type.to_string(), is_outside ? "lies outside it, and " : "", text(is), text(should));
    }
  }
  return absl::OkStatus();
}

/// The outcome of each case, or an error that might be any one's.
absl::StatusOr<std::vector<absl::Status>> try_together(const Device& device, std::span<const Case> cases) {
  LZ_ASSIGN_OR_RETURN(Trial tested, Trial::create(device, cases, /*optimize=*/true));
  LZ_ASSIGN_OR_RETURN(Trial trusted, Trial::create(Device(reference::open_backend()), cases, /*optimize=*/false));
  std::vector<absl::Status> outcomes(cases.size());
  // A size comes again with other data, for back ends that record a launch and replay it.
  const auto batches =
      is_batched(cases[0]) ? std::vector<int64_t>{3, 0, 1, 3, kLargestBatch, 3} : std::vector<int64_t>{0, 0};
  for (size_t run = 0; run < batches.size(); ++run) {
    const int64_t batch = batches[run];
    const std::string place =
        is_batched(cases[0]) ? formatted("run %d, batch %d", run, batch) : formatted("run %d", run);
    std::vector<Image> images;
    for (const Case& each : cases) {
      uint32_t seed = 100 * run;
      for (const Tensor& tensor : each.tensors) images.push_back(initial_image(tensor, batch, seed++));
    }
    LZ_ASSIGN_OR_RETURN(const Outcome expected, trusted.run(batch, images));
    LZ_ASSIGN_OR_RETURN(const Outcome found, within(place, tested.run(batch, images)));
    if (found.checks != expected.checks) {
      const auto text = [](const absl::Status& checks) {
        return checks.ok() ? "no fault" : std::string(checks.message());
      };
      return error(absl::StatusCode::kDataLoss, "%s: it reports <%s> but should report <%s>", place, text(found.checks),
                   text(expected.checks));
    }
    for (size_t i = 0, first = 0; i < cases.size(); first += cases[i++].tensors.size()) {
      outcomes[i].Update(within(place, compare(cases[i], batch, &found.images[first], &expected.images[first])));
    }
  }
  return outcomes;
}

Cases cases_named(std::string_view filter) {
  Cases cases;
  for (const auto add : {add_formula_cases, add_map_cases, add_reduce_cases, add_matmul_cases, add_indexed_cases,
                         add_check_cases, add_f64_cases}) {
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
  for (auto first = cases.begin(), end = first; first != cases.end(); first = end) {
    end = std::stable_partition(first + 1, cases.end(),
                                [&](const auto& other) { return conformance::go_together(*first, other); });
    const std::span group(first, end);
    const auto together = conformance::try_together(device, group);
    for (size_t i = 0; i < group.size(); ++i) {
      const bool is_settled = together.ok() || group.size() == 1;
      const auto outcomes = is_settled ? together : conformance::try_together(device, group.subspan(i, 1));
      report(group[i].name, outcomes.ok() ? (*outcomes)[is_settled ? i : 0] : outcomes.status());
    }
  }
}

}  // namespace lazuli
