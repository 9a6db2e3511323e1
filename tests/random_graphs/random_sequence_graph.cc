// Each step turns a tensor [batch, length, width], whose length is some expression of the free dimensions, into
// another. Beside that, a chain of integer arithmetic gives an exact output, and indices for the floats.
#include <array>
#include <cmath>
#include <functional>

#include "lazuli/compiler/partition.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/tests/random_graphs/random_builder.h"

namespace lazuli::testing {
namespace {

class SequenceGraphBuilder : RandomBuilder {
 public:
  explicit SequenceGraphBuilder(uint64_t seed) : RandomBuilder(seed, "sequences", {1}) {
    if (seed % 5 > 2) result_.dtype = seed % 5 == 3 ? DType::kF16 : DType::kBf16;
    note(name_of(result_.dtype));
  }

  RandomGraph build() {
    using Self = SequenceGraphBuilder;
    using Step = TensorRef (Self::*)(const TensorRef&);
    const std::vector<Step> steps = {&Self::layer,   &Self::attended,      &Self::resized,       &Self::resized,
                                     &Self::reduced, &Self::with_integers, &Self::with_positions};

    const auto width = pick<int64_t>({2, 6, 16, 34});
    TensorRef x = dense(input({kBatch, length_, width}, result_.dtype), width);
    for (int64_t left = between(2, 6); left > 0; --left) x = (this->*pick(steps))(x);
    if (one_in(4)) x = stacked(x);
    result_.graph.add_output("y", x);
    note("segments", is_cut_into_segments());
    result_.graph.set_loss(sum(tanh(x + parameter({width})), {1, 2}) / 8);

    // The first sizes come again, after others have used the same memory.
    result_.data = drawn_data();
    for (int run = 0; run < 3; ++run) result_.later_data.push_back(drawn_data());
    result_.later_data.push_back(result_.data);
    return result_;
  }

 private:
  TensorRef input(const Shape& shape, DType dtype) {
    return result_.graph.input("input" + std::to_string(result_.graph.inputs().size()), shape, dtype);
  }

  Arrays drawn_data() {
    const auto batch = pick<int64_t>({0, 1, 1, 2, 3, 9});
    const auto length = pick<int64_t>({0, 1, 2, 3, 7, 16, 17, 40});
    const auto past = pick<int64_t>({0, 1, 5});
    note("length 0", length == 0);

    Arrays data;
    for (const TensorRef& each : result_.graph.inputs()) {
      const Shape shape = each.shape().substituted(
          [&](Dim name) { return name == kBatch ? batch : (name == length_ ? length : past); });
      const DTypeTraits& type = traits_of(each.dtype());
      std::vector<Exact> values(shape.elements());
      for (Exact& value : values) {
        const auto bits = static_cast<int64_t>(random_.bits());
        const int64_t integer =
            type.lowest < 0 ? bits >> (63 - type.digits) : bits & static_cast<int64_t>(type.highest);
        value = is_float(type.dtype) ? std::ldexp(static_cast<Exact>(bits), -63) : static_cast<Exact>(integer);
      }
      data[each.name()] = array_of(type.dtype, shape, values);
    }
    return data;
  }

  TensorRef layer(const TensorRef& x) {
    const int64_t width = x.shape()[2];
    const TensorRef hidden = gelu(dense(x, pick<int64_t>({3, 40})));
    TensorRef y = x + dense(hidden, width);
    if (width < 6) return y;
    const TensorRef scale = parameter({width}, 0.5, 1);
    return layer_norm(y, scale, parameter({width}));
  }

  TensorRef stacked(TensorRef x) {
    for (int block = 0; block < 3; ++block) x = layer(layer(x + attended(x) / 4));
    return x;
  }

  bool is_cut_into_segments() const {
    std::vector<std::string> names;
    for (const TensorRef& each : result_.graph.inputs()) names.emplace_back(each.name());
    return partition_by_sizes({result_.graph, GraphData::of(result_.graph).outputs}, names).has_value();
  }

