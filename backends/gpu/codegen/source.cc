#include "lazuli/backends/gpu/codegen/source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/backends/gpu/codegen/text.h"

namespace lazuli::gpu {
namespace {

/// An array that only unrolled loops index stays in registers. Groups of one thread are for a CPU, where
/// unrolling costs far more compile time than it saves.
constexpr const char* kVectorHelpers = R"(
#define PRAGMA(words) _Pragma(#words)
#if GROUP_SIZE > 1
#define UNROLL(times) PRAGMA(unroll times)
#define EACH(i, count) PRAGMA(unroll) for (int i = 0; i < (count); ++i)
#else
#define UNROLL(times) PRAGMA(nounroll)
#define EACH(i, count) PRAGMA(nounroll) for (int i = 0; i < (count); ++i)
#endif
#define LOAD4(SPACE, VECTOR, to, from) { \
  const VECTOR four = *(SPACE const VECTOR*)(from); \
  (to)[0] = four.x, (to)[1] = four.y, (to)[2] = four.z, (to)[3] = four.w; }
#define STORE4(SPACE, VECTOR, to, from) { \
  VECTOR four; \
  four.x = (from)[0], four.y = (from)[1], four.z = (from)[2], four.w = (from)[3]; \
  *(SPACE VECTOR*)(to) = four; }
#define ADD4(SPACE, VECTOR, to, from) { \
  VECTOR four = *(SPACE VECTOR*)(to); \
  four.x += (from)[0], four.y += (from)[1], four.z += (from)[2], four.w += (from)[3]; \
  *(SPACE VECTOR*)(to) = four; }
FUNCTION idx lesser(idx a, idx b) { return a < b ? a : b; }
)";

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

constexpr const char* kIndexHelpers = R"(
FUNCTION idx combine_idx(bool is_max, idx a, idx b) { return is_max ? (a > b ? a : b) : a + b; }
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
// group has to call it. Threads of one warp exchange their values by shuffles. Between warps, up to 16 leaders first
// reduce a share each, and then every thread reduces the leaders' results. Those two rounds use different halves of
// `memory`, so calls can follow each other without a further barrier.
FUNCTION $T reduce_team_$T(bool is_max, $T value, LOCAL i64* memory, int lanes, int step) {
  for (; lanes > 1 && step < WARP_SIZE; lanes /= 2, step *= 2) value = combine_$T(is_max, value, SHUFFLE_XOR(value, step));
  if (lanes == 1) return value;

  const int lane = THREAD_ID / step % lanes, first = THREAD_ID - lane * step, leaders = lanes < 16 ? lanes : 16;
  LOCAL $T* const values = (LOCAL $T*)memory + first;
  LOCAL $T* const leads = (LOCAL $T*)(memory + GROUP_SIZE) + first;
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

/// Skeletons are nested without regard to their margins, so this sets those anew, for whoever reads the source.
std::string indented(const std::string& text) {
  std::string result;
  int64_t depth = 0;
  for (const absl::string_view raw_line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const absl::string_view line = absl::StripAsciiWhitespace(raw_line);
    absl::StrAppend(&result, std::string(2 * (depth - (line[0] == '}' ? 1 : 0)), ' '), line, "\n");
    depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
  }
  return result;
}

}  // namespace

Source::Source(const Traits& traits, int64_t group_size, bool has_wide_indices) {
  const auto for_type = [](const char* helpers, const char* type) {
    return fill(absl::StrCat(helpers, kTeamHelper).c_str(), {{"$T", type}});
  };
  const char* const indices =
      has_wide_indices ? "typedef i64 idx;\ntypedef u64 uidx;" : "typedef int idx;\ntypedef unsigned uidx;";
  text_ = absl::StrCat("#define GROUP_SIZE ", group_size, "\n", traits.spellings, indices, kVectorHelpers,
                       kIntegerHelpers, for_type(kFloatHelpers, "float"));
  unused_helpers_ = {{"double", traits.f64_spellings + for_type(kFloatHelpers, "double")},
                     {"f16(", kNarrowHelpers},
                     {"combine_i64", for_type(kI64Helpers, "i64")},
                     {"reduce_team_idx", for_type(kIndexHelpers, "idx")}};
}

int Source::add(const std::string& definition) {
  const auto [entry, is_new] = numbers_.emplace(definition, size());
  const int number = entry->second;

  for (auto& [sign_of_use, helpers] : unused_helpers_) {
    if (absl::StrContains(definition, sign_of_use)) text_ += std::exchange(helpers, {});
  }
  if (is_new) absl::StrAppend(&text_, "\nKERNEL ", name_of(number), indented(definition));
  return number;
}

}  // namespace lazuli::gpu
