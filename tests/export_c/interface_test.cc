// What an exported network offers its program, and the command that writes it.
#include <thread>

#include "lazuli/tests/export_c/compiled_network.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the pointers are the inputs that are needed and then the outputs, in the graph's order") {
  Graph graph;
  const TensorRef z = graph.input("z", {kBatch, 2});
  graph.input("unused", {kBatch});
  const TensorRef a = graph.input("a", {kBatch}, DType::kI64);
  graph.add_output("second", a * 3);
  graph.add_output("z", z);
  const CompiledNetwork network(graph);

  const std::array<float, 2> given = {1, 2};
  const int64_t large = (int64_t{1} << 60) + 1;
  int64_t tripled = 0;
  std::array<float, 2> copy = {};
  CHECK(network.find<int(const float*, const int64_t*, int64_t*, float*)>("net_run")(given.data(), &large, &tripled,
                                                                                     copy.data()) == 0);
  CHECK(tripled == 3 * large);
  CHECK(copy == given);
}

TEST_CASE("a bad index is an error that names its input, whatever that is called") {
  const std::string name = "*/ #error \"\\\n?\?/ /* $name @ %s é";
  Graph graph;
  const TensorRef rows = embedding(name + ".", graph.input(name, {kBatch}, DType::kI32), 5, 3);
  graph.add_output(name + "!", rows);
  graph.add_output(name + "?", rows + graph.input("int", {3}) + graph.input("INT", {3}) + graph.input("—", {3}));
  const CompiledNetwork network(graph);

  Arrays sample = {{name, ints({1}, {4})}, {"int", filled({3}, 1)}, {"INT", filled({3}, 2)}, {"—", filled({3}, 4)}};
  check_arrays(must(network.run(sample)), must(expected_outputs(graph, sample)), 1e-6);
  sample[name] = ints({1}, {5});
  check_error(network.run(sample), {quote(name), "must be 0 to 4"});
}

TEST_CASE("threads with scratch memory of their own do not disturb each other") {
  const Graph graph = small_classifier(40, 300, 3);
  const CompiledNetwork network(graph);
  const size_t bytes = *network.find<const size_t>("scratch_bytes");
  std::array<int, 4> mismatches = {};
  {
    std::vector<std::jthread> threads;
    for (int& count : mismatches) {
      const Arrays sample = {{"x", random_floats({1, 40}, threads.size())}};
      threads.emplace_back([&, sample, alone = must(network.run(sample))] {
        std::vector<double> scratch(bytes / sizeof(double), kNan);
        for (int run = 0; run < 300; ++run) {
          const Arrays found = *network.run(sample, scratch.data());
          count += std::ranges::equal(found.at("logits").bytes(), alone.at("logits").bytes()) ? 0 : 1;
        }
      });
    }
  }
  CHECK(mismatches == std::array<int, 4>{});
}

TEST_CASE("state lasts from run to run, until it is reset") {
  Graph graph;
  const TensorRef total = graph.input("total", {kBatch, 2});
  const TensorRef next = total + graph.input("x", {kBatch, 2});
  graph.set_state(total, next);
  graph.add_output("before", total * 1.5);
  const CompiledNetwork network(graph);

  const Arrays sample = {{"x", floats({1, 2}, {2, 4})}};
  for (const double runs : {0, 1, 2}) check_values(must(network.run(sample)).at("before"), {3 * runs, 6 * runs});
  network.find<void(void*)>("net_reset")(nullptr);
  check_values(must(network.run(sample)).at("before"), {0, 0});
}

TEST_CASE("a file of weights fits the code for the same graph, and no other") {
  const Graph graph = small_classifier();
  const CompiledNetwork network(graph, {.embeds_weights = false});
  const Arrays sample = {{"x", random_floats({1, 4}, 1)}};
  check_error(network.run(sample), {"net_set_weights"});
  const auto set_weights = [&](const std::string& bytes) {
    return network.find<int(const void*, size_t)>("net_set_weights")(bytes.data(), bytes.size());
  };

  const Parameters retrained = must(Parameters::create(graph, on_cpu().device, /*seed=*/7));
  const std::string weights = must(export_c::export_graph(graph, retrained, {.embeds_weights = false})).weights;
  REQUIRE(set_weights(weights) == 0);
  check_arrays(must(network.run(sample)), must(must(Evaluator::create(graph, retrained)).run(sample)), 1e-6);

  const Graph other = small_classifier(4, 8, 4);
  const std::string same_size =
      must(export_c::export_graph(other, must(Parameters::create(other, on_cpu().device)), {.embeds_weights = false}))
          .weights;
  REQUIRE(same_size.size() == weights.size());
  CHECK(set_weights(same_size) != 0);
  CHECK(set_weights(weights.substr(0, 100)) != 0);
}

TEST_CASE_FIXTURE(Workspace, "export-c writes a source and a header, and keeps what is in the way") {
  write("line.h", "/* Mine. */");
  check_text(lazuli("export-c line.json --name line --out line.c").err, {"line-replaced.h"});
  CHECK(contents_of(*this / "line-replaced.h") == "/* Mine. */");
  write("main.c",
        "#include <stdio.h>\n#include \"line.h\"\n"
        "int main(void) { float x = 3, y; return line_run(&x, &y) != 0 || printf(\"%g\", y) < 0; }\n");
  REQUIRE(std::system(("cd '" + path().string() + "' && cc main.c line.c -lm && ./a.out > y").c_str()) == 0);
  CHECK(contents_of(*this / "y") == "7");

  check_fails(1, "export-c line.json --out line.h", {".c file"});
  check_fails(1, "export-c line.json --out a.c --name 'x(){}'", {"x(){}", "letters"});
  check_fails(1, "export-c line.json --out a.c --weights-file a.h", {"would overwrite"});
  check_fails(1, "export-c line.json --out a.c --weights-file line.json --overwrite", {"would overwrite"});
}

TEST_CASE_FIXTURE(Workspace, "what cannot be exported is refused by name") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, Dim("length")});
  graph.add_output("y", x + 1);
  graph.name("places", nonzero(x));
  graph.name("noise", random_normal(x));
  must(save_graph(*this / "free.json", graph));

  check_fails(1, "export-c free.json --out a.c", {"\"length\"", "--dim"});
  check_fails(1, "export-c free.json --out a.c --dim length=3 --output places", {"measure", "from the data"});
  check_fails(1, "export-c free.json --out a.c --dim length=3 --output noise", {"random_normal", "\"noise\""});
  CHECK(!std::filesystem::exists(*this / "a.c"));
  output_of("export-c free.json --out a.c --dim length=3 --dim batch=2");
  check_text(contents_of(*this / "a.h"), {"NET_OUT_Y_ELEMENTS 6"});
}

}  // namespace
}  // namespace lazuli::testing
