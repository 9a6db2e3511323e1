#include "lazuli/backends/gpu/codegen/function.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kDefinition =
    R"((i64 first_group, i64 samples, GLOBAL i64* status, GLOBAL char* scratch$PARAMETERS) {
$SHARED
const idx launch_group = first_group + GROUP_ID, batch = samples, whole_batch = samples;
const int thread = THREAD_ID;
$PASSES
}
)";

constexpr int64_t kFixedParameters = 4;

/// `text` with what `replace` gives for each mark.
std::string replace_marks(const std::string& text, absl::FunctionRef<std::string(MarkedValue)> replace) {
  // The pieces are text and marks in turn.
  std::string result;
  bool is_mark = true;
  for (const absl::string_view piece : absl::StrSplit(text, kMarkEdge)) {
    is_mark = !is_mark;
    int64_t number = 0;
    if (is_mark && absl::SimpleAtoi(piece.substr(1), &number)) {
      result += replace({static_cast<Mark>(piece[0]), number});
    } else {
      absl::StrAppend(&result, piece);
    }
  }
  return result;
}

/// The passes use the same memory of their group. It is declared as vectors, which aligns it for those.
std::string declare_shared_memory(std::span<const Pass> passes, const std::string& statements) {
  std::string declarations;
  if (const int64_t bytes = std::ranges::max(passes, {}, &Pass::shared_bytes).shared_bytes; bytes > 0) {
    declarations = formatted("SHARED float4 shared_vectors[%d];\n", divide_up(bytes, 16));
    declarations += "LOCAL char* const shared_memory = (LOCAL char*)shared_vectors;\n";
  }
  if (absl::StrContains(statements, "team_memory")) declarations += "SHARED i64 team_memory[2 * GROUP_SIZE];";
  return declarations;
}

}  // namespace

std::set<MarkedValue> marks_in(const std::string& text) {
  std::set<MarkedValue> marks;
  replace_marks(text, [&](MarkedValue mark) {
    marks.insert(mark);
    return "";
  });
  return marks;
}

int64_t count_parameters(int64_t passes, const std::set<MarkedValue>& marks) {
  return kFixedParameters + passes + std::ssize(marks) + std::ranges::count(marks, Mark::kTensor, &MarkedValue::first);
}

Function define_function(std::span<const Pass> passes, int64_t max_parameters) {
  std::string parameters;
  std::string statements;
  for (size_t i = 0; i < passes.size(); ++i) {
    const std::string begin = i == 0 ? "0" : formatted("(idx)end%d", i - 1);
    parameters += formatted(", i64 end%d", i);
    if (i + 1 < passes.size()) statements += formatted("if (launch_group < (idx)end%d) ", i);
    statements += formatted("{\nconst idx group = launch_group - %s;\n%s}", begin, passes[i].body);
    if (i + 1 < passes.size()) statements += " else ";
  }

  std::set<MarkedValue> needed = marks_in(statements);
  std::erase_if(needed, [](const MarkedValue& mark) { return mark.first == Mark::kNumber; });
  int64_t room_for_numbers = max_parameters - count_parameters(std::ssize(passes), needed);

  Function function;
  std::map<MarkedValue, std::string> expressions;
  const auto add_parameter = [&](MarkedValue mark) {
    if (mark.first == Mark::kNumber && room_for_numbers-- <= 0)
      return formatted("((i64)%#xul)", static_cast<uint64_t>(mark.second));
    const size_t number = function.marks.size();
    function.marks.push_back(mark);
    if (mark.first == Mark::kTensor) {
      parameters += formatted(",\nGLOBAL char* memory%d, i64 offset%d", number, number);
      return formatted("(memory%d + offset%d)", number, number);
    }
    parameters += formatted(", i64 argument%d", number);
    return mark.first == Mark::kArray ? formatted("(scratch + argument%d)", number) : formatted("argument%d", number);
  };
  statements = replace_marks(statements, [&](MarkedValue mark) {
    if (!expressions.contains(mark)) expressions[mark] = add_parameter(mark);
    return expressions[mark];
  });

  function.definition = fill(
      kDefinition,
      {{"$PARAMETERS", parameters}, {"$SHARED", declare_shared_memory(passes, statements)}, {"$PASSES", statements}});
  return function;
}

}  // namespace lazuli::gpu
