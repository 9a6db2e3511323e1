// Row kernels. A team of threads takes each row: part of a warp for a short one, and up to a whole group for a long
// one.
//
// The team sweeps its row once for each level of row reductions, and once more to store. Nothing but the reductions is
// kept between sweeps. Each computes anew what it needs, which is cheap while the row stays in the cache. A long one
// may not, so there the maximum of a softmax and its sum of exponentials share a sweep, with an online maximum.
#include <map>
#include <vector>

#include "lazuli/backends/gpu/skeletons/skeletons.h"

namespace lazuli::gpu {
namespace {

/// A team beyond the last row has nothing to sweep, but still takes part in the reductions.
constexpr const char* kRow = R"(
const int lane = thread % $LANES;
const idx row = group * (GROUP_SIZE / $LANES) + thread / $LANES;
const bool has_row = row < $ROWS;
$COORDINATES
$SWEEPS)";

constexpr const char* kSweep = R"(if (has_row) {
UNROLL(2)
for (idx c$AXIS = lane * $WIDTH; c$AXIS < $LENGTH; c$AXIS += $LANES * $WIDTH) {
$WORK
}
}
)";

/// Each thread reduces its own columns during the sweep, and the team reduces their totals after it.
struct ReductionText {
  const char* before;
  const char* during;
  const char* after;
};

constexpr ReductionText kPlainReduction = {
    "$REAL $TOTAL_of_thread[$WIDTH];\nEACH(e, $WIDTH) $TOTAL_of_thread[e] = identity_$REAL($IS_MAX);\n",
    "$TOTAL_of_thread[e] = combine_$REAL($IS_MAX, $TOTAL_of_thread[e], $TERM);\n",
    R"(EACH(e, $WIDTH - 1) $TOTAL_of_thread[0] = combine_$REAL($IS_MAX, $TOTAL_of_thread[0], $TOTAL_of_thread[e + 1]);
const $REAL $TOTAL = reduce_team_$REAL($IS_MAX, $TOTAL_of_thread[0], team_memory, $LANES, 1);
)"};

/// For a thread with very many terms, which it puts aside at intervals.
constexpr ReductionText kLongSum = {
    "$REAL $TOTAL_of_thread[$WIDTH] = {0}, $TOTAL_earlier = 0;\n",
    R"(if (c$AXIS / ($LANES * $WIDTH) % $SERIAL_TERMS == 0) $TOTAL_earlier += $TOTAL_of_thread[e], $TOTAL_of_thread[e] = 0;
$TOTAL_of_thread[e] += $TERM;
)",
    R"(EACH(e, $WIDTH) $TOTAL_earlier += $TOTAL_of_thread[e];
const $REAL $TOTAL = reduce_team_$REAL(false, $TOTAL_earlier, team_memory, $LANES, 1);
)"};

/// $SUM is that of exp(term - maximum), and is rescaled whenever the maximum grows.
constexpr ReductionText kOnlineReduction = {
    "$REAL $TOTAL_of_thread = identity_$REAL(true), $SUM_of_thread = 0;\n",
    R"(if (!($TERM <= $TOTAL_of_thread)) {
  $SUM_of_thread *= exp($TOTAL_of_thread - $TERM);
  $TOTAL_of_thread = maximum_$REAL($TOTAL_of_thread, $TERM);
}
$SUM_of_thread += exp($TERM - ($TOTAL_of_thread == identity_$REAL(true) ? 0 : $TOTAL_of_thread));
)",
    R"(const $REAL $TOTAL = reduce_team_$REAL(true, $TOTAL_of_thread, team_memory, $LANES, 1);
$SUM_of_thread *= exp($TOTAL_of_thread - ($TOTAL == identity_$REAL(true) ? 0 : $TOTAL));
const $REAL $SUM = reduce_team_$REAL(false, $SUM_of_thread, team_memory, $LANES, 1);
)"};

/// A thread keeps to one warp, where reductions need no barrier, if it then has at most this many vectors.
constexpr int64_t kMaxVectorsInWarp = 8;
constexpr int64_t kMinLengthForOnlineMaximum = 4096;
/// A thread with more terms than this needs kLongSum.
constexpr int64_t kMaxTermsOfThread = 256;

/// If `value` is row_sum(exp(x - where(m == -inf, 0, m))) with m = row_max(x), the value m. Otherwise -1.
int maximum_behind_sum(const lz_kernel& kernel, int value) {
  const auto operand = [&](int of, int32_t opcode, int which) {
    return of >= 0 && kernel.instructions[of].opcode == opcode ? kernel.instructions[of].operands[which] : -1;
  };
  const auto is_constant = [&](int of, double constant) {
    return of >= 0 && kernel.instructions[of].opcode == LZ_CONSTANT && kernel.instructions[of].constant == constant;
  };
  const int difference = operand(operand(value, LZ_ROW_SUM, 0), LZ_EXP, 0);
  const int shift = operand(difference, LZ_SUB, 1);
  const int test = operand(shift, LZ_WHERE, 0);
  const int maximum = operand(shift, LZ_WHERE, 2);
  const bool matches = is_constant(operand(shift, LZ_WHERE, 1), 0) &&
                       is_constant(operand(test, LZ_EQUAL, 1), -INFINITY) && operand(test, LZ_EQUAL, 0) == maximum &&
                       operand(maximum, LZ_ROW_MAX, 0) == operand(difference, LZ_SUB, 0);
  return matches ? maximum : -1;
}

