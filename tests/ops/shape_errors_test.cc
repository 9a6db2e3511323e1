// What the builders refuse, and how they say so.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

struct Tensors {
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 6});
  TensorRef rows = graph.input("rows", {kBatch});
  TensorRef indices = graph.input("indices", {kBatch, 2}, DType::kI32);
  TensorRef w = graph.parameter("w", {5, 6});
};

void check_refused(const std::function<TensorRef(Tensors&)>& build, const std::vector<std::string>& parts,
                   Caller caller = Caller::current()) {
  Tensors tensors;
  CHECK_FALSE(build(tensors).valid());
  check_error(tensors.graph.status(), parts, caller);
}

TEST_CASE("shapes that do not fit") {
  check_refused([](Tensors& t) { return t.x + t.w; }, {"add", "[batch, 6]", "[5, 6]"});
  check_refused([](Tensors& t) { return t.x * t.rows; }, {"mul", "the batch would not stay the first axis"});
  check_refused([](Tensors& t) { return matmul(t.x, t.w); }, {"matmul", "[batch, 6] by [5, 6]", "inner sizes"});
  check_refused([](Tensors& t) { return matmul(t.w, t.x); }, {"matmul", "inner sizes"});
  check_refused([](Tensors& t) { return matmul(t.rows, t.w); }, {"at least 2 axes"});
  check_refused([](Tensors& t) { return matmul(t.x, t.graph.parameter("stack", {3, 6, 2})); }, {"batch first"});
  check_refused([](Tensors& t) { return sparse_matmul(t.indices, t.x); }, {"sparse_matmul", "[n, m]"});
  check_refused([](Tensors& t) { return sparse_matmul(t.indices, t.w, t.x); }, {"the values must be [batch, 2]"});
  check_refused([](Tensors& t) { return select(t.x, t.indices, 2); }, {"select", "the index must be [batch]"});
  check_refused([](Tensors& t) { return take(t.w, t.indices); }, {"take", "[5, 6]"});
  check_refused([](Tensors& t) { return pairwise_mul(slice(t.x, 1, 0, 3)); }, {"pairwise_mul", "even"});
  check_refused([](Tensors& t) { return concat({t.x, t.w}, 1); }, {"concat", "cannot join"});
  check_refused([](Tensors& t) { return reshape(t.x, {kBatch, 5}); }, {"reshape", "[batch, 6]", "[batch, 5]"});
  check_refused([](Tensors& t) { return reshape(t.x, {kBatch, 4, -1}); }, {"[batch, 6] and [batch, 4, 1]"});
  check_refused([](Tensors& t) { return softmax_cross_entropy(t.x, t.indices); }, {"labels must be [batch]"});
  check_refused([](Tensors& t) { return affine("layer", t.rows, 2); }, {"affine", "[batch]"});
}

TEST_CASE("the batch is no number") {
  check_refused([](Tensors& t) { return reshape(t.x, {6}); }, {"reshape"});
  check_refused([](Tensors& t) { return pairwise_mul(t.rows); }, {"pairwise_mul"});
}

TEST_CASE("types and attributes") {
  check_refused([](Tensors& t) { return tanh(t.indices); }, {"tanh", "must be floats", "i32[batch, 2]"});
  check_refused([](Tensors& t) { return take(t.x, t.x); }, {"input 1 must be i32"});
  check_refused([](Tensors& t) { return gradient(t.x, t.indices); }, {"gradient", "f32"});
  check_refused([](Tensors& t) { return clamp(t.x, 1, 0); }, {"clamp", "min"});
  check_refused([](Tensors& t) { return abs_pow(t.x, -1); }, {"power must be positive"});
  check_refused([](Tensors& t) { return fake_quantize(t.x, 0); }, {"scale"});
  check_refused([](Tensors& t) { return sum(t.x, {}); }, {"sum", "axes cannot be empty"});
  check_refused([](Tensors& t) { return mean(t.x, {1, -1}); }, {"mean", "twice"});
  check_refused([](Tensors& t) { return transpose(t.w, {0}); }, {"needs 2 axes"});
  check_refused([](Tensors& t) { return slice(t.x, 1, 2, 7); }, {"start 2 and stop 7"});
  check_refused([](Tensors& t) { return slice(t.x, 1, -7, 2); }, {"start -7"});
  check_refused([](Tensors& t) { return repeat(t.x, 1, -1); }, {"times"});
  check_refused([](Tensors& t) { return repeat(t.x, 1, INT64_MAX); }, {"does not fit in memory"});
}

}  // namespace
}  // namespace lazuli::testing
