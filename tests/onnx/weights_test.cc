// Which tensors are weights, and what they are called, in models as PyTorch's two exporters write them.
#include <absl/strings/str_join.h>
#include <google/protobuf/unknown_field_set.h>

#include <cmath>

#include "lazuli/tests/onnx/models.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

using NameList = std::vector<std::string>;

/// The library may be too old to know the field metadata_props, whose number is `field`.
void add_metadata(google::protobuf::MessageLite& message, int field, const std::string& key, const std::string& value) {
  onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(field, entry.SerializeAsString());
  std::string bytes;
  fields.SerializeToString(&bytes);
  REQUIRE(message.MergeFromString(bytes));
}

void describe_tensor(onnx::ModelProto& model, const std::string& name, const std::string& key,
                     const std::string& value) {
  onnx::ValueInfoProto& info = *model.mutable_graph()->add_value_info();
  info.set_name(name);
  add_metadata(info, 4, key, value);
}

/// The text syntax has no dots or colons in names, so `names` replaces those of initializers. `nodes` names the nodes.
onnx::ModelProto torch_model(const std::string& graph, const std::map<std::string, std::string>& names,
                             const NameList& nodes = {}) {
  onnx::ModelProto model = onnx_model(graph);
  model.set_producer_name("pytorch");
  const auto rename = [&](std::string& name) {
    if (names.contains(name)) name = names.at(name);
  };
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) rename(*tensor.mutable_name());
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node())
    std::ranges::for_each(*node.mutable_input(), rename);
  for (int i = 0; i < std::ssize(nodes); ++i) model.mutable_graph()->mutable_node(i)->set_name(nodes[i]);
  return model;
}

NameList doubtful_names(Graph graph) {
  graph.set_loss(graph.find("y"));
  NameList names = must(choose_parameters(graph, {})).doubtful;
  std::ranges::sort(names);
  return names;
}

/// As the older exporter writes y = head(bert.layer.0(x * inv_std)) / temperature. Without the weights it is x.
onnx::ModelProto scripted_model() {
  return torch_model(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2] s = {1, 1}, float[2, 2] w = {1, 0, 0, 1}, float[2] b = {0, 0}, float[2, 2] v = {1, 0, 0, 1}, float t = {1}>
      { a = Mul(x, s)  c = MatMul(a, w)  d = Add(b, c)  e = MatMul(d, v)  y = Div(e, t) })",
                     {{"s", "bert.inv_std"},
                      {"w", "onnx::MatMul_7"},
                      {"b", "bert.layer.0.bias"},
                      {"v", "onnx::MatMul_8"},
                      {"t", "temperature"}},
                     {"/bert/Mul", "/bert/layer/layer.0/MatMul", "/bert/layer/layer.0/Add", "/head/MatMul", "/Div"});
}

TEST_CASE("PyTorch's record says what is a parameter, whatever it looks like") {
  onnx::ModelProto model = onnx_model(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2, 2] mixing = {0.3, -0.2, 0.1, 0.5}, float temperature = {0.5}, float[2] center = {0, 1}>
      { a = MatMul(x, mixing)  b = Sub(a, center)  y = Div(b, temperature) })");
  for (const auto& [name, kind] :
       Trainer::Texts{{"mixing", "BUFFER"}, {"temperature", "PARAMETER"}, {"center", "PARAMETER"}})
    describe_tensor(model, name, "pkg.torch.export.graph_signature.InputSpec.kind", kind);
  Graph graph = must(parse_graph(model.SerializeAsString()));
  CHECK(trainable_names(graph) == NameList{"center", "temperature"});
  CHECK(doubtful_names(graph).empty());

  const auto trained_with = [&](const char* pattern) {
    return must(choose_parameters(graph, {.settings = {{.pattern = pattern, .frozen = false}}})).trained;
  };
  CHECK(trained_with("*") == NameList{"center", "temperature"});
  CHECK(trained_with("mix*") == NameList{"mixing", "center", "temperature"});
}

