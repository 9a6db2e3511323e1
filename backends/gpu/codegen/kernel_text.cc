#include "lazuli/backends/gpu/codegen/kernel_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <vector>

#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

bool has_word(const std::string& text, const std::string& word) {
  const auto is_letter = [&](size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '_');
  };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

}  // namespace

// ---- Vectors ----

bool KernelText::can_move_vectors(int view, int axis) const {
  const lz_view& of = nest_.views[view];
  if (of.tensor == LZ_POSITIONS || is_on_demand(view) || vector_type_text(dtype(view)) == nullptr) return false;
  if (of.strides[axis] != 1 || context_->assumptions.unaligned.contains(of.tensor)) return false;

  int64_t steps = of.offset | (view == nest_.indexed_view() ? kernel().index_step : 0);
  for (const int other : nest_.all_axes()) {
    const bool has_steps = nest_.count({other})(/*batch=*/2) > 1;
    if (other != axis && has_steps) steps |= of.strides[other];
  }
  return steps % kVectorWidth == 0;
}

bool KernelText::moves_vectors(int view) const {
  if (width_ == 1 || !can_move_vectors(view, vector_axis_)) return false;
  const int tensor = nest_.views[view].tensor;
  if (kernel().tensors[tensor].place == LZ_IN_MEMORY) context_->vector_tensors.insert(tensor);
  return true;
}

/// The elements of a vector have to be all within their bounds, or all beyond.
bool KernelText::has_whole_vectors(int axis) const {
  return axis >= 0 && nest_.extents[axis] % kVectorWidth == 0 && !nest_.has_bound_along(axis);
}

KernelText KernelText::with_index_vectors(int axis) const {
  return with_width(axis, has_whole_vectors(axis) && can_move_vectors(0, axis) ? kVectorWidth : 1);
}

KernelText KernelText::with_vectors(int axis, int view) const {
  // The elements of a vector share one index.
  if (!has_whole_vectors(axis) || (nest_.indexed_view() >= 0 && nest_.moves(0, axis))) return with_width(axis, 1);

  bool gains = false;
  for (int each = 0; each < nest_.view_count(); ++each)
    gains |= (view < 0 || each == view) && can_move_vectors(each, axis);
  return with_width(axis, gains ? kVectorWidth : 1);
}

KernelText KernelText::with_width(int axis, int width) const {
  KernelText copy = *this;
  copy.vector_axis_ = axis;
  copy.width_ = width;
  return copy;
}

std::string KernelText::for_each_element(const std::string& work) const {
  return absl::StrCat("EACH(e, ", width_, ") {\n", work, "\n}\n");
}

// ---- Views ----

void KernelText::redirect_output(std::string address) {
  output_address_ = std::move(address);
  nest_.views[nest_.output()].accumulate = 1;
}

std::string KernelText::name_of_view(int view) const {
  return view < nest_.output() ? absl::StrCat("in", view) : absl::StrCat("out", view - nest_.output());
}

const char* KernelText::space_of(int view) const {
  return kernel().tensors[nest_.views[view].tensor].place == LZ_IN_CHAIN ? "LOCAL" : "GLOBAL";
}

bool KernelText::is_on_demand(int view) const {
  const int tensor = nest_.views[view].tensor;
  return tensor != LZ_POSITIONS && kernel().tensors[tensor].place == LZ_ON_DEMAND;
}

std::string KernelText::pointer(int view) const {
  const lz_view& of = nest_.views[view];
  const lz_tensor& tensor = kernel().tensors[of.tensor];
  std::string start = mark_text(Mark::kTensor, of.tensor);
  std::string offset = size(of.offset);
  if (view == nest_.output() && !output_address_.empty()) {
    start = output_address_;
  } else if (tensor.place == LZ_IN_CHAIN) {
    start = absl::StrCat("(shared_memory + ", size(tensor.offset * tile_), ")");
  } else if (tile_ > 0 && of.strides[0] != 0) {
    absl::StrAppend(&offset, " + first_slice * ", size(nest_.extents[0] * of.strides[0]));
  }
  const std::string type =
      absl::StrCat(space_of(view), view < nest_.output() ? " const " : " ", type_text(dtype(view)), "*");
  return formatted("%s const %s = (%s)%s + (%s);\n", type, name_of_view(view), type, start, offset);
}

