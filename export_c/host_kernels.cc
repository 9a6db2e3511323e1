#include "lazuli/export_c/host_kernels.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/lines.h"

namespace lazuli::export_c {
namespace {

// In these, $LINES, $LENGTH and $STRIDE are those of the operation's axis in one of its inputs, and $COUNT is the
// length of that axis in the output.

constexpr const char* kArgsort = R"(for (ptrdiff_t line = 0; line < $LINES; ++line) {
  const int32_t* const sorted = sort_parts_$TYPE($IN0 + start_of_line(line, $LENGTH, $STRIDE), 1, $LENGTH, $STRIDE, $DIRECTION, order);
  for (ptrdiff_t i = 0; i < $COUNT; ++i) $OUT[start_of_line(line, $COUNT, $STRIDE) + i * $STRIDE] = sorted[i];
})";

constexpr const char* kUniqueInverse =
    R"(const int32_t* const sorted = sort_parts_$TYPE($IN0, $LINES, $LENGTH, $STRIDE, 1, order);
int32_t group = 0;
for (ptrdiff_t i = 0; i < $LENGTH; ++i) {
  if (i > 0 && compare_parts_$TYPE($IN0, $LINES, $LENGTH, $STRIDE, sorted[i - 1], sorted[i]) != 0) ++group;
  $OUT[sorted[i]] = group;
}
if (!$IS_SORTED) {
  int32_t seen = 0;
  for (ptrdiff_t i = 0; i < $LENGTH; ++i) order[i] = -1;
  for (ptrdiff_t i = 0; i < $LENGTH; ++i) {
    if (order[$OUT[i]] < 0) order[$OUT[i]] = seen++;
    $OUT[i] = order[$OUT[i]];
  }
})";

constexpr const char* kNonzero = R"(static const ptrdiff_t shape[] = {$SHAPE};
ptrdiff_t written = 0;
for (ptrdiff_t at = 0; at < $ELEMENTS && written < $RESULTS; ++at) {
  ptrdiff_t rest = at;
  if ($IN0[at] == 0) continue;
  for (int axis = $RANK - 1; axis >= 0; rest /= shape[axis--]) $OUT[written + axis] = (int32_t)(rest % shape[axis]);
  written += $RANK;
}
while (written < $RESULTS) $OUT[written++] = -1;)";

constexpr const char* kNonMaxSuppression = R"(for (ptrdiff_t set = 0; set < $LINES; ++set) {
  const int32_t* const sorted = sort_parts_$TYPE($IN1 + set * $LENGTH, 1, $LENGTH, 1, -1, order);
  int32_t* const picked = $OUT + set * $COUNT;
  ptrdiff_t count = 0;
  for (ptrdiff_t i = 0; i < $LENGTH && count < $COUNT; ++i) {
    const double score = (double)$IN1[set * $LENGTH + sorted[i]], lowest = (double)$IN3[0];
    int is_kept = score > lowest || (score == lowest && score == -(double)INFINITY);
    for (ptrdiff_t k = 0; k < count && is_kept; ++k)
      is_kept = !boxes_overlap_$TYPE($IN0 + (set * $LENGTH + picked[k]) * 4, $IN0 + (set * $LENGTH + sorted[i]) * 4, $IN2[0]);
    if (is_kept) picked[count++] = sorted[i];
  }
  while (count < $COUNT) picked[count++] = -1;
})";

constexpr const char* kLastWriters = R"(for (ptrdiff_t i = 0; i < $RESULTS; ++i) $OUT[i] = -1;
for (ptrdiff_t line = 0; line < $LINES; ++line) {
  for (ptrdiff_t i = 0; i < $LENGTH; ++i) {
    const ptrdiff_t index = $IN0[start_of_line(line, $LENGTH, $STRIDE) + i * $STRIDE];
    if (index >= 0 && index < $COUNT) $OUT[start_of_line(line, $COUNT, $STRIDE) + index * $STRIDE] = (int32_t)i;
  }
})";

