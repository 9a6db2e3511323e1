// Loading plug-ins, what they declare, and the faults that conformance finds.
#include <cstdlib>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

struct WithPlugin : Workspace {
  /// Chooses the alteration, and gives the flags that load the plug-in.
  static std::string altered(const char* alteration) {
    setenv("LAZULI_ALTERATION", alteration, 1);
    return " --plugin '" LAZULI_ALTERED_PLUGIN "' --device altered";
  }
};

TEST_CASE_FIXTURE(WithPlugin, "a plug-in is listed, and its checkpoint runs on the CPU") {
  std::filesystem::copy(LAZULI_EXAMPLE_PLUGIN, path() / "mine.so");
  check_text(output_of("devices --plugin mine.so --plugin ./mine.so"), {"loops:0", "as an example"});
  output_of(
      "train line.json --data data.safetensors --out t.safetensors --optimizer sgd --lr 0.1 --plugin mine.so --device "
      "loops");
  output_of("run t.safetensors --data data.safetensors --out y.safetensors");
  // The errors are 0, 1 and -2, so the gradients of w and b are -8/3 and -2/3.
  check_values(tensor("y.safetensors", "y", {3}), {10. / 3, 5.6, 118. / 15});
  check_fails(1, "run line.json --device loops", {"no device \"loops\"", "cpu, reference, cuda, opencl"});
  check_fails(1, "run line.json --plugin mine.so --device loops:1", {"the last one is loops:0"});
}

TEST_CASE_FIXTURE(WithPlugin, "a library that will not do is refused by name") {
  check_fails(1, "devices --plugin none.so", {"cannot load none.so"});
  check_fails(1, "devices --plugin line.json", {"cannot load line.json"});
  const auto check_refused = [&](const char* alteration, const std::string& reason) {
    check_fails(1, "conformance" + altered(alteration), {"altered", reason});
  };
  check_refused("other ABI", "built for ABI 2 of the back-end interface, but this Lazuli has ABI 1");
  check_refused("later revision", "built for revision " + std::to_string(LZ_REVISION + 1));
  check_refused("incomplete", "lacks wait");
  check_refused("no table", "gives no back end");
  check_refused("bad name", "\"My GPU\"");
  check_refused("taken name", "a back end called \"cuda\" already");
  check_refused("busy", "someone else has it");
}

TEST_CASE_FIXTURE(WithPlugin, "what a back end lacks is decomposed, or refused by name") {
  const std::string least = output_of("conformance" + altered("least"));
  check_text(least, {"more: it needs the type f64", "more: it needs the kernel attention_backward", " 0 failed"});
  CHECK(count_of("it needs", least) == 12);  // The seven types, and the five kernels of convolution and attention.
  check_text(output_of("conformance" + altered("no tanh")),
             {"skipped formula/tanh of f32: it needs the opcode", " 0 failed"});
  must(save_graph(path() / "net.json", small_classifier()));
  check_text(lazuli("inspect net.json" + altered("no tanh")).err, {"Unary needs the opcode tanh"});
  write("half.json", R"({"lazuli": 1, "inputs": [{"name": "x", "dtype": "f16", "shape": ["batch", "length"]}],
                        "nodes": [{"name": "y", "op": "exp", "inputs": ["x"]}], "outputs": ["y"]})");
  check_text(lazuli("inspect half.json" + altered("least")).err, {"needs the type f16"});
  const std::string sparse = "inspect '" LAZULI_SOURCE_FOLDER "/examples/sparse_net.json'";
  check_text(lazuli(sparse + altered("no integers")).err, {"StackIndices needs the type i32"});
  check_text(lazuli(sparse + altered("no gather")).err, {"SparseMatmul needs the kernel gather"});
}

TEST_CASE_FIXTURE(WithPlugin, "conformance names the cases that a fault breaks, and no others") {
  const auto check_finds = [&](const char* alteration, const std::vector<std::string>& parts, const char* innocent) {
    const Outcome outcome = lazuli("conformance" + altered(alteration));
    CHECK(outcome.status == 1);
    check_text(outcome.out, parts);
    CHECK(count_of(innocent, outcome.out) == 0);
  };
  check_finds("sums for maxima", {"FAILED reduce/max [4099, 5] to [5]"}, "reduce/sum");
  check_finds("writes too far", {"FAILED formula/less of f32", "element 777 of tensor 2", "lies outside it"},
              "reduce/");
  check_finds("stops short", {"FAILED gather/rows:", "is unwritten"}, "scatter/");
  check_finds("lax check", {"FAILED check/index at the limit", "reports <no fault>"}, "check/infinity");
  check_finds("skips batch 0", {"FAILED reduce/sum [batch, 37] to [37]: run 1, batch 0", "FAILED matmul/sk,sn->kn"},
              "map/dense");
  check_finds("cannot scatter", {"FAILED sparse/spmm_transposed", "scatter is not written yet"}, "sparse/spmm [");
  check_finds("no gather", {"FAILED gather/rows:", "needs the kernel gather"}, "scatter/");
}

