// Symbolic dimensions, and computations on shapes.
#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

Shape input_shape(const absl::StatusOr<Graph>& graph) { return must(graph).inputs()[0].shape(); }

TEST_CASE("shapes are folded, and the batch stays open through rows of batch times length") {
  const auto graph = imported(R"((float[N, L, 2] x) => (float[N, L] y)
      <int64[2] rows = {-1, 2}, float[1, 2] w = {1, 10}, int64[1] zero = {0}, int64[1] two = {2}> {
        flat = Reshape(x, rows)
        h = Gemm<transB = 1>(flat, w)
        r = Relu(h)
        s = Shape(x)
        outer = Slice(s, zero, two)
        y = Reshape(r, outer) })",
                              {.dims = {{"L", 2}}});
  CHECK(input_shape(graph) == Shape{kBatch, 2, 2});
  CHECK(must(graph).find("h").shape() == Shape{kBatch, 2, 1});
  CHECK(must(graph).parameters().size() == 1);
  check_values(result_of(graph, {{"x", floats({1, 2, 2}, {1, 2, 3, -4})}}), {21, 0});
  check_values(result_of(graph, {{"x", filled({3, 2, 2}, 1)}}), std::vector<double>(6, 11));
}

TEST_CASE("a constant can be expanded to the batch") {
  const auto graph = imported(R"((float[N, 1] x) => (float[N, 2] y)
      <float[1, 2] token = {5, 6}, int64[1] open = {-1}, int64[1] one = {1}> {
        n = Shape<end = 1>(x)
        s = Concat<axis = 0>(n, open)
        is_open = Equal(s, open)
        sizes = Where(is_open, one, s)
        y = Expand(token, sizes) })");
  CHECK(input_shape(graph).batched());
  check_values(result_of(graph, {{"x", floats({3, 1}, {kNan, 0, 1})}}), {5, 6, 5, 6, 5, 6});
}

TEST_CASE("indexing each sample by its own number leaves the batch open") {
  const auto graph = imported(R"((float[N, 3] x) => (float[N] y)
      <int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}> {
        s = Shape(x)
        n = Gather(s, zero)
        r = Range(zero, n, one)
        rows = Unsqueeze(r, last)
        size = Shape(rows)
        columns = Expand(last, size)
        both = Concat<axis = 1>(rows, columns)
        y = GatherND(x, both) })");
  CHECK(input_shape(graph).batched());
  check_values(result_of(graph, {{"x", floats({2, 3}, {1, 2, 3, 4, 5, 6})}}), {3, 6});
}

TEST_CASE("a model whose results depend on the batch in other ways is compiled for each batch size") {
  const std::vector<std::pair<const char*, std::vector<double>>> bodies = {
      {"y = Transpose(x)", {1, 3, 2, 4}},
      {"y = Reshape(x, open)", {1, 2, 3, 4}},
      {"y = Slice(x, one, two)", {3, 4}},
      {"n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)", {0.5, 1, 1.5, 2}},
      {"n = Shape<end = 1>(x) c = Equal(n, one) m = Neg(x) y = Where(c, x, m)", {-1, -2, -3, -4}},
      {"r = Reshape(x, open) s = Shape(x) t = CumSum(r, zero) y = Reshape(t, s)", {1, 3, 6, 10}},
      {"r = Reshape(x, open) s = Shape(x) t = Softmax(r) u = Div(t, t) y = Reshape(u, s)", {1, 1, 1, 1}},
  };
  for (const auto& [body, expected] : bodies) {
    INFO(body);
    const std::string text = absl::StrFormat(
        "(float[N, 2] x) => (float[] y) <int64[1] open = {-1}, int64 zero = {0}, int64[1] one = {1}, "
        "int64[1] two = {2}> { %s }",
        body);
    CHECK(input_shape(imported(text)) == Shape{kBatch, 2});
    for (const LoadOptions& options : {LoadOptions(), LoadOptions{.dims = {{"N", 2}}}})
      check_values(result_of(imported(text, options), {{"x", floats({2, 2}, {1, 2, 3, 4})}}), expected);
  }
}

TEST_CASE("other dimensions stay free, unless dims or the data fix them") {
  const char* const text = "(float[N, L, ?] x) => (float[] y) { y = Relu(x) }";
  CHECK(input_shape(imported(text)) == Shape{kBatch, Dim("L"), Dim("x:2")});
  CHECK(input_shape(imported(text, {.dims = {{"L", 3}}, .shapes = {{"x", {5, 6, 7}}}})) == Shape{kBatch, 3, 7});
  CHECK(input_shape(imported(text, {.shapes = {{"x", {5, 6, 7}}}, .shapes_are_examples = true})) ==
        input_shape(imported(text)));
  check_error(imported(text, {.dims = {{"M", 3}}}), {R"(no dimension "M")", R"("L", "N", "x:2")"});
  check_error(imported(text, {.shapes = {{"x", {5, 6}}}}), {R"(input "x" has 3 axes)", "[5, 6]"});
  check_error(parse_graph(R"({"lazuli": 1})", {.dims = {{"L", 3}}}), {R"(no dimension "L")"});
}

