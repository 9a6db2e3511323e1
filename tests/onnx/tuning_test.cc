// What becomes a weight, and the way back into the model.
#include "lazuli/tests/onnx/models.h"

namespace lazuli::testing {
namespace {

using Names = std::vector<std::string>;

void step_once(const Graph& graph, const Parameters& parameters, const Arrays& data,
               const TrainerOptions& options = {}) {
  Trainer trainer = must(Trainer::create(graph, parameters, Sgd{.rate = 0.5, .momentum = 0}, options));
  must(trainer.bind(data));
  must(trainer.step());
}

TEST_CASE("weights are trained, but not numbers, masks, settings or what is subtracted") {
  const Graph graph = must(imported(R"((float[N, 2, 2] x) => (float[] y)
      <float[2, 2] w = {1, 0, 0, 1}, float[2] b = {0, 0}, float[1, 1, 2] token = {0.5, 0.25}, float[2] gain = {1, 1},
       float epsilon = {0.001}, float[1] half = {0.5}, float[2, 2] mask = {0, -10000, 0, 0}, float[2, 2] keep = {1, 0, 1, 1},
       float[2] center = {0.4, 0.5}, float[2] val_3 = {1, 1}, float[3] scales = {1, 1, 2}, float[2] unused = {3, 4}> {
        a = Sub(x, center)  t = Transpose(w)  c = MatMul(a, t)  d = Add(b, c)  e = Add(d, token)  f = Mul(e, gain)
        g = Add(f, epsilon)  h = Mul(g, half)  i = Add(h, mask)  j = Mul(i, keep)  k = LayerNormalization(j, val_3)
        made = Constant<value = float[2] {0.1, 0.2}>()  l = Add(k, made)  y = Resize(l, , scales) })"));
  CHECK(trainable_names(graph) == Names{"b", "w"});
  CHECK(trainable_names(must(imported(kLinearModel))) == Names{"b", "w"});
}

TEST_CASE("batch normalisation keeps its statistics in training") {
  Graph graph = must(imported(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2] s = {1, 1}, float[2] b = {0, 0}, float[2] mean = {1, 1}, float[2] var = {4, 4}>
      { y = BatchNormalization<epsilon = 0.0>(x, s, b, mean, var) })"));
  CHECK(trainable_names(graph) == Names{"b", "s"});
  graph.set_loss(graph.find("y"));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  step_once(graph, parameters, {{"x", floats({1, 2}, {3, 9})}});
  check_values(must(parameters.get("s")), {0.5, -1});
  check_values(must(parameters.get("mean")), {1, 1});
  check_values(must(parameters.get("var")), {4, 4});
}

TEST_CASE("a table and its transposed copy are one weight, there and back") {
  const Folder folder;
  const auto original = folder.write("tied.onnx", onnx_model(R"((int64[N] i) => (float[N, 3] y)
      <float[3, 2] table = {1, 2, 3, 4, 5, 6}, float[2, 3] head = {1, 3, 5, 2, 4, 6}>
      { e = Gather(table, i) y = MatMul(e, head) })")
                                                      .SerializeAsString());
  Graph graph = must(load_graph(original));
  CHECK(trainable_names(graph) == Names{"table"});
  graph.set_loss(graph.find("y"));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  // Each row's gradient has row 0, [1, 2]; and that row's has the sum of all rows too, [9, 12].
  step_once(graph, parameters, {{"i", ints({1}, {0})}});
  CHECK(must(save_onnx(folder / "tuned.onnx", original, graph, parameters)).empty());
  const Graph tuned = must(load_graph(folder / "tuned.onnx"));
  CHECK(trainable_names(tuned) == Names{"table"});
  check_values(must(must(Parameters::create(tuned, on_cpu().device)).get("table")), {-4, -5, 2.5, 3, 4.5, 5});
}

TEST_CASE("parameters that PyTorch stored once for being equal are trained apart") {
  onnx::ModelProto model = onnx_model(
      "(float[N, 2] x) => (float[N, 2] y) <float[2] a = {1, 1}> "
      "{ b = Identity(a) h = LayerNormalization(x, a) y = LayerNormalization(h, b) }");
  CHECK(trainable_names(must(parse_graph(model.SerializeAsString()))) == Names{"a"});
  model.set_producer_name("pytorch");
  CHECK(trainable_names(must(parse_graph(model.SerializeAsString()))) == Names{"a", "b"});
}

TEST_CASE("a new head on an inner tensor, with the body frozen by a pattern") {
  const Folder folder;
  const auto original = folder.write("linear.onnx", onnx_model(kLinearModel).SerializeAsString());
  Graph graph = must(load_graph(original));
  graph.set_loss(graph.find("h") * graph.parameter("head", {}, Init::constant(2)) + graph.find("b"));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  step_once(graph, parameters, {{"x", floats({1, 2}, {1, 1})}}, {.settings = {{.pattern = "w*", .frozen = true}}});
  check_values(must(parameters.get("head")), {0.5});
  CHECK(must(save_onnx(folder / "tuned.onnx", original, graph, parameters)) == Names{"head"});
  check_values(result_of(load_graph(folder / "tuned.onnx"), {{"x", floats({1, 2}, {1, 1})}}), {5.5});

  const Graph other = small_classifier();
  check_error(save_onnx(folder / "no.onnx", original, other, must(Parameters::create(other, on_cpu().device))),
              {"linear.onnx", "none of its initializers"});
}

TEST_CASE("weights of 16 bits go back as such, rounded to the nearest") {
  const Folder folder;
  const std::vector<float> values = {1 + 0x1p-11F, 1 + 0x3p-11F, -65519, 0x3p-25F, 0, 1 + 0x3p-8F};
  const std::vector<std::pair<int, std::vector<uint16_t>>> forms = {
      {onnx::TensorProto::FLOAT16, {0x3C00, 0x3C02, 0xFBFF, 0x0002, 0, 0x3C0C}},
      {onnx::TensorProto::BFLOAT16, {0x3F80, 0x3F80, 0xC780, 0x33C0, 0, 0x3F82}}};
  for (const auto& [type, bits] : forms) {
    onnx::ModelProto model =
        onnx_model("(float[N, 6] x) => (float[N] y) <int32[6] w = {1, 2, 3, 4, 5, 6}> { y = MatMul(x, w) }");
    model.mutable_graph()->mutable_initializer(0)->set_data_type(type);
    const Graph graph = must(load_graph(folder.write("short.onnx", model.SerializeAsString())));
    const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
    must(parameters.set("w", values));
    must(save_onnx(folder / "tuned.onnx", folder / "short.onnx", graph, parameters));
    REQUIRE(model.ParseFromString(contents_of(folder / "tuned.onnx")));
    CHECK(model.graph().initializer(0).raw_data() == std::string(reinterpret_cast<const char*>(bits.data()), 12));

    const Array too_large = filled({6}, type == onnx::TensorProto::FLOAT16 ? 65520 : 3.4e38F);
    check_error(parameters.set_all({{"w", too_large}}), {R"("w")", "cannot be"});
    Graph wide;
    wide.parameter("w", too_large);
    check_error(
        save_onnx(folder / "no.onnx", folder / "short.onnx", wide, must(Parameters::create(wide, on_cpu().device))),
        {R"("w")", "too large"});
  }
}

}  // namespace
}  // namespace lazuli::testing
