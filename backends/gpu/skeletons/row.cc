// A team of threads for each row, from one thread for a short row to a whole group for a long one. The team sweeps its
// row once for each depth of folds and once to store, computing anew what it needs: the row is in the cache by then.
#include <absl/strings/str_join.h>

#include <set>
#include <vector>

#include "lazuli/backends/gpu/kernel_text.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"

namespace lazuli::gpu {
namespace {

/// A team beyond the last row has nothing to sweep, but still takes part in the barriers.
constexpr const char* kRow = R"(
$SHARED
const int lane = thread % $LANES;
const i64 row = group * (GROUP_SIZE / $LANES) + thread / $LANES;
const int length = row < $ROWS ? $LENGTH : 0;
$COORDINATES
$SWEEPS
)";

constexpr const char* kSweep = R"(for (int column = lane; column < length; column += $LANES) {
const i64 c$AXIS = column;
$WORK
}
)";

/// The folds of the formula, by how many others they wait for in turn.
std::vector<std::vector<int32_t>> folds_by_depth(const lz_kernel& kernel) {
  std::vector<std::vector<int32_t>> folds;
  std::vector<size_t> depths(kernel.instruction_count);
  for (int value = 0; value < kernel.instruction_count; ++value) {
    for (const int operand : kernel.instructions[value].operands) {
      if (operand >= 0) depths[value] = std::max(depths[value], depths[operand]);
    }
    if (!reduces_row(kernel.instructions[value])) continue;
    if (depths[value] == folds.size()) folds.emplace_back();
    folds[depths[value]++].push_back(value);
  }
  return folds;
}

/// An array for each type that is folded.
std::string shared_arrays(const lz_kernel& kernel) {
  std::set<std::string> declarations;
  for (const lz_instruction& instruction : std::span(kernel.instructions, kernel.instruction_count)) {
    if (reduces_row(instruction))
      declarations.insert(
          fill("SHARED $REAL shared_$REAL[2 * GROUP_SIZE];", {{"$REAL", type_text(instruction.dtype)}}));
  }
  return absl::StrJoin(declarations, "\n");
}

std::string sweep(const lz_kernel& kernel, int64_t lanes, const std::string& work) {
  return fill(kSweep, {{"$LANES", lanes}, {"$AXIS", kernel.rank - 1}, {"$WORK", work}});
}

std::string folding_sweep(const lz_kernel& kernel, int64_t lanes, const std::vector<int32_t>& folds) {
  std::vector<int32_t> terms;
  std::string before;
  std::string work;
  std::string after;
  for (const int fold : folds) {
    terms.push_back(kernel.instructions[fold].operands[0]);
    const auto line = [&](const char* pattern) {
      return fill(pattern, {{"$FOLD", KernelText::value(fold)},
                            {"$TERM", KernelText::value(terms.back())},
                            {"$IS_MAX", kernel.instructions[fold].opcode == LZ_ROW_MAX ? "true" : "false"},
                            {"$LANES", lanes},
                            {"$REAL", type_text(kernel.instructions[fold].dtype)}});
    };
    before += line("$REAL $FOLD = neutral_$REAL($IS_MAX);\n");
    work += line("\n$FOLD = combine_$REAL($IS_MAX, $FOLD, $TERM);");
    after += line("$FOLD = fold_team_$REAL($IS_MAX, $FOLD, shared_$REAL, lane, $LANES, 1);\n");
  }
  return before + sweep(kernel, lanes, KernelText(kernel).values(terms) + work) + after;
}

/// For the outputs that have an element for each column, or for those that have one for each row.
std::string stores(const lz_kernel& kernel, bool by_column) {
  const KernelText text(kernel);
  std::vector<int32_t> results;
  std::string statements;
  for (int i = 0; i < kernel.output_count; ++i) {
    if ((kernel.outputs[i].strides[kernel.rank - 1] != 0) != by_column) continue;
    results.push_back(kernel.results[i]);
    absl::StrAppend(&statements, "\n", text.store(i, text.result(i)));
  }
  return text.values(results) + statements;
}

}  // namespace

Routine row_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const int last = kernel.rank - 1;
  const Axes outer = text.axes_where([&](int axis) { return axis != last; });
  const Count rows = text.count(outer);
  const int64_t lanes = lanes_for(kernel.extents[last], geometry);

  std::string sweeps;
  for (const std::vector<int32_t>& folds : folds_by_depth(kernel)) sweeps += folding_sweep(kernel, lanes, folds);
  if (const std::string work = stores(kernel, /*by_column=*/false); !work.empty()) {
    absl::StrAppend(&sweeps, "if (lane == 0 && length > 0) {\nconst i64 c", last, " = 0;\n", work, "\n}\n");
  }
  if (const std::string work = stores(kernel, /*by_column=*/true); !work.empty()) sweeps += sweep(kernel, lanes, work);

  return {fill(kRow, {{"$LANES", lanes},
                      {"$SHARED", shared_arrays(kernel)},
                      {"$ROWS", rows.text()},
                      {"$LENGTH", kernel.extents[last]},
                      {"$COORDINATES", text.coordinates(outer, "row")},
                      {"$SWEEPS", sweeps}}),
          [=](int64_t batch) { return Passes{{divide_up(rows.at(batch), geometry.group_size / lanes)}}; }};
}

}  // namespace lazuli::gpu