TEST_CASE("a model that cannot leave a size free takes it from the data") {
  const char* const text = "(float[N, 2] x) => (float[] y) { y = Squeeze(x) }";
  CHECK(absl::IsFailedPrecondition(imported(text).status()));
  check_error(imported(text), {R"(a size for "N")", "Squeeze"});
  CHECK(input_shape(imported(text, {.shapes = {{"x", {3, 2}}}, .shapes_are_examples = true})) == Shape{3, 2});
}

TEST_CASE("the batch is what the model calls so, and first axes that meet otherwise stay apart") {
  CHECK(input_shape(imported("(float[L, batch_size, 4] x) => (float[] y) { y = Relu(x) }")) ==
        Shape{Dim("L"), kBatch, 4});

  const auto scores = imported("(float[Q, 1] q, float[D, 1] d) => (float[Q, D] y) { y = Gemm<transB = 1>(q, d) }");
  check_values(result_of(scores, {{"q", floats({1, 1}, {2})}, {"d", floats({3, 1}, {1, 2, 3})}}), {2, 4, 6});
}

TEST_CASE("at each size, a model with free axes gives what it gives when they are fixed") {
  const std::vector<const char*> bodies = {
      "y = Slice(x, one, minus, three)",
      "y = Slice(x, minus, least, three, minus)",
      "y = Slice(x, zero, most, two, two)",
      "e = Slice(x, minus, most, three) s = Squeeze(e, three) u = Unsqueeze(s, three) y = Sub(x, u)",
      "h = Div(w, two) n = Neg(h) y = Slice(x, n, most, three)",
      "a = Slice(x, one, most, three) b = Slice(x, zero, minus, three) y = Sub(a, b)",
      "a, b = Split<axis = 3, num_outputs = 2>(x) y = Concat<axis = 3>(b, a)",
      "y = Gather<axis = 3>(x, minus)",
      "i = ArgMax<axis = 3, select_last_index = 1>(x) y = GatherElements<axis = 3>(x, i)",
      "y = CumSum<exclusive = 1, reverse = 1>(x, three)",
      "y = Trilu(x, minus)",
      "y = Tile(x, repeats)",
      "r = Range(one, w, two) y = Gather<axis = 3>(x, r)",
      "f = Cast<to = 1>(w) r = Sqrt(f) y = Div(x, r)",
      "m = Mod(w, three) p = Sub(three, m) l = Concat<axis = 0>(zero, p) y = Pad(x, l, , three)",
      R"(y = Pad<mode = "reflect">(x, pads))",
      R"(y = Pad<mode = "wrap">(x, pads))",
      R"(y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, filter))",
      R"(y = ConvTranspose<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, filter))",
      "y = MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, pads = [0, 1, 0, 1]>(x)",
      "y = AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, pads = [1, 1, 0, 1]>(x)",
      "y = LpPool<kernel_shape = [2, 2]>(x)",
      "y = Resize(x, , scales)",
      R"(y = Resize<mode = "cubic", exclude_outside = 1>(x, , scales))",
      R"(t = Mul(shape, repeats) y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , , t))",
      "f = Flatten<axis = 3>(x) s = Softmax(f) y = Reshape(s, shape)",
      "t = Transpose<perm = [0, 1, 3, 2]>(x) y = MatMul(x, t)",
  };
  for (const std::string body : bodies) {
    INFO(body);
    const std::string text = absl::StrFormat(R"((float[N, 1, H, W] x) => (float[] y) <
        int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] minus = {-1},
        int64[1] most = {9223372036854775807}, int64[1] least = {-9223372036854775807}, int64[4] repeats = {1, 1, 2, 3},
        int64[8] pads = {0, 0, 1, 4, 0, 0, -1, 2}, float[4] scales = {1, 1, 1.5, 0.75}, float[1, 1, 3, 2] filter = {1, 2, 3, 4, 5, 6}>
        { shape = Shape(x) w = Shape<start = 3>(x) %s })",
                                             body);
    Program program = on_cpu().compile(must(imported(text)));
    for (const Shape& shape : {Shape{2, 1, 4, 7}, Shape{1, 1, 3, 2}, Shape{3, 1, 5, 6}}) {
      const Arrays data = {{"x", random_floats(shape, 1)}};
      const Array expected =
          result_of(imported(text, {.dims = {{"N", shape[0]}, {"H", shape[2]}, {"W", shape[3]}}}), data);
      must(program.bind(data));
      must(program.run());
      CHECK(must(program.read("y")).shape() == expected.shape());
      check_values(must(program.read("y")), values_of(expected), 1e-5);
    }
  }
}