/// A line goes through a convolution, an image through a transposed one, and the result through causal attention.
Graph net_with_whole_kernels() {
  Graph graph;
  const TensorRef line = conv1d("line", graph.input("x", {kBatch, 2, 12}), 4, 3, {.padding = 1});
  const TensorRef image =
      conv_transpose2d("up", reshape(tanh(line), {kBatch, 4, 3, 4}), 6, 3, {.stride = 2, .padding = 1});
  const TensorRef tokens = transpose(reshape(image, {kBatch, 6, 35}), {0, 2, 1});
  graph.add_output("y", self_attention("attention", tokens, 2, AttentionOptions{.causal = true}));
  graph.set_loss(mean(square(graph.find("y")), {1, 2}));
  return graph;
}

/// How many convolution and attention kernels a listing has after its graph.
int count_whole_kernels(const std::string& listing) {
  const std::string kernels = listing.substr(position_of("Kernels for", listing));
  return count_of("  convolution", kernels) + count_of("  attention", kernels);
}

struct WithWholeKernels : WithPlugin {
  WithWholeKernels() { must(save_graph(path() / "net.json", net_with_whole_kernels())); }

  std::string kernels_on(const char* alteration) {
    return output_of("inspect net.json --kernels --mode train" + altered(alteration));
  }
};

TEST_CASE_FIXTURE(WithWholeKernels, "a plug-in that declares convolution and attention receives them whole") {
  const std::string kernels = kernels_on("whole");
  check_text(kernels, {"  convolution [batch, 12, 3, 1, 2, 4]",
                       "  convolution_backward_data [batch, 3, 4, 3, 3, 1, 6, 4]", "  convolution_backward_filter [",
                       "stride=[2, 2], padding=[1, 1])", "  attention [batch, 2, 35, 35, 3, 3]"});
  CHECK(count_of("  attention_backward [", kernels) == 1);
  CHECK(count_whole_kernels(kernels) == 7);  // The first layer needs no gradient by its input.

  const std::string whole = output_of("conformance" + altered("whole"));
  check_text(whole, {"it needs the type f64", " 0 failed"});
  CHECK(count_of("it needs", whole) == 7);

  // A fault in those kernels alone shows that it is they which run.
  const std::string wrong = lazuli("conformance" + altered("whole, but wrong")).out;
  check_text(wrong, {"FAILED convolution/padded", "FAILED convolution_backward_data/padded",
                     "FAILED convolution_backward_filter/padded", "FAILED attention/causal",
                     "FAILED attention_backward/causal"});
  CHECK(count_of("FAILED attention/plain", wrong) == 0);
}

TEST_CASE_FIXTURE(WithPlugin, "a net and its gradients are the same on a plug-in's whole kernels as on the CPU") {
  altered("whole");
  must(load_plugin(LAZULI_ALTERED_PLUGIN));
  const Arrays data = {{"x", random_floats({3, 2, 12}, 1)}};
  const Arrays expected = must(on_cpu().evaluate(net_with_whole_kernels(), data));
  for (const bool optimize : {true, false}) {
    const Arrays found = must(Setup{must(open_device("altered")), optimize}.evaluate(net_with_whole_kernels(), data));
    for (const auto& [name, values] : expected) check_values(found.at(name), values_of(values));
  }
}

TEST_CASE_FIXTURE(WithPlugin, "a plug-in that sets every bit gets no kernel that plugin.h lacks") {
  altered("whole");
  must(load_plugin(LAZULI_ALTERED_PLUGIN));
  Graph graph;
  graph.set_loss(
      select(affine("layer", graph.input("x", {kBatch, 8}), 32), graph.input("bucket", {kBatch}, DType::kI32), 2));
  const auto count_grouped = [&](const Device& device) {
    return count_of("grouped_matmul", must(Trainer::create(graph, device, Sgd())).program().list_kernels());
  };
  CHECK(count_grouped(on_cpu().device) > 0);
  CHECK(count_grouped(must(open_device("altered"))) == 0);
}

TEST_CASE_FIXTURE(WithWholeKernels, "a plug-in gets the decomposition of each kernel that it declines") {
  CHECK(count_whole_kernels(kernels_on("declines")) == 0);
  check_text(output_of("conformance --only convolution" + altered("declines")), {" 0 failed"});

  const std::string some = kernels_on("one spatial axis");
  check_text(some, {"  convolution [batch, 12, 3, 1, 2, 4]", "  convolution_backward_filter [batch, 12, 3, 1, 2, 4]"});
  CHECK(count_of("  convolution", some) == 2);
  check_text(output_of("conformance --only convolution" + altered("one spatial axis")), {" 0 failed"});
}

TEST_CASE_FIXTURE(WithWholeKernels, "a table of an earlier revision loads, and gets nothing that came later") {
  for (const char* revision : {"revision 1", "revision 2", "revision 3"}) {
    const std::string kernels = kernels_on(revision);
    check_text(kernels, {"  matmul ["});
    CHECK(count_whole_kernels(kernels) == 0);
    check_text(output_of("conformance --only matmul/" + altered(revision)), {" 0 failed"});

    // The example knows neither limits in checks nor f64, so it would fail these cases if it were sent them.
    check_text(output_of("conformance --only check/" + altered(revision)), {" 0 failed"});
    check_text(lazuli("conformance --only f64" + altered(revision)).out, {"it needs the type f64", " 0 failed"});
  }
}

TEST_CASE_FIXTURE(WithPlugin, "conformance can be narrowed") {
  check_text(output_of("conformance --only 'gather/columns'"), {"1 passed"});
  check_fails(1, "conformance --only nothing", {"no case has \"nothing\""});
}

}  // namespace
}  // namespace lazuli::testing
