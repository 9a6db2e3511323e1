#include "lazuli/backends/gpu/codegen/source.h"

#include <absl/strings/match.h>

#include <utility>

#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kIntegerHelpers = R"(
FUNCTION int quotient(int a, int b) { return b == 0 ? 0 : b == -1 ? (int)(0u - (unsigned)a) : a / b; }
#define TO_INTEGER(a) (a != a ? 0 : a >= 2147483648.0f ? 2147483647 : a <= -2147483648.0f ? -2147483647 - 1 : (int)a)
)";

/// Once for each type of float, since OpenCL C has no overloading.
constexpr const char* kFloatHelpers = R"(
FUNCTION $T minimum_$T($T a, $T b) { return a < b || a != a ? a : b; }
FUNCTION $T maximum_$T($T a, $T b) { return a > b || a != a ? a : b; }
FUNCTION $T combine_$T(bool is_max, $T a, $T b) { return is_max ? maximum_$T(a, b) : a + b; }
FUNCTION $T identity_$T(bool is_max) { return is_max ? FLOAT_FROM_BITS(0xff800000u) : 0.0f; }

// Reduces the values of a team's `lanes` threads, which are `step` apart, and gives each of them the result. The whole
// group has to call it. Up to 16 leaders first reduce a share each, and then every thread reduces the leaders' results.
// The two rounds use different halves of `shared`, so calls can follow each other without a further barrier.
FUNCTION $T reduce_team_$T(bool is_max, $T value, LOCAL $T* shared, int lane, int lanes, int step) {
  if (lanes == 1) return value;
  const int leaders = lanes < 16 ? lanes : 16;
  LOCAL $T* const values = shared + ((int)THREAD_ID - lane * step);
  LOCAL $T* const leads = values + GROUP_SIZE;
  values[lane * step] = value;
  BARRIER();
  if (lane < leaders) {
    for (int i = lane + leaders; i < lanes; i += leaders) value = combine_$T(is_max, value, values[i * step]);
    leads[lane * step] = value;
  }
  BARRIER();
  value = leads[0];
  for (int i = 1; i < leaders; ++i) value = combine_$T(is_max, value, leads[i * step]);
  return value;
}
)";

/// A function's parameters and body. Each pointer comes with an offset, because the host cannot point into the middle
/// of an OpenCL buffer.
constexpr const char* kDefinition = R"((i64 first_group, i64 batch, i64 setting0, i64 setting1,
GLOBAL i64* status, GLOBAL i64* scratch$VIEWS) {
const i64 group = first_group + GROUP_ID;
const int thread = THREAD_ID;
$OFFSETS$BODY}
)";

/// Visits the views that are parameters of the function, which are all but those of positions.
void for_each_view(const lz_kernel& kernel, absl::FunctionRef<void(const lz_view&, bool is_input, int which)> visit) {
  for (int i = 0; i < kernel.input_count; ++i) {
    if (kernel.inputs[i].tensor != LZ_POSITIONS) visit(kernel.inputs[i], true, i);
  }
  for (int i = 0; i < kernel.output_count; ++i) visit(kernel.outputs[i], false, i);
}

}  // namespace

Source::Source(const Traits& traits, int64_t group_size)
    : text_(absl::StrCat("#define GROUP_SIZE ", group_size, "\n", traits.spellings, kIntegerHelpers)),
      f64_spellings_(traits.f64_spellings) {
  text_ += fill(kFloatHelpers, {{"$T", type_text(DType::kF32)}});
}

int Source::add(const lz_kernel& kernel, const std::string& body) {
  std::string views;
  std::string offsets;
  for_each_view(kernel, [&](const lz_view& view, bool is_input, int which) {
    const std::string name = absl::StrCat(is_input ? "in" : "out", which);
    views +=
        formatted(",\nGLOBAL %s%s* %s, i64 %s_offset", is_input ? "const " : "", type_text(dtype_of(view)), name, name);
    offsets += formatted("%s += %s_offset;\n", name, name);
  });

  const std::string definition = fill(kDefinition, {{"$VIEWS", views}, {"$OFFSETS", offsets}, {"$BODY", body}});
  const auto [entry, is_new] = numbers_.emplace(definition, size());
  const int number = entry->second;

  // What doubles need is added just before the first function that uses them.
  if (!f64_spellings_.empty() && absl::StrContains(definition, type_text(DType::kF64))) {
    absl::StrAppend(&text_, std::exchange(f64_spellings_, {}), fill(kFloatHelpers, {{"$T", type_text(DType::kF64)}}));
  }
  if (is_new) absl::StrAppend(&text_, "\nKERNEL ", name_of(number), definition);
  return number;
}

lz_address start_of(const lz_view& view, const lz_launch& launch) {
  const lz_address& tensor = launch.tensors[view.tensor];
  return {tensor.memory, tensor.offset + view.offset * size_of(dtype_of(view))};
}

void set_arguments(const lz_kernel& kernel, const lz_launch& launch, const Workspace& workspace, const Pass& pass,
                   int64_t first_group, std::vector<Argument>& arguments) {
  arguments = {{first_group},
               {launch.batch},
               {pass.settings[0]},
               {pass.settings[1]},
               {.memory = workspace.status},
               {.memory = workspace.scratch}};
  for_each_view(kernel, [&](const lz_view& view, bool, int) {
    const lz_address& address = launch.tensors[view.tensor];
    arguments.push_back({.memory = address.memory});
    arguments.push_back({address.offset / size_of(dtype_of(view)) + view.offset});
  });
}

}  // namespace lazuli::gpu