TEST_CASE("what the optimiser has folded or stored once is traced to its parameters") {
  onnx::ModelProto model = torch_model(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2, 2] val_3 = {1, 2, 3, 4}, float[2, 2] val_4 = {1, -2, 3, 4}, float[2] s = {1, 1}>
      { a = MatMul(x, val_3)  b = MatMul(a, val_4)  c = LayerNormalization(b, s)  d = LayerNormalization(c, s)
        e = LayerNormalization(d, s)  y = LayerNormalization(e, s) })",
                                       {{"s", "n1.weight"}});
  add_metadata(
      *model.mutable_graph(), 16, "pkg.torch.export.ExportedProgram.graph_signature",
      "# inputs\np_fc: PARAMETER target='fc.weight'\np_n1: PARAMETER target='n1.weight'\n"
      "p_n2: PARAMETER target='n2.weight'\nb_freq: BUFFER target='inv_freq' persistent=False\nx: USER_INPUT\n");
  describe_tensor(model, "val_3", "pkg.onnxscript.optimizer.folded_from", "['fc.weight']");
  describe_tensor(model, "val_4", "pkg.onnxscript.optimizer.folded_from", "['inv_freq', 'val_1']");
  // The first module is called twice, and one has no scale.
  int node = 2;
  for (const char* scale : {"%p_n1", "%p_n2", "None", "%p_n1"}) {
    add_metadata(
        *model.mutable_graph()->mutable_node(node++), 9, "pkg.torch.onnx.fx_node",
        absl::StrFormat("%%y : [num_users=1] = call_function[target=layer_norm](args = (%%h, [2], %s))", scale));
  }
  const Folder folder;
  const auto original = folder.write("m.onnx", model.SerializeAsString());
  const Graph graph = must(load_graph(original));
  CHECK(trainable_names(graph) == NameList{"fc.weight", "n1.weight", "n2.weight"});

  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  must(parameters.set_all({{"n1.weight", floats({2}, {2, 3})}, {"n2.weight", floats({2}, {4, 5})}}));
  CHECK(must(save_onnx(folder / "tuned.onnx", original, graph, parameters)).empty());
  const Graph tuned = must(load_graph(folder / "tuned.onnx"));
  CHECK(trainable_names(tuned) == trainable_names(graph));
  check_values(must(must(Parameters::create(tuned, on_cpu().device)).get("n2.weight")), {4, 5});
  // The last two normalisations get [-4, 5] and [-1, 1].
  check_values(result_of(tuned, {{"x", floats({1, 2}, {-1, -1})}}), {-2, 3}, 1e-4);
}

TEST_CASE("a bias of zeros that the optimiser has dropped is trained again") {
  onnx::ModelProto model =
      torch_model("(float[N, 2] x) => (float[N, 1] y) <float[1, 2] w = {1, 2}> { y = Gemm<transB = 1>(x, w) }",
                  {{"w", "fc.weight"}});
  add_metadata(*model.mutable_graph(), 16, "pkg.torch.export.ExportedProgram.graph_signature",
               "p_w: PARAMETER target='fc.weight'\np_b: PARAMETER target='fc.bias'\n");
  add_metadata(*model.mutable_graph()->mutable_node(0), 9, "pkg.torch.onnx.fx_node",
               "%y : [num_users=1] = call_function[target=linear](args = (%x, %p_w, %p_b), kwargs = {})");
  const Graph graph = must(parse_graph(model.SerializeAsString()));
  CHECK(trainable_names(graph) == NameList{"fc.bias", "fc.weight"});
  check_values(result_of(graph, {{"x", floats({1, 2}, {1, 1})}}), {3});
}

TEST_CASE("a module that is called twice has one weight, and an equal module has its own") {
  const Folder folder;
  const onnx::ModelProto model =
      torch_model(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2, 2] u = {1, -2, 3, 4}, float[2, 2] v = {1, -2, 3, 4}, float[2, 2] w = {1, -2, 3, 4}>
      { a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w) })",
                  {{"u", "onnx::MatMul_1"}, {"v", "onnx::MatMul_2"}, {"w", "onnx::MatMul_3"}},
                  {"/fc/MatMul", "/fc_1/MatMul", "/twin/MatMul"});
  const auto original = folder.write("m.onnx", model.SerializeAsString());
  const Graph graph = must(load_graph(original));
  CHECK(trainable_names(graph) == NameList{"fc.weight", "twin.weight"});
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  must(parameters.set_all({{"fc.weight", floats({2, 2}, {2, 0, 0, 2})}}));
  must(save_onnx(folder / "tuned.onnx", original, graph, parameters));
  check_values(result_of(load_graph(folder / "tuned.onnx"), {{"x", floats({1, 2}, {1, 0})}}), {4, -8});

  Graph untied;
  for (const char* name : {"onnx::MatMul_1", "onnx::MatMul_2"}) untied.parameter(name, {2, 2});
  must(save_graph(folder / "untied.safetensors", untied, must(Parameters::create(untied, on_cpu().device))));
  check_error(load_weights(folder / "untied.safetensors", parameters), {"onnx::MatMul_2", "tied"});
}

