// Row kernels. A team of threads takes each row, from one thread for a short row to a whole group for a long one.
//
// The team sweeps its row once for each level of row reductions, and once more to store. Softmax takes three sweeps:
// the maximum, the sum of exp(x - maximum), and the quotient. Nothing but the reductions is kept between sweeps. Each
// computes anew what it needs, which is cheap because the row is in the cache by then.
#include <absl/strings/str_join.h>

#include <set>
#include <vector>

#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"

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

/// The row reductions of the formula, grouped by the sweep that computes them. Each depends only on earlier groups.
std::vector<std::vector<int32_t>> reductions_by_level(const lz_kernel& kernel) {
  std::vector<std::vector<int32_t>> reductions;
  // For each value, how many sweeps have to end before it is known.
  std::vector<size_t> levels(kernel.instruction_count);
  for (int value = 0; value < kernel.instruction_count; ++value) {
    for (const int operand : kernel.instructions[value].operands) {
      if (operand >= 0) levels[value] = std::max(levels[value], levels[operand]);
    }
    if (!reduces_row(opcode_of(kernel.instructions[value]))) continue;
    if (levels[value] == reductions.size()) reductions.emplace_back();
    reductions[levels[value]].push_back(value);
    ++levels[value];
  }
  return reductions;
}

/// Declares an array in shared memory for each type that is reduced.
std::string shared_arrays(const lz_kernel& kernel) {
  std::set<std::string> declarations;
  for (const lz_instruction& instruction : std::span(kernel.instructions, kernel.instruction_count)) {
    if (!reduces_row(opcode_of(instruction))) continue;
    const char* const type = type_text(dtype_of(instruction));
    declarations.insert(fill("SHARED $REAL shared_$REAL[2 * GROUP_SIZE];", {{"$REAL", type}}));
  }
  return absl::StrJoin(declarations, "\n");
}

std::string sweep(const lz_kernel& kernel, int64_t lanes, const std::string& work) {
  return fill(kSweep, {{"$LANES", lanes}, {"$AXIS", kernel.rank - 1}, {"$WORK", work}});
}

/// Each thread reduces its own columns during the sweep, and the team reduces their totals after it.
std::string reducing_sweep(const lz_kernel& kernel, int64_t lanes, const std::vector<int32_t>& reductions) {
  std::vector<int32_t> terms;
  std::string before;
  std::string work;
  std::string after;
  for (const int reduction : reductions) {
    const lz_instruction& instruction = kernel.instructions[reduction];
    terms.push_back(instruction.operands[0]);
    const auto line = [&](const char* pattern) {
      return fill(pattern, {{"$TOTAL", KernelText::value(reduction)},
                            {"$TERM", KernelText::value(terms.back())},
                            {"$IS_MAX", combine_of(opcode_of(instruction)) == Opcode::kMax ? "true" : "false"},
                            {"$LANES", lanes},
                            {"$REAL", type_text(dtype_of(instruction))}});
    };
    before += line("$REAL $TOTAL = identity_$REAL($IS_MAX);\n");
    work += line("\n$TOTAL = combine_$REAL($IS_MAX, $TOTAL, $TERM);");
    after += line("$TOTAL = reduce_team_$REAL($IS_MAX, $TOTAL, shared_$REAL, lane, $LANES, 1);\n");
  }
  return before + sweep(kernel, lanes, KernelText(kernel).values(terms) + work) + after;
}

/// Computes and stores the outputs that have an element for each column, or else those that have one for each row.
std::string stores(const lz_kernel& kernel, bool by_column) {
  const KernelText text(kernel);
  std::vector<int32_t> results;
  std::string statements;
  for (int i = 0; i < kernel.output_count; ++i) {
    const bool has_columns = kernel.outputs[i].strides[kernel.rank - 1] != 0;
    if (has_columns != by_column) continue;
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
  for (const std::vector<int32_t>& reductions : reductions_by_level(kernel))
    sweeps += reducing_sweep(kernel, lanes, reductions);
  if (const std::string work = stores(kernel, /*by_column=*/false); !work.empty()) {
    absl::StrAppend(&sweeps, "if (lane == 0 && length > 0) {\nconst i64 c", last, " = 0;\n", work, "\n}\n");
  }
  if (const std::string work = stores(kernel, /*by_column=*/true); !work.empty()) sweeps += sweep(kernel, lanes, work);

  return {fill(kRow, {{"$LANES", lanes},
                      {"$SHARED", shared_arrays(kernel)},
                      {"$ROWS", rows.text()},
                      {"$LENGTH", text.size(kernel.extents[last])},
                      {"$COORDINATES", text.coordinates(outer, "row")},
                      {"$SWEEPS", sweeps}}),
          [=](int64_t batch) { return Passes{{divide_up(rows.at(batch), geometry.group_size / lanes)}}; }};
}

}  // namespace lazuli::gpu