constexpr const char* kScatterReduce = R"(memcpy($OUT, $IN0, $RESULTS * sizeof *$OUT);
for (ptrdiff_t line = 0; line < $LINES; ++line) {
  for (ptrdiff_t i = 0; i < $LENGTH; ++i) {
    const ptrdiff_t from = start_of_line(line, $LENGTH, $STRIDE) + i * $STRIDE, index = $IN1[from];
    const ptrdiff_t to = start_of_line(line, $COUNT, $STRIDE) + index * $STRIDE;
    if (index >= 0 && index < $COUNT) $OUT[to] = $COMBINE_$TYPE($OUT[to], $IN2[from]);
  }
})";

struct HostKernel {
  std::string_view operation;
  const char* text;
  /// The input whose lines it walks.
  size_t walked = 0;
  bool sorts = false;
};

constexpr auto kHostKernels = std::to_array<HostKernel>({
    {"Argsort", kArgsort, 0, true},
    {"UniqueInverse", kUniqueInverse, 0, true},
    {"Nonzero", kNonzero},
    {"NonMaxSuppression", kNonMaxSuppression, 1, true},
    {"LastWriters", kLastWriters},
    {"ScatterReduce", kScatterReduce, 1},
});

template <typename T>
T attribute_or(const DeviceOperation& operation, std::string_view name, const T& otherwise) {
  const Attributes& attributes = *operation.attributes();
  const auto found = std::ranges::find(attributes, name, &Attributes::value_type::first);
  return found == attributes.end() ? otherwise : std::get<T>(found->second);
}

}  // namespace

absl::Status write_host_kernel(KernelFunction& function, const DeviceOperation& operation,
                               std::span<const Shape> shapes) {
  const auto* const known = std::ranges::find(kHostKernels, operation.name(), &HostKernel::operation);
  if (known == kHostKernels.end())
    return error(absl::StatusCode::kUnimplemented, "%s cannot be exported as C", operation.name());

  const Kernel& kernel = function.kernel();
  const Shape& walked = shapes[known->walked];
  const Shape& result = shapes.back();
  const int axis = from_front(attribute_or<int64_t>(operation, "axis", -1), walked);
  const Lines lines(walked, axis);
  if (known->sorts) function.add_work_memory("order", DType::kI32, 2 * lines.length());

  std::vector<std::pair<std::string, std::string>> words = {
      {"$TYPE", name_of(kernel.inputs[0].dtype)},
      {"$OUT", function.pointer(kernel.outputs[0])},
      {"$LINES", absl::StrCat(lines.count())},
      {"$LENGTH", absl::StrCat(lines.length())},
      {"$STRIDE", absl::StrCat(lines.stride())},
      {"$COUNT", absl::StrCat(result.rank() == walked.rank() ? result[axis] : 0)},
      {"$SHAPE", absl::StrJoin(walked.sizes(), ", ")},
      {"$RANK", absl::StrCat(walked.rank())},
      {"$ELEMENTS", absl::StrCat(walked.elements())},
      {"$RESULTS", absl::StrCat(result.elements())},
      {"$DIRECTION", attribute_or(operation, "descending", false) ? "-1" : "1"},
      {"$IS_SORTED", attribute_or(operation, "sorted", true) ? "1" : "0"},
      // A scatter's reduction is its attribute without a name.
      {"$COMBINE", attribute_or<std::string>(operation, "", "")}};
  for (size_t i = 0; i + 1 < shapes.size(); ++i)
    words.emplace_back(absl::StrCat("$IN", i), function.pointer(kernel.inputs[i]));

  const std::string text = absl::StrReplaceAll(known->text, words);
  for (const absl::string_view line : absl::StrSplit(text, '\n')) function.code.line(line);
  return absl::OkStatus();
}

}  // namespace lazuli::export_c
