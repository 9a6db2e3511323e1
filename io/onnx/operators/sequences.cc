// Operators on sequences, which are lists of tensors. PyTorch exports split, chunk and unbind with them. A sequence
// exists only during the import, so its length and the positions that are read must be known.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

Value sequence_of(In in, std::vector<Value> items) {
  Value sequence = scalar_value(in.graph, Type::kInt64, 0);
  sequence.items = std::make_shared<std::vector<Value>>(std::move(items));
  return sequence;
}

/// The second input lists the lengths of the parts. If it is a scalar, it is the length of all but the last, and if it
/// is missing, that length is 1.
Outputs translate_split_to_sequence(In in) {
  const Value& x = in[0];
  const int axis = in.axis(0);

  Sizes lengths = in.has(1) ? shape_from(in[1]).sizes() : Sizes{1};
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
  const std::vector<Value>& items = in.sequence(0);
  const int64_t count = std::ssize(items);
  const int64_t position = single_number(in[1]).integer();
  if (position < -count || position >= count) refuse("position %d is out of range for %d tensors", position, count);
  return items[position < 0 ? position + count : position];
}

Outputs translate_concat_from_sequence(In in) {
  std::vector<Value> items = in.sequence(0);
  if (items.empty()) refuse("the sequence is empty");

  // With "new_axis", the tensors are stacked.
  if (in.flag("new_axis")) {
    for (Value& item : items) {
      const int axis = require(resolve_axis(in.integer("axis"), with_axis(item.shape(), item.rank(), 1)));
      item = reshaped(item, with_axis(item.shape(), axis, 1));
    }
  }
  return concatenated(items, items[0].axis(in.integer("axis")));
}

constexpr auto kSequences = std::to_array<Operator>({
    {"ConcatFromSequence", translate_concat_from_sequence, "axis new_axis"},
    {"SequenceAt", translate_sequence_at},
    {"SequenceConstruct", [](In in) -> Outputs { return sequence_of(in, in.all_inputs()); }},
    {"SplitToSequence", translate_split_to_sequence, "axis keepdims"},
});

}  // namespace

std::span<const Operator> sequence_operators() { return kSequences; }

}  // namespace lazuli::onnx_import