std::string KernelText::with_pointers(const std::string& body) const {
  std::string pointers;
  for (int view = 0; view < nest_.view_count(); ++view) {
    const bool has_memory = nest_.views[view].tensor != LZ_POSITIONS && !is_on_demand(view);
    if (has_memory && has_word(body, name_of_view(view))) pointers += pointer(view);
  }
  return absl::StrCat("{\n", pointers, body, "\n}\n");
}

std::string KernelText::coordinates(const Axes& axes, const std::string& number) const {
  // Division is cheaper without a sign. The outermost coordinate needs no remainder.
  std::string declarations;
  for (size_t i = 0; i < axes.size(); ++i) {
    absl::StrAppend(&declarations, "const idx c", axes[i], " = (uidx)", number);
    const Count inner = nest_.count({axes.begin() + i + 1, axes.end()});
    if (inner.batched || inner.factor != 1) absl::StrAppend(&declarations, " / (uidx)", inner.text());
    if (i > 0) absl::StrAppend(&declarations, " % (uidx)", nest_.count({axes[i]}).text());
    declarations += ";\n";
  }
  return declarations;
}

std::string KernelText::position(const lz_view& view, const char* further) const {
  std::vector<std::string> terms;
  for (const int axis : nest_.all_axes()) {
    if (view.strides[axis] == 0) continue;
    const bool moves_on = further != nullptr && axis == vector_axis_ && width_ > 1;
    const std::string coordinate = moves_on ? formatted("(c%d + %s)", axis, further) : formatted("c%d", axis);
    terms.push_back(absl::StrCat(coordinate, " * ", size(view.strides[axis])));
  }
  return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
}

std::string KernelText::element(int view, const char* further) const {
  const lz_view& of = nest_.views[view];
  if (is_on_demand(view)) return "gradient[e]";
  std::string place = position(of, further);
  if (view == nest_.indexed_view()) absl::StrAppend(&place, " + (idx)index * ", size(kernel().index_step));
  if (of.tensor != LZ_POSITIONS) return absl::StrCat(name_of_view(view), "[", place, "]");

  if (tile_ > 0) absl::StrAppend(&place, " + first_slice * ", size(nest_.extents[0] * of.strides[0]));
  return absl::StrCat("(int)(", size(of.offset), " + ", place, ")");
}

std::string KernelText::declare_index(const std::string& index) const {
  const int64_t last = std::min<int64_t>(kernel().index_limit - 1, INT32_MAX);
  return formatted("const int index = %s;\nconst bool present = index >= 0 && index <= %s;\n", index, size(last));
}

std::string KernelText::for_each_index(const std::string& work) const {
  return fetch(0) + for_each_element(declare_index(input(0)) + work);
}

std::string KernelText::is_inside(int view) const {
  std::vector<std::string> tests;
  for (const Bound& bound : nest_.bounds) {
    if (bound.view != view) continue;
    tests.push_back(formatted("(uidx)(%s + %s) < (uidx)%s", size(bound.position.offset), position(bound.position),
                              size(bound.size)));
  }
  return tests.empty() ? "true" : absl::StrJoin(tests, " && ");
}

std::string KernelText::load(int view, const std::string& to) const {
  if (!moves_vectors(view)) return formatted("EACH(e, %d) %s[e] = %s;\n", width_, to, element(view, "e"));
  return formatted("LOAD4(%s, %s, %s, &%s);\n", space_of(view), vector_type_text(dtype(view)), to, element(view));
}

std::string KernelText::store(int view, const std::string& from) const {
  const bool adds = nest_.views[view].accumulate != 0;
  if (!moves_vectors(view))
    return formatted("EACH(e, %d) %s %s %s[e];\n", width_, element(view, "e"), adds ? "+=" : "=", from);
  return formatted("%s(%s, %s, &%s, %s);\n", adds ? "ADD4" : "STORE4", space_of(view), vector_type_text(dtype(view)),
                   element(view), from);
}

std::string KernelText::fetch(int view, const std::string& condition) const {
  const std::string array = name_of_view(view) + "_at";
  const std::string declaration = formatted("%s %s[%d]", type_text(dtype(view)), array, width_);
  if (condition.empty()) return declaration + ";\n" + load(view, array);
  return formatted("%s = {0};\nif (%s) {\n%s}\n", declaration, condition, load(view, array));
}