TEST_CASE("without a record, what is not surely a weight is in doubt") {
  const Graph graph = must(imported(R"((float[N, 3, 3] x) => (float[N, 3, 3] y)
      <float[3] inv_std = {2, 3, 4}, float[3, 3] left = {0.5, 0.5, 0.2, 0.3, 0.3, 0.3, 0.1, 0.5, 0.5},
       float[3, 3] right = {0.5, 0.5, 0, 0.3, 0.3, 0.3, 0, 0.5, 0.5}, float[3] mask = {0, 0, -100}, float temperature = {2},
       float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
        a = Mul(x, inv_std)  b = MatMul(left, a)  c = MatMul(b, right)  d = MatMul(c, w)  e = Add(d, mask)
        made = Constant<value = float[3, 3] {1, -2, 3, 4, 5, 6, 7, 8, 9}>()  f = MatMul(e, made)
        y = Div(f, temperature) })"));
  CHECK(trainable_names(graph) == NameList{"w"});
  CHECK(doubtful_names(graph) == NameList{"inv_std", "left", "made", "mask", "right", "temperature"});

  Graph only_doubt = must(imported("(float[N] x) => (float[N] y) <float t = {2}> { y = Div(x, t) }"));
  only_doubt.set_loss(only_doubt.find("y"));
  check_error(Trainer::create(only_doubt, on_cpu().device, Sgd()), {"no parameter is surely a weight", R"("t")"});
}

TEST_CASE("without a record, a matrix that looks made is in doubt, unless it is surely a layer's") {
  const auto trains = [](const char* rest, absl::FunctionRef<double(int row, int column)> element) {
    std::vector<std::string> values(36);
    for (int i = 0; i < 36; ++i) values[i] = absl::StrFormat("%.7f", element(i / 6, i % 6));
    const Graph graph =
        must(imported(absl::StrFormat("(float[N, 6] x) => (float[] y) <float[6, 6] w = {%s}, float[6] b = {0, 0, 0, 0, "
                                      "0, 0}> { h = MatMul(x, w) %s }",
                                      absl::StrJoin(values, ", "), rest)));
    CHECK(graph.find("w").trainable() == doubtful_names(graph).empty());
    return graph.find("w").trainable();
  };
  const auto noise = [](int row, int column) { return std::sin(std::pow(6 * row + column + 1, 2)); };
  const auto pruned = [&](int row, int column) { return column % 2 == 0 ? 0 : noise(row, column); };
  const char* const alone = "y = Relu(h)";
  CHECK(trains(alone, noise));
  CHECK(trains(alone, [](int, int) { return 0; }));
  CHECK(trains("y = Add(h, b)", pruned));
  CHECK_FALSE(trains(alone, pruned));
  CHECK_FALSE(trains(alone, [&](int row, int column) { return noise(row, column) > 0 ? 1 : -1; }));
  CHECK_FALSE(trains(alone, [&](int row, int column) { return noise(row, column) + noise(column, row); }));
  CHECK_FALSE(trains(alone, [](int row, int column) { return std::cos(0.5236 * (row + 0.5) * column); }));
  CHECK_FALSE(trains(alone, [](int row, int column) { return (row + column + 1.0 + row * 5) / (21 + 36 * row); }));
}

