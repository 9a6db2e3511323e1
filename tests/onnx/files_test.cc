// Files that are damaged, in several parts, or beyond us.
#include <absl/strings/str_split.h>

#include <set>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/tests/onnx/models.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("one message lists all that is not supported, with the nodes") {
  onnx::ModelProto model = onnx_model(R"((float[N, L] x, string[1] s, float[1, 1, 2, 2] image) => (float[] y) {
      a = Foo(x)  b = Foo(a)  c = Relu<slope = 2>(b)  d = Cast<to = 14>(c)  e = Pad<mode = "mirror">(d)
      f = Gelu(e)  p, places = GlobalMaxPool(image)  y = Add(f, places) })");
  model.mutable_graph()->mutable_node(0)->set_name("first\n");
  model.mutable_graph()->mutable_node(5)->set_domain("com.microsoft");
  const absl::Status status = parse_graph(model.SerializeAsString()).status();
  CHECK(absl::IsUnimplemented(status));
  check_error(status, {R"(input: the type string is not supported (at "s"))",
                       R"(Foo: the operator is not supported (at "first\n", "b"))",
                       R"(Relu: the attribute slope is not supported (at "c"))", "Cast: the type complex64",
                       "Pad: mode=mirror", "com.microsoft.Gelu: the operator", "GlobalMaxPool: output 2"});
  check_error(imported("(float[2] x) => (float[] y) { y = Relu(x, x) }"), {"Relu: input 2"});
  check_error(imported("(float[2] x, int64[1] s) => (float[] y) { y = Squeeze(x, s) }"),
              {R"("s")", "must be a constant"});
  check_error(imported("(float[2] x) => (float[] y) { y = Relu(z) }"), {R"(no tensor "z")"});
  check_error(imported(kLinearModel, {}, 99), {"opset 99"});
}

TEST_CASE("a file that is not a whole model says so") {
  const Folder folder;
  check_error(load_graph(folder.write("a.onnx", "")), {"a.onnx", "empty"});
  check_error(load_graph(folder.write("a.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")),
              {"Git LFS"});
  check_error(load_graph(folder.write("a.onnx", "<!DOCTYPE html>")), {"not an ONNX file"});
  const std::string whole = onnx_model(kLinearModel).SerializeAsString();
  for (size_t size = 1; size < whole.size(); ++size) check_error(parse_graph(whole.substr(0, size)), {"cut off"});
  CHECK(load_graph(folder.write("any name", whole)).ok());
}

TEST_CASE("external weights are read from the model's folder only") {
  const Folder outer;
  std::filesystem::create_directories(outer / "model/parts");
  const std::array<float, 3> stored = {0, 10, 20};
  const std::string_view bytes(reinterpret_cast<const char*>(stored.data()), sizeof(stored));
  const auto with_weights_in = [&](const std::string& location) {
    onnx::ModelProto model = onnx_model(kLinearModel);
    onnx::TensorProto& w = *model.mutable_graph()->mutable_initializer(0);
    w.clear_float_data();
    w.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : Trainer::Texts{{"location", location}, {"offset", "4"}, {"length", "8"}}) {
      onnx::StringStringEntryProto& entry = *w.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return outer.write("model/m.onnx", model.SerializeAsString());
  };
  const Arrays data = {{"x", floats({1, 2}, {1, 1})}};
  outer.write("model/parts/w", bytes);
  const Graph graph = must(load_graph(with_weights_in("parts/w")));
  check_values(result_of(graph, data), {33});
  must(save_onnx(outer / "copy.onnx", outer / "model/m.onnx", graph, must(Parameters::create(graph, on_cpu().device))));
  check_values(result_of(load_graph(outer / "copy.onnx"), data), {33});

  const Workspace workspace;
  const std::string folder = (outer / "model").string();
  for (const std::string& command :
       {"convert " + folder + "/m.onnx --overwrite --out ",
        "train " + folder + "/m.onnx --data data.safetensors --out t.safetensors --log "}) {
    workspace.check_fails(1, absl::StrFormat("%s%s/parts/w", command, folder), {"would overwrite", "parts/w"});
  }

  std::filesystem::create_symlink(outer.write("w", bytes), outer / "model/link");
  for (const std::string& location : {std::string("../w"), (outer / "w").string(), std::string("link")})
    check_error(load_graph(with_weights_in(location)), {R"("w")", "outside the model's folder"});
  check_error(load_graph(with_weights_in("absent")), {"absent", "No such file"});
  outer.write("model/short", bytes.substr(0, 9));
  check_error(load_graph(with_weights_in("short")), {"short is cut off"});
  check_error(parse_graph(contents_of(with_weights_in("parts/w"))), {"in memory"});

  // A hub's cache has links to files with other names, in one other folder.
  std::filesystem::rename(with_weights_in("link"), outer / "blob");
  std::filesystem::create_symlink(outer / "blob", outer / "model/m.onnx");
  check_values(result_of(load_graph(outer / "model/m.onnx"), data), {33});
}

TEST_CASE("docs/onnx.md lists exactly the operators that there are") {
  const std::string page = contents_of(std::filesystem::path(LAZULI_SOURCE_FOLDER) / "docs/onnx.md");
  const size_t start = position_of("| Family | Operators |", page);
  std::set<std::string> listed;
  for (const absl::string_view row : absl::StrSplit(page.substr(start, page.find("\n\n", start) - start), '\n')) {
    const std::vector<std::string> cells = absl::StrSplit(row, '|');
    const std::vector<std::string> pieces = absl::StrSplit(cells[2], '`');
    for (size_t i = 1; i < pieces.size(); i += 2) listed.insert(pieces[i]);
  }
  for (const auto& [name, entry] : onnx_import::all_operators())
    CHECK_MESSAGE(listed.erase(std::string(name)) == 1, name);
  CHECK(quoted_list(listed) == "");
}

}  // namespace
}  // namespace lazuli::testing
