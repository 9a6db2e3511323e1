#include "lazuli/backends/gpu/codegen/source.h"

#include <absl/strings/match.h>

#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <algorithm>
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kIntegerHelpers = R"(
#define TO_INTEGER_int(a) (a != a ? 0 : a >= 2147483648.0f ? 2147483647 : a <= -2147483648.0f ? -2147483647 - 1 : (int)a)
#define HIGHEST_I64 ((i64)0x7fffffffffffffff)
#define TO_INTEGER_i64(a) (a != a ? 0 : a >= 9223372036854775808.0f ? HIGHEST_I64 : a <= -9223372036854775808.0f ? -HIGHEST_I64 - 1 : (i64)a)
)";

/// The floats of 16 bits, as device/tensor/float16.h converts them. Devices need no extension for this.
constexpr const char* kNarrowHelpers = R"(
FUNCTION float from_bf16(unsigned bits) { return FLOAT_FROM_BITS(bits << 16); }
FUNCTION unsigned short to_bf16(float x) {
  const unsigned all = BITS_OF_FLOAT(x);
  return (x != x ? all | 0x400000u : all + 0x7fffu + (all >> 16 & 1u)) >> 16;
}
FUNCTION float from_f16(unsigned bits) {
  const unsigned rest = bits & 0x7fffu;
  const unsigned normal = ((rest << 13) + 0x38000000u) | (rest >= 0x7c00u ? 0x7f800000u : 0u);
  const unsigned magnitude = rest < 0x400u ? BITS_OF_FLOAT((float)rest * 5.9604644775390625e-8f) : normal;
  return FLOAT_FROM_BITS(bits >> 15 << 31 | magnitude);
}
FUNCTION unsigned short to_f16(float x) {
  const unsigned all = BITS_OF_FLOAT(x), rest = all & 0x7fffffffu;
  const unsigned normal = (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13;
  const unsigned subnormal = BITS_OF_FLOAT(FLOAT_FROM_BITS(rest) + 0.5f) - 0x3f000000u;
  return (all >> 16 & 0x8000u) | (x != x ? 0x7e00u : rest >= 0x477ff000u ? 0x7c00u : rest < 0x38800000u ? subnormal : normal);
}
)";

constexpr const char* kI64Helpers = R"(
FUNCTION i64 combine_i64(bool is_max, i64 a, i64 b) { return is_max ? (a > b ? a : b) : (i64)((u64)a + (u64)b); }
FUNCTION i64 identity_i64(bool is_max) { return is_max ? -HIGHEST_I64 - 1 : 0; }
)";

/// Once for each type of float, since OpenCL C has no overloading.
constexpr const char* kFloatHelpers = R"(
FUNCTION $T minimum_$T($T a, $T b) { return a < b || a != a ? a : b; }
FUNCTION $T maximum_$T($T a, $T b) { return a > b || a != a ? a : b; }
FUNCTION $T combine_$T(bool is_max, $T a, $T b) { return is_max ? maximum_$T(a, b) : a + b; }
FUNCTION $T identity_$T(bool is_max) { return is_max ? FLOAT_FROM_BITS(0xff800000u) : 0.0f; }
)";

/// Once for each type that is reduced.
constexpr const char* kTeamHelper = R"(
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

/// Every OpenCL device takes 1024 bytes of them.
constexpr int64_t kMaxParameters = 128;

/// Visits the views that are parameters of the function, which are all but those of positions.
void for_each_view(const lz_kernel& kernel, absl::FunctionRef<void(const lz_view&, bool is_input, int which)> visit) {
  for (int i = 0; i < kernel.input_count; ++i) {
    if (kernel.inputs[i].tensor != LZ_POSITIONS) visit(kernel.inputs[i], true, i);
  }
  for (int i = 0; i < kernel.output_count; ++i) visit(kernel.outputs[i], false, i);
}

}  // namespace

Source::Source(const Traits& traits, int64_t group_size) {
  const auto for_type = [](const char* helpers, DType dtype) {
    return fill(absl::StrCat(helpers, kTeamHelper).c_str(), {{"$T", type_text(dtype)}});
  };
  text_ = absl::StrCat("#define GROUP_SIZE ", group_size, "\n", traits.spellings, kIntegerHelpers,
                       for_type(kFloatHelpers, DType::kF32));
  unused_helpers_ = {{"double", traits.f64_spellings + for_type(kFloatHelpers, DType::kF64)},
                     {"f16(", kNarrowHelpers},
                     {"combine_i64", for_type(kI64Helpers, DType::kI64)}};
}

Definition define_function(const lz_kernel& kernel, const std::string& body) {
  std::string views;
  std::string offsets;
  for_each_view(kernel, [&](const lz_view& view, bool is_input, int which) {
    const std::string name = absl::StrCat(is_input ? "in" : "out", which);
    views +=
        formatted(",\nGLOBAL %s%s* %s, i64 %s_offset", is_input ? "const " : "", type_text(dtype_of(view)), name, name);
    offsets += formatted("%s += %s_offset;\n", name, name);
  });

  // The pieces are text and marked numbers in turn. Equal numbers share a parameter, and those without room stay.
  const auto room = kMaxParameters - std::ranges::count(absl::StrCat(kDefinition, views), ',') - 1;
  Definition definition;
  std::string statements;
  bool is_number = true;
  for (const absl::string_view piece : absl::StrSplit(body, kVaryingMark)) {
    is_number = !is_number;
    int64_t size = 0;
    if (!is_number || !absl::SimpleAtoi(piece, &size)) {
      absl::StrAppend(&statements, piece);
      continue;
    }

    const auto place = std::ranges::find(definition.sizes, size) - definition.sizes.begin();
    if (place == std::ssize(definition.sizes) && place < room) {
      definition.sizes.push_back(size);
      absl::StrAppend(&views, ", i64 size", place);
    }
    statements += place < room ? absl::StrCat("size", place) : formatted("((i64)%#xul)", static_cast<uint64_t>(size));
  }

  definition.text = fill(kDefinition, {{"$VIEWS", views}, {"$OFFSETS", offsets}, {"$BODY", statements}});
  return definition;
}

int Source::add(const std::string& definition) {
  const auto [entry, is_new] = numbers_.emplace(definition, size());
  const int number = entry->second;

  for (auto& [sign_of_use, helpers] : unused_helpers_) {
    if (absl::StrContains(definition, sign_of_use)) text_ += std::exchange(helpers, {});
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