  TensorRef attended(const TensorRef& x) {
    note("attention");
    const TensorRef queries =
        transpose(reshape(dense(x, x.shape()[2]), {kBatch, x.shape()[1], 2, x.shape()[2] / 2}), {0, 2, 1, 3});
    const TensorRef keys = transpose(reshape(x, {kBatch, x.shape()[1], 2, x.shape()[2] / 2}), {0, 2, 1, 3});
    const TensorRef mixed = one_in(2) ? attention(queries, keys, keys, {.causal = one_in(2)})
                                      : matmul(softmax(matmul(queries, transpose(keys, {0, 1, 3, 2})) / 4), keys);
    return reshape(transpose(mixed, {0, 2, 1, 3}), x.shape());
  }

  TensorRef resized(const TensorRef& x) {
    const Dim length = x.shape().dim(1);
    const int64_t width = x.shape()[2];
    switch (random_.below(4)) {
      case 0:
        note("two lengths");
        return concat({input({kBatch, Dim("past"), width}, result_.dtype), x}, 1);
      case 1:
        return slice(x, 1, length / 3, length);
      case 2: {
        note("convolution");
        const TensorRef channels_first = pad(transpose(x, {0, 2, 1}), {1, 0});
        const TensorRef filters = parameter({width, width, 3}, 1 / std::sqrt(width));
        return transpose(conv1d(channels_first, filters, {.stride = 2, .padding = 1}), {0, 2, 1});
      }
      default:
        note("batch on a later axis");
        return transpose(softmax(transpose(x, {1, 0, 2}), 0), {1, 0, 2}) + x;
    }
  }

  TensorRef reduced(const TensorRef& x) {
    const TensorRef count = result_.graph.constant(x.shape().dim(1) + 1, result_.dtype);
    if (one_in(2)) return x - sum(square(x), {1}, true) / count;
    return one_in(2) ? cumsum(x, 1) / count + x : log_softmax(x, 1) / 4;
  }

  TensorRef with_positions(const TensorRef& x) {
    const TensorRef table = parameter({80, x.shape()[2]});
    const Dim length = x.shape().dim(1);
    return x + (one_in(2) ? slice(table, 0, 0, length) : embedding(arange(result_.graph, length), table));
  }

  TensorRef with_integers(const TensorRef& x) {
    const auto dtype = pick<DType>({DType::kI8, DType::kU8, DType::kI32, DType::kI64, DType::kI64});
    note(name_of(dtype));
    const TensorRef a = input({kBatch, length_}, dtype);
    const TensorRef mask = input({kBatch, length_}, DType::kBool);
    TensorRef b = input({length_}, dtype);

    for (int64_t left = between(1, 4); left > 0; --left) {
      const TensorRef divisor = where(equal(b, 0), a * 0 + 3, b);
      const std::array<std::function<TensorRef()>, 7> results = {
          [&] { return a * b + 77; },
          [&] { return a / divisor - b; },
          [&] { return remainder(a, divisor) + fmod(a, divisor); },
          [&] { return where(mask, maximum(a, b), -a); },
          [&] { return cumsum(a + b, 1); },
          [&] { return b - sum(a, {1}, true) * max(a, {1}, true); },
          [&] { return cast(cast(b, DType::kI8), dtype) + a; }};
      b = results[random_.below(results.size())]();
    }
    result_.graph.add_output("integers" + std::to_string(result_.graph.outputs().size()), b);

    const TensorRef rows = embedding(remainder(b, 11), parameter({11, x.shape()[2]}));
    return x + tanh(sum(rows, {1}, true) / 4);
  }

  Dim length_{"length"};
};

}  // namespace

RandomGraph random_sequence_graph(uint64_t seed) { return SequenceGraphBuilder(seed).build(); }

}  // namespace lazuli::testing
