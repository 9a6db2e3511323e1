#include "lazuli/export_c/kernel_function.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::export_c {
namespace {

constexpr int kNoTensor = -2;

std::string cast_expression(const std::string& x, DType from, DType to) {
  if (to == DType::kBool) return absl::StrCat("(uint8_t)!equal_", name_of(from), "(", x, ", 0)");
  if (is_float(from) && is_narrow(from)) return absl::StrCat("widen_", name_of(from), "(", x, ")");
  if (is_float(to) && is_narrow(to)) return absl::StrCat("round_to_", name_of(to), "(", x, ")");
  if (is_float(from) && is_integer(to)) return absl::StrCat("truncate_to_", name_of(to), "((double)", x, ")");
  return absl::StrCat("(", c_type(to), ")", x);
}

/// C's own operator, where it means what the opcode does for floats.
const char* float_operator(Opcode opcode) {
  if (opcode == Opcode::kAdd) return " + ";
  if (opcode == Opcode::kSub) return " - ";
  if (opcode == Opcode::kMul) return " * ";
  return opcode == Opcode::kDiv ? " / " : nullptr;
}

}  // namespace

std::string combination(Opcode opcode, DType dtype, const std::string& a, const std::string& b) {
  if (const char* const sign = float_operator(opcode); sign != nullptr && is_float(dtype)) return a + sign + b;
  return absl::StrCat(name_of(opcode), "_", name_of(dtype), "(", a, ", ", b, ")");
}

std::string Location::address_in(Weights& weights) const {
  return weight ? absl::StrCat("weights + ", weights.place(key, *weight)) : address;
}

int64_t KernelFunction::count_points(const Axes& axes) const {
  int64_t points = 1;
  for (const int axis : axes) points *= kernel_.extents[axis];
  return points;
}

void KernelFunction::open_loops(const Axes& axes) {
  for (const int axis : axes) code.open_loop(coordinate(axis), kernel_.extents[axis]);
}

void KernelFunction::set_coordinate(int axis, const std::string& value) {
  code.line("const ptrdiff_t ", coordinate(axis), " MAYBE_UNUSED = ", value, ";");
}

std::string KernelFunction::pointer(const View& view) {
  const auto known = std::ranges::find(parameters_, view.tensor, &Parameter::tensor);
  if (known != parameters_.end()) return known->name;

  const auto number_among = [&](const std::vector<View>& views) {
    return std::ranges::find(views, view.tensor, &View::tensor) - views.begin();
  };
  const bool is_output = number_among(kernel_.outputs) < std::ssize(kernel_.outputs);
  const std::string type = absl::StrCat(is_output ? "" : "const ", c_type(view.dtype));
  const std::string name =
      is_output ? absl::StrCat("out", number_among(kernel_.outputs)) : absl::StrCat("in", number_among(kernel_.inputs));
  parameters_.push_back({view.tensor, type, name, location_of(view).address_in(weights_)});
  return name;
}

std::string KernelFunction::position(const View& view, const Axes& axes) const {
  std::vector<std::string> terms;
  if (view.offset != 0) terms.push_back(absl::StrCat(view.offset));
  for (const int axis : axes) {
    const int64_t stride = view.strides[axis];
    if (stride != 0) terms.push_back(stride == 1 ? coordinate(axis) : absl::StrCat(coordinate(axis), " * ", stride));
  }
  return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
}

std::string KernelFunction::element(const View& view, const std::string& shift) {
  const std::string at = shift.empty() ? position(view) : position(view) + " + " + shift;
  return view.tensor == kPositions ? "(int32_t)(" + at + ")" : pointer(view) + "[" + at + "]";
}

void KernelFunction::store(const View& view, const std::string& value, const std::string& shift) {
  const std::string target = element(view, shift);
  code.line(target, " = ", view.accumulate ? combination(Opcode::kAdd, view.dtype, target, value) : value, ";");
}

std::string KernelFunction::add_weights(const std::string& name, DType dtype, int64_t offset) {
  parameters_.push_back({kNoTensor, absl::StrCat("const ", c_type(dtype)), name, absl::StrCat("weights + ", offset)});
  return name;
}

std::string KernelFunction::add_work_memory(const std::string& name, DType dtype, int64_t elements) {
  parameters_.push_back({kNoTensor, c_type(dtype), name, absl::StrCat("scratch + WORK + ", work_bytes_)});
  work_bytes_ += round_up(elements * size_of(dtype), kAlignment);
  return name;
}

void KernelFunction::compute(std::span<const int> values, const std::set<int>& known) {
  const Formula& formula = kernel_.formula;
  std::vector<bool> is_needed(formula.size());
  for (const int number : values) is_needed[number] = true;
  for (int number = formula.size() - 1; number >= 0; --number) {
    if (known.contains(number) || formula[number].opcode == Opcode::kConstant) is_needed[number] = false;
    if (!is_needed[number]) continue;
    for (const int operand : formula[number].operands()) is_needed[operand] = true;
  }

  for (int number = 0; number < formula.size(); ++number) {
    if (!is_needed[number]) continue;
    code.line("const ", c_type(formula[number].dtype), " ", value(number), " = ", expression_of(formula[number]), ";");
  }
}

std::string KernelFunction::value(int number) const {
  const Instruction& instruction = kernel_.formula[number];
  return instruction.opcode == Opcode::kConstant ? c_constant(instruction.exact_constant(), instruction.dtype)
                                                 : absl::StrCat("v", number);
}

std::string KernelFunction::expression_of(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::kLoad) return element(kernel_.inputs[instruction.input]);
  if (opcode == Opcode::kBatchSize) return c_constant(batch_, instruction.dtype);
  if (opcode == Opcode::kProduct) return "product";

  const auto operand = [&](int which) { return value(instruction.slots[which]); };
  const DType operand_type = kernel_.formula[instruction.slots[0]].dtype;
  if (opcode == Opcode::kCast) return cast_expression(operand(0), operand_type, instruction.dtype);
  if (opcode == Opcode::kWhere) return absl::StrCat(operand(0), " ? ", operand(1), " : ", operand(2));
  if (arity_of(opcode) == 2) return combination(opcode, operand_type, operand(0), operand(1));
  return absl::StrCat(name_of(opcode), "_", name_of(operand_type), "(", operand(0), ")");
}

void KernelFunction::store_results() {
  compute(kernel_.results);
  for (size_t i = 0; i < kernel_.outputs.size(); ++i) store(kernel_.outputs[i], value(kernel_.results[i]));
}

std::string KernelFunction::parameters() const {
  if (parameters_.empty()) return "void";
  return absl::StrJoin(parameters_, ", ", [](std::string* text, const Parameter& parameter) {
    absl::StrAppend(text, parameter.type, "* restrict ", parameter.name);
  });
}

std::string KernelFunction::parameter_names() const {
  return absl::StrJoin(parameters_, ", ",
                       [](std::string* text, const Parameter& parameter) { *text += parameter.name; });
}

std::string KernelFunction::arguments() const {
  return absl::StrJoin(parameters_, ", ", [](std::string* text, const Parameter& parameter) {
    absl::StrAppend(text, parameter.type.starts_with("const") ? "IN(" : "OUT(", parameter.argument, ")");
  });
}

}  // namespace lazuli::export_c