TEST_CASE("sizes that a model takes to be equal are compared in each run") {
  const auto graph = imported("(float[N, A] a, float[N, B] b) => (float[] y) { y = Add(a, b) }");
  check_values(result_of(graph, {{"a", floats({1, 2}, {1, 2})}, {"b", floats({1, 2}, {10, 20})}}), {11, 22});
  check_values(result_of(graph, {{"a", floats({1, 1}, {1})}, {"b", floats({1, 2}, {10, 20})}}), {11, 21});
  check_error(on_cpu().evaluate(must(graph), {{"a", filled({1, 2}, 0)}, {"b", filled({1, 3}, 0)}}),
              {"A=2", "B=3", "cannot broadcast"});
}

TEST_CASE("an empty input, such as a first cache of keys, drops out") {
  const auto graph = imported("(float[N, P] past, float[N, 2] x) => (float[] y) { y = Concat<axis = 1>(past, x) }",
                              {.dims = {{"P", 0}}});
  check_values(result_of(graph, {{"x", floats({1, 2}, {1, 2})}}), {1, 2});

  const auto free = imported("(float[N, P] past, float[N, 2] x) => (float[] y) { y = Concat<axis = 1>(past, x) }");
  check_values(result_of(free, {{"past", filled({1, 0}, 0)}, {"x", floats({1, 2}, {1, 2})}}), {1, 2});
}

TEST_CASE("sequences are taken apart at import") {
  const auto model = [](const char* body) {
    return imported(
        absl::StrFormat("(float[N, 3] x) => (float[] y) <int64 two = {2}, int64 last = {-1}> { %s }", body));
  };
  const Arrays data = {{"x", floats({2, 3}, {1, 2, 3, 4, 5, 6})}};
  check_values(result_of(model("s = SplitToSequence<axis = 1>(x, two) y = SequenceAt(s, last)"), data), {3, 6});
  const auto unbound = model("s = SplitToSequence<axis = -1, keepdims = 0>(x) y = SequenceAt(s, two)");
  CHECK(result_of(unbound, data).shape() == Shape{2});
  const auto stacked =
      model("n = Neg(x) s = SequenceConstruct(x, n) y = ConcatFromSequence<axis = -1, new_axis = 1>(s)");
  check_values(result_of(stacked, data), {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6});
  const auto fixed = [](const char* body) {
    return imported(
        absl::StrFormat("(float[3] x) => (float[] y) <int64 n = {3}, int64[2] sizes = {1, 1}> { %s }", body));
  };
  check_error(fixed("s = SplitToSequence(x) y = SequenceAt(s, n)"), {"position 3", "3 tensors"});
  check_error(fixed("s = SplitToSequence(x, sizes) y = SequenceAt(s, n)"), {"do not add up"});
  check_error(fixed("s = SplitToSequence(x) y = Neg(s)"), {"Neg", "is a sequence"});
  check_error(fixed("y = SplitToSequence(x)"), {"output", "is a sequence"});
}

TEST_CASE("If takes the branch that the shapes decide") {
  const char* const text = R"((float[N, L] x) => (float[] y) <int64[1] one = {1}> {
      l = Shape<start = 1>(x)
      is_one = Equal(l, one)
      y = If(is_one) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                      else_branch = b () => (float[] e) { e = Neg(x) }> })";
  CHECK(result_of(imported(text, {.dims = {{"L", 1}}}), {{"x", filled({3, 1}, 1)}}).shape() == Shape{3});
  check_values(result_of(imported(text, {.dims = {{"L", 2}}}), {{"x", filled({1, 2}, 1)}}), {-1, -1});
}

TEST_CASE("an axis is resized with at most 2^20 weights") {
  const auto resized = [](int from, int to, const char* attributes) {
    return imported(
        absl::StrFormat("(float[%d] x) => (float[] y) <int64[1] sizes = {%d}> { y = Resize<%s>(x, , , sizes) }", from,
                        to, attributes),
        {}, 18);
  };
  CHECK(must(resized(4, 1 << 18, R"(mode = "cubic")")).find("y").shape() == Shape{1 << 18});
  check_error(resized(4, (1 << 18) + 1, R"(mode = "cubic")"), {"Resize", "axis 0", "1048580 weights", "2^20"});
  check_error(resized(4, (1 << 20) + 1, R"(mode = "nearest")"), {"1048577 weights"});
  check_error(resized(1 << 20, 1 << 14, R"(mode = "linear", antialias = 1)"), {"2097152 weights"});
  CHECK(resized(1 << 21, 1 << 21, R"(mode = "linear")").ok());
}

}  // namespace
}  // namespace lazuli::testing