class RowWriter {
 public:
  explicit RowWriter(const KernelText& text)
      : kernel_(text.kernel()),
        axis_(text.nest().rank() - 1),
        length_(text.nest().extents[axis_]),
        text_(text.with_vectors(axis_)) {
    const int64_t vectors = length_ / text_.width();
    const int64_t group_size = text.geometry().group_size;
    lanes_ = vectors <= kNeighbours * kMaxVectorsInWarp ? power_of_two(vectors, std::min(kNeighbours, group_size))
                                                        : power_of_two(vectors / 4, group_size);
    if (length_ < kMinLengthForOnlineMaximum || has_many_terms()) return;
    for (int value = 0; value < kernel_.instruction_count; ++value) {
      if (const int maximum = maximum_behind_sum(kernel_, value); maximum >= 0) online_sums_.emplace(maximum, value);
    }
  }

  Pass pass() const {
    std::string sweeps;
    for (const std::vector<int32_t>& reductions : reductions_by_level()) sweeps += reducing_sweep(reductions);
    if (const std::vector<int> outputs = outputs_with(/*columns=*/false); !outputs.empty()) {
      absl::StrAppend(&sweeps, "if (lane == 0 && has_row) {\nconst idx c", axis_, " = 0;\n",
                      text_.with_width(axis_, 1).compute_and_store(outputs), "}\n");
    }
    if (const std::vector<int> outputs = outputs_with(/*columns=*/true); !outputs.empty())
      sweeps += sweep(text_.compute_and_store(outputs));

    const Axes outer = text_.nest().axes_where([&](int axis) { return axis != axis_; });
    const Count rows = text_.nest().count(outer);
    const int64_t teams = text_.geometry().group_size / lanes_;
    const std::string body = fill(kRow, {{"$LANES", lanes_},
                                         {"$ROWS", rows.text()},
                                         {"$COORDINATES", text_.coordinates(outer, "row")},
                                         {"$SWEEPS", sweeps}});
    return {text_.with_pointers(body), [=](int64_t batch) { return divide_up(rows(batch), teams); }, text_.bytes()};
  }

 private:
  bool has_many_terms() const { return length_ > lanes_ * kMaxTermsOfThread; }

  /// The row reductions, grouped by the sweep that computes them. Each depends only on earlier groups.
  std::vector<std::vector<int32_t>> reductions_by_level() const {
    std::vector<std::vector<int32_t>> reductions;
    // For each value, how many sweeps have to end before it is known.
    std::vector<size_t> levels(kernel_.instruction_count);
    for (int value = 0; value < kernel_.instruction_count; ++value) {
      for (const int operand : kernel_.instructions[value].operands) {
        if (operand >= 0) levels[value] = std::max(levels[value], levels[operand]);
      }
      const auto online = online_sums_.find(maximum_behind_sum(kernel_, value));
      const bool comes_with_maximum = online != online_sums_.end() && online->second == value;
      if (!reduces_row(opcode_of(kernel_.instructions[value])) || comes_with_maximum) continue;
      if (levels[value] == reductions.size()) reductions.emplace_back();
      reductions[levels[value]].push_back(value);
      ++levels[value];
    }
    return reductions;
  }

  std::string sweep(const std::string& work) const {
    return fill(kSweep, {{"$LANES", lanes_},
                         {"$WIDTH", text_.width()},
                         {"$AXIS", axis_},
                         {"$LENGTH", text_.size(length_)},
                         {"$WORK", work}});
  }

  std::string reducing_sweep(const std::vector<int32_t>& reductions) const {
    std::vector<int32_t> terms;
    std::string before;
    std::string during;
    std::string after;
    for (const int reduction : reductions) {
      const lz_instruction& instruction = kernel_.instructions[reduction];
      const auto online = online_sums_.find(reduction);
      const bool is_online = online != online_sums_.end();
      terms.push_back(instruction.operands[0]);
      const auto filled = [&](const char* pattern) {
        return fill(pattern, {{"$TOTAL", KernelText::value(reduction)},
                              {"$SUM", is_online ? KernelText::value(online->second) : ""},
                              {"$TERM", KernelText::value(terms.back())},
                              {"$IS_MAX", instruction.opcode == LZ_ROW_MAX ? "true" : "false"},
                              {"$LANES", lanes_},
                              {"$AXIS", axis_},
                              {"$SERIAL_TERMS", kMaxTermsOfThread},
                              {"$WIDTH", text_.width()},
                              {"$REAL", type_text(dtype_of(instruction))}});
      };
      const bool is_long_sum = has_many_terms() && instruction.opcode == LZ_ROW_SUM && is_float(dtype_of(instruction));
      const ReductionText& parts = is_online ? kOnlineReduction : is_long_sum ? kLongSum : kPlainReduction;
      before += filled(parts.before);
      during += filled(parts.during);
      after += filled(parts.after);
    }
    return before + sweep(text_.with_values(terms, during)) + after;
  }

  /// The outputs that have an element for each column, or else those that have one for each row.
  std::vector<int> outputs_with(bool columns) const {
    const LoopNest& nest = text_.nest();
    std::vector<int> outputs;
    for (int view = nest.output(); view < nest.view_count(); ++view) {
      if (nest.moves(view, axis_) == columns) outputs.push_back(view);
    }
    return outputs;
  }

  const lz_kernel& kernel_;
  int axis_;
  int64_t length_;
  KernelText text_;
  int64_t lanes_ = 1;
  /// By the value of a maximum, that of the sum which is computed with it.
  std::map<int, int> online_sums_;
};

}  // namespace

Routine row_routine(const KernelText& text) { return {RowWriter(text).pass()}; }

}  // namespace lazuli::gpu
