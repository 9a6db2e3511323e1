// Operators on sequences, which are lists of tensors, and on optional values. PyTorch exports split, chunk and unbind
// with them. Both exist only during the import, so a position must be known, and so must the length unless a loop has
// made it.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

constexpr int64_t kMaxSequenceLength = 4096;

Value sequence_of(In in, std::vector<Value> items) { return sequence_value(in.graph, {.items = std::move(items)}); }

/// All tensors of the first input.
const std::vector<Value>& items_of(In in) {
  const Sequence& sequence = in.sequence(0);
  if (sequence.stack || sequence.is_open) refuse("the length of the sequence depends on a loop");
  return sequence.items;
}

/// The position that an input names among `count`, where a negative one counts from the end.
int64_t position_in(In in, size_t input, int64_t count, int64_t highest) {
  const int64_t position = single_number(in[input]).integer();
  if (position < -count || position > highest) refuse("position %d is out of range for %d tensors", position, count);
  return position < 0 ? position + count : position;
}

/// The second input lists the lengths of the parts. If it is a scalar, it is the length of all but the last, and if it
/// is missing, that length is 1.
Outputs translate_split_to_sequence(In in) {
  const Value& x = in[0];
  const int axis = in.axis(0);

  Sizes lengths = in.has(1) ? shape_from(in.sizes(1)).sizes() : Sizes{1};
  if (!in.has(1) || in[1].rank() == 0) {
    const int64_t size = x.fixed_size(axis);
    const int64_t each = Number::of_size(lengths[0]).integer();
    if (each < 1 || size / each > kMaxKnownElements) refuse("it cannot cut %d elements into parts of %d", size, each);
    lengths.assign(size / each, each);
    if (size % each != 0) lengths.push_back(size % each);
  }

  std::vector<Value> parts = split_into(x, axis, lengths);
  if (!in.has(1) && !in.flag("keepdims", true)) {
    for (Value& part : parts) part = reshaped(part, without_axis(part.shape(), axis));
  }
  return sequence_of(in, std::move(parts));
}

Outputs translate_sequence_at(In in) {
  const std::vector<Value>& items = items_of(in);
  return items[position_in(in, 1, std::ssize(items), std::ssize(items) - 1)];
}

Outputs translate_sequence_insert(In in) {
  Sequence longer = in.sequence(0);
  const int64_t count = std::ssize(longer.items);
  if (count >= kMaxSequenceLength) refuse("a sequence has at most %d tensors", kMaxSequenceLength);
  longer.items.insert(longer.items.begin() + (in.has(2) ? position_in(in, 2, std::ssize(items_of(in)), count) : count),
                      in[1]);
  return sequence_value(in.graph, std::move(longer));
}

Outputs translate_sequence_erase(In in) {
  std::vector<Value> items = items_of(in);
  const int64_t count = std::ssize(items);
  if (count == 0) refuse("the sequence is empty");
  items.erase(items.begin() + (in.has(1) ? position_in(in, 1, count, count - 1) : count - 1));
  return sequence_of(in, std::move(items));
}

Outputs translate_sequence_length(In in) {
  const Sequence& sequence = in.sequence(0);
  if (sequence.is_open) refuse("the length of the sequence depends on a loop");
  return size_value(in.graph, (sequence.stack ? sequence.stack->size(0) : 0) + std::ssize(sequence.items));
}

/// With "new_axis", the tensors are stacked.
Outputs translate_concat_from_sequence(In in) {
  const Sequence& sequence = in.sequence(0);
  if (sequence.is_open) refuse("the length of the sequence depends on a loop");
  if (!sequence.stack && sequence.items.empty()) refuse("the sequence is empty");

  const bool stacks = in.flag("new_axis");
  const Shape first = sequence.stack ? without_axis(sequence.stack->shape(), 0) : sequence.items[0].shape();
  const int axis = require(resolve_axis(in.integer("axis"), stacks ? with_axis(first, 0, 1) : first));

  std::vector<Value> parts;
  if (sequence.stack) {
    const Value steps = moved(*sequence.stack, 0, axis);
    parts.push_back(stacks ? steps : reshaped(steps, with_size(first, axis, steps.size(axis) * first.dim(axis))));
  }
  for (const Value& item : sequence.items) {
    if (item.rank() != first.rank()) refuse("its tensors differ in their ranks");
    parts.push_back(stacks ? reshaped(item, with_axis(item.shape(), axis, 1)) : item);
  }
  return concatenated(parts, axis);
}

constexpr auto kSequences = std::to_array<Operator>({
    {"ConcatFromSequence", translate_concat_from_sequence, "axis new_axis"},
    {"OptionalGetElement", [](In in) -> Outputs { return in.inputs_from(0); }},
    {"OptionalHasElement", [](In in) -> Outputs { return scalar_value(in.graph, Type::kBool, in.has(0) ? 1 : 0); }},
    {"SequenceAt", translate_sequence_at},
    {"SequenceConstruct", [](In in) -> Outputs { return sequence_of(in, in.all_inputs()); }},
    {"SequenceEmpty", [](In in) -> Outputs { return sequence_of(in, {}); }, "dtype"},
    {"SequenceErase", translate_sequence_erase},
    {"SequenceInsert", translate_sequence_insert},
    {"SequenceLength", translate_sequence_length},
    {"SplitToSequence", translate_split_to_sequence, "axis keepdims"},
});

}  // namespace

std::span<const Operator> sequence_operators() { return kSequences; }

}  // namespace lazuli::onnx_import