std::string KernelText::input(int view) const {
  const std::string fetched = name_of_view(view) + "_at[e]";
  const bool is_widened = view == nest_.indexed_view() && is_narrow(dtype(view)) && !is_narrow(dtype(nest_.output()));
  return is_widened ? fill(pattern_of_cast(dtype(view), DType::kF32), {{"$a", fetched}}) : fetched;
}

// ---- The formula ----

std::string KernelText::constant(const lz_instruction& instruction) const {
  const DType dtype = dtype_of(instruction);
  const Exact number = dtype == DType::kI64 ? static_cast<Exact>(lz_i64_constant(&instruction)) : instruction.constant;

  // Any other may come from a size, as the divisor of a mean does.
  const bool stays = number == 0 || std::abs(number) == 1 || !std::isfinite(number) || is_narrow(dtype);
  if (kernel().sizes_vary == 0 || stays) return constant_text(number, dtype);
  const auto mark = [](int64_t bits) { return mark_text(Mark::kNumber, bits); };
  if (dtype == DType::kF32)
    return absl::StrCat("FLOAT_FROM_BITS((unsigned)", mark(std::bit_cast<uint32_t>(static_cast<float>(number))), ")");
  if (dtype == DType::kF64)
    return absl::StrCat("DOUBLE_FROM_BITS((i64)", mark(std::bit_cast<int64_t>(instruction.constant)), ")");
  return absl::StrCat("(", type_text(dtype), ")", mark(static_cast<int64_t>(number)));
}

std::string KernelText::expression(const lz_instruction& instruction) const {
  const DType dtype = dtype_of(instruction);
  if (instruction.opcode == LZ_CONSTANT) return constant(instruction);
  if (instruction.opcode == LZ_LOAD) return input(instruction.input);
  const auto [a, b, c] = instruction.operands;
  return fill(pattern_of(instruction, a >= 0 ? dtype_of(kernel().instructions[a]) : dtype),
              {{"$a", value(a)},
               {"$b", value(b)},
               {"$c", value(c)},
               {"$T", type_text(dtype)},
               {"$U", dtype == DType::kI64 ? "u64" : "unsigned"}});
}

std::string KernelText::with_values(std::span<const int32_t> wanted, const std::string& work) const {
  std::vector<bool> needed(kernel().instruction_count);
  for (const int index : wanted) needed[index] = true;

  // Going backwards finds the operands of each value before they are reached.
  std::set<int> inputs;
  std::vector<std::string> declarations;
  for (int index = kernel().instruction_count - 1; index >= 0; --index) {
    const lz_instruction& instruction = kernel().instructions[index];
    if (!needed[index] || reduces_row(opcode_of(instruction))) continue;
    for (const int operand : instruction.operands) {
      if (operand >= 0) needed[operand] = true;
    }
    if (instruction.opcode == LZ_LOAD) inputs.insert(instruction.input);
    declarations.push_back(
        formatted("const %s %s = %s;\n", type_text(dtype_of(instruction)), value(index), expression(instruction)));
  }

  std::string fetches;
  for (const int input : inputs) fetches += fetch(input);
  return fetches + for_each_element(absl::StrJoin(declarations.rbegin(), declarations.rend(), "") + work);
}

std::string KernelText::compute_and_store(const std::vector<int>& views) const {
  std::vector<int32_t> results;
  std::string arrays;
  std::string assignments;
  std::string stores;
  for (const int view : views) {
    const std::string array = name_of_view(view) + "_at";
    results.push_back(kernel().results[view - nest_.output()]);
    arrays += formatted("%s %s[%d];\n", type_text(dtype(view)), array, width_);
    assignments += formatted("%s[e] = %s;\n", array, value(results.back()));
    stores += store(view, array);
  }
  return arrays + with_values(results, assignments) + stores;
}

std::string KernelText::compute_and_store_all() const {
  std::vector<int> outputs(nest_.view_count() - nest_.output());
  std::iota(outputs.begin(), outputs.end(), nest_.output());
  return compute_and_store(outputs);
}

}  // namespace lazuli::gpu