TEST_CASE("a mild mask, a repeated kernel, and what another module adds to a layer are in doubt") {
  CHECK(doubtful_names(must(imported(R"((float[N, 1] x) => (float[] y)
      <float[1, 3] w = {1, -2, 3}, float[3] mask = {0, 0, -50}> { h = MatMul(x, w)  y = Add(h, mask) })"))) ==
        NameList{"mask"});
  CHECK(doubtful_names(must(imported(R"((float[N, 2, 4] x) => (float[] y)
      <float[1, 1, 3] sobel = {-1, 0, 1}, int64[3] sizes = {2, 1, 3}>
      { k = Expand(sobel, sizes)  y = Conv<group = 2>(x, k) })"))) == NameList{"sobel"});

  const Graph graph = must(parse_graph(torch_model(R"((float[N, 2] x) => (float[N, 2] y)
      <float[2, 2] w = {1, -2, 3, 4}, float[2] alibi_bias = {0, -1}> { h = MatMul(x, w)  y = Add(h, alibi_bias) })",
                                                   {{"w", "onnx::MatMul_1"}}, {"/fc2/MatMul", "/Add"})
                                           .SerializeAsString()));
  CHECK(trainable_names(graph) == NameList{"fc2.weight"});
  CHECK(doubtful_names(graph) == NameList{"alibi_bias"});
}

TEST_CASE("a single number that has kept its name in PyTorch is in doubt, wherever it is used") {
  const Graph graph = must(parse_graph(torch_model(R"((float[N] x) => (float[N] y)
      <float[1] p = {2}, float[1] fill = {0.3}, float eps = {0.2}, float[1] const_scale = {1.1}, float[1] val_1 = {0}> {
        a = Pow(x, p)  b = Add(a, eps)  c = Sqrt(b)  d = Less(val_1, x)  e = Where(d, c, fill)  y = Mul(e, const_scale) })",
                                                   {}, {"/Pow", "/Add"})
                                           .SerializeAsString()));
  CHECK(doubtful_names(graph) == NameList{"const_scale", "eps", "fill", "p"});
}

TEST_CASE("a tied table has the embedding's name, and patterns reach it by the output layer's too") {
  const std::string table = "(int64[N] i) => (float[N, 3] y) <float[3, 2] t = {1, 2, 3, 4, 5, 6}";
  onnx::ModelProto recorded = torch_model(table + "> { e = Gather(t, i)  y = Gemm<transB = 1>(e, t) }",
                                          {{"t", "lm_head.weight"}}, {"/bert/wte/Gather"});
  add_metadata(*recorded.mutable_graph(), 16, "pkg.torch.export.ExportedProgram.graph_signature",
               "p_a: PARAMETER target='bert.wte.weight'\np_b: PARAMETER target='lm_head.weight'\n");
  const onnx::ModelProto scripted =
      torch_model(table + ", float[2, 3] w = {1, 3, 5, 2, 4, 6}> { e = Gather(t, i)  y = MatMul(e, w) }",
                  {{"t", "bert.wte.weight"}, {"w", "onnx::MatMul_1"}}, {"/bert/wte/Gather", "/lm_head/MatMul"});
  const Folder folder;
  for (const onnx::ModelProto& model : {recorded, scripted}) {
    const auto original = folder.write("m.onnx", model.SerializeAsString());
    const Graph graph = must(load_graph(original));
    CHECK(trainable_names(graph) == NameList{"bert.wte.weight"});
    for (const char* pattern : {"bert.*", "lm_head.*"})
      CHECK(must(choose_parameters(graph, {.settings = {{.pattern = pattern, .frozen = true}}})).trained.empty());

    const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
    must(save_arrays(folder / "state.safetensors", {{"bert.wte.weight", filled({3, 2}, 2)}}));
    CHECK(must(load_weights(folder / "state.safetensors", parameters)).empty());
    CHECK(must(save_onnx(folder / "tuned.onnx", original, graph, parameters)).empty());
    check_values(result_of(load_graph(folder / "tuned.onnx"), {{"i", ints({1}, {0})}}), {8, 8, 8});
  }
}

TEST_CASE_FIXTURE(Workspace, "a model's own mean loss weighs the parts of a batch by their labels") {
  write("m.onnx", onnx_model(R"((float[N, 2] x, int64[N] label) => (float y) <float[2, 2] w = {1, 0, 0, 1}>
      { h = MatMul(x, w)  y = NegativeLogLikelihoodLoss<ignore_index = -100>(h, label) })")
                      .SerializeAsString());
  must(save_arrays(path() / "d.safetensors",
                   {{"x", floats({4, 2}, {1, 0, 2, 0, 3, 0, 4, 0})}, {"label", ints({4}, {0, 0, 0, -100})}}));
  output_of(
      "train m.onnx --loss output --data d.safetensors --optimizer sgd --lr 1 --batch 4 --accumulate 2 --steps 1 "
      "--out t.safetensors");
  // The gradient of the first weight is -(1 + 2 + 3) / 3.
  check_values(tensor("t.safetensors", "w", {2, 2}), {3, 0, 0, 1});
}

TEST_CASE_FIXTURE(Workspace, "training says what each pattern matched and what is in doubt, and unfreezes it") {
  write("m.onnx", scripted_model().SerializeAsString());
  must(save_arrays(path() / "d.safetensors", {{"x", floats({1, 2}, {1, 0})}, {"target", floats({1, 2}, {0, 0})}}));
  output_of("convert m.onnx m.safetensors");
  check_text(output_of("inspect m.safetensors"),
             {"alias onnx::MatMul_7", R"(in doubt, and so frozen: "bert.inv_std", "temperature")"});
  const std::string train = "train m.safetensors --loss mse --data d.safetensors --optimizer sgd --lr 0.5 ";
  check_text(lazuli(train + "--out a.safetensors").err, {"2 parameters in doubt", "bert.inv_std, temperature"});
  check_text(
      lazuli(train + "--out t.safetensors --freeze 'bert.*' --unfreeze 'temp*' --lr-factor onnx::MatMul_8=0.5").err,
      {R"(--freeze "bert.*" matches 3 parameters: bert.inv_std, bert.layer.0.weight, bert.layer.0.bias)",
       R"(--unfreeze "temp*" matches 1 parameter: temperature)", "matches 1 parameter: head.weight",
       "training 2 of 5"});
  check_values(tensor("t.safetensors", "bert.layer.0.weight", {2, 2}), {1, 0, 0, 1});

  // The gradients are 1 for the head's first weight and -1 for the temperature, so y becomes 0.75 / 1.5.
  output_of("convert t.safetensors --original m.onnx --out tuned.onnx");
  output_of("run tuned.onnx --data d.safetensors --out r.safetensors");
  check_values(tensor("r.safetensors", "y", {1, 2}), {0.5, 0});
}

TEST_CASE_FIXTURE(Workspace, "weights under the names in the model still start a run, and go back into it") {
  write("m.onnx", scripted_model().SerializeAsString());
  Graph old;
  old.add_output("y", old.parameter("onnx::MatMul_7", floats({2, 2}, {1, 2, 3, 4})));
  must(save_graph(path() / "old.safetensors", old, must(Parameters::create(old, on_cpu().device))));
  const Parameters parameters = must(Parameters::create(must(load_graph(path() / "m.onnx")), on_cpu().device));
  must(load_weights(path() / "old.safetensors", parameters));
  check_values(must(parameters.get("bert.layer.0.weight")), {1, 2, 3, 4});

  output_of("convert old.safetensors --original m.onnx --out tuned.onnx");
  const Parameters old_parameters = must(Parameters::create(old, on_cpu().device));
  must(old_parameters.set_all({{"onnx::MatMul_7", filled({2, 2}, 0)}}));
  CHECK(must(load_weights(path() / "tuned.onnx", old_parameters)).empty());
  check_values(must(old_parameters.get("onnx::MatMul_7")), {1, 2, 3, 4});

  // PyTorch's own file has the matrix transposed, which its shape does not show.
  must(save_arrays(path() / "state.safetensors",
                   {{"head.weight", floats({2, 2}, {1, 2, 3, 4})}, {"temperature", filled({}, 2)}}));
  CHECK(std::ranges::count(must(load_weights(path() / "state.safetensors", parameters)), "head.weight") == 1);

  old.freeze(old.parameter("new head", {2}));
  must(save_graph(path() / "more.safetensors", old, must(Parameters::create(old, on_cpu().device))));
  check_fails(1, "convert more.safetensors --original m.onnx --out part.onnx", {R"(no place for "new head")"});
}

}  // namespace
}  // namespace lazuli::testing
