// Every way that a view can walk a tensor.
#include "lazuli/backends/conformance/case.h"

namespace lazuli::conformance {
namespace {

Scalar mix(std::span<const Scalar> x) { return x[0] * x[1] + x[0]; }

Case broadcast_case(const char* name, const Shape& a, const Shape& b, Tensor result) {
  return {name, {eighths(a), eighths(b), std::move(result)}, [](Recorder& recorder, Operands t) {
            const Shape& domain = t[2].shape();
            recorder.map(domain, {broadcast_view(t[0], domain), broadcast_view(t[1], domain)}, dense_view(t[2]), mix);
          }};
}

Case copy_case(const char* name, const Shape& from, const Shape& to, const Sizes& strides, int64_t offset = 0) {
  return {name, {eighths(from), output(to)}, [=](Recorder& recorder, Operands t) {
            recorder.copy(to, strided_view(t[0], strides, offset), dense_view(t[1]));
          }};
}

void emit_gaps(Recorder& recorder, Operands t) {
  recorder.copy(t[0].shape(), dense_view(t[0]), strided_view(t[1], {45, 9, 2}, 1));
}

void emit_all_axes(Recorder& recorder, Operands t) {
  Sizes forwards;
  for (int axis = 0; axis < kMaxKernelAxes; ++axis) forwards.push_back(int64_t{1} << axis);
  recorder.copy(Shape(Sizes(kMaxKernelAxes, 2)), strided_view(t[0], forwards),
                strided_view(t[1], {forwards.rbegin(), forwards.rend()}));
}

void emit_positions(Recorder& recorder, Operands t) {
  recorder.map(t[0].shape(), {{.offset = -5, .strides = {100, 0, -3}}, {.strides = {0, 1, 0}}}, dense_view(t[0]), mix);
}

void emit_batch_size(Recorder& recorder, Operands t) {
  recorder.map(t[0].shape(), {dense_view(t[0])}, dense_view(t[1]), [](auto x) { return x[0] * batch_size(x[0]); });
  recorder.map({}, {strided_view(t[2], {})}, dense_view(t[3]), [](auto x) { return x[0] + batch_size(x[0]); });
}

/// Fusion makes one kernel of these.
void emit_two_outputs(Recorder& recorder, Operands t) {
  const std::vector inputs = {dense_view(t[0]), dense_view(t[1])};
  recorder.map(t[0].shape(), inputs, dense_view(t[2]), mix);
  recorder.map(t[0].shape(), inputs, dense_view(t[3]), [](auto x) { return x[0] < x[1]; });
}

/// More than fusion puts into one kernel.
void emit_chain(Recorder& recorder, Operands t) {
  const Shape& domain = t[1].shape();
  View sum = strided_view(t[0], {40, 1});
  for (int64_t link = 1; link < 30; ++link) {
    const View next = dense_view(link == 29 ? t[1] : recorder.temporary(t[1].type));
    recorder.map(domain, {sum, strided_view(t[0], {40, 1}, link)}, next, [](auto x) { return x[1] * x[1] - x[0]; });
    sum = next;
  }
}

}  // namespace

void add_map_cases(Cases& cases) {
  const Shape odd = {kBatch, 37};
  cases.insert(
      cases.end(),
      {broadcast_case("map/one point", {}, {}, output({})),
       broadcast_case("map/one point a sample", {kBatch}, {kBatch}, output({kBatch})),
       broadcast_case("map/dense", odd, odd, output(odd)),
       broadcast_case("map/long", {20011}, {20011}, output({20011})),
       broadcast_case("map/broadcast", {kBatch, 1, 7}, {5, 1}, output({kBatch, 5, 7})),
       broadcast_case("map/accumulate", odd, {37}, accumulator(odd)),
       copy_case("map/transposed", {kBatch, 5, 7}, {kBatch, 7, 5}, {35, 1, 7}),
       copy_case("map/negative strides", {kBatch, 5, 7}, {kBatch, 5, 4}, {35, -7, -2}, 34),
       copy_case("map/sliding window", {kBatch, 19}, {kBatch, 8, 5}, {19, 2, 1}),
       {"map/output with gaps", {eighths({kBatch, 5, 4}), output({kBatch, 45})}, emit_gaps},
       {"map/twelve axes", {eighths({1 << kMaxKernelAxes}), output({1 << kMaxKernelAxes})}, emit_all_axes},
       {"map/positions", {output({kBatch, 3, 11}, DType::kI32)}, emit_positions},
       {"map/batch size", {eighths({kBatch, 3}), output({kBatch, 3}), eighths({}), output({})}, emit_batch_size},
       {"map/two outputs",
        {eighths({kBatch, 13}), eighths({kBatch, 13}), output({kBatch, 13}), output({kBatch, 13}, DType::kI32)},
        emit_two_outputs},
       {"map/long formula", {eighths({kBatch, 40}), output({kBatch, 11})}, emit_chain}});
}

}  // namespace lazuli::conformance
