// --head, against pooling that is worked out by hand.
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

struct Encoder : Workspace {
  /// Writes net.json, whose output "hidden" is x times a parameter of 1. `mask` names an input that it ignores.
  void write_model(const Shape& shape, const std::string& mask = "") const {
    Graph graph;
    graph.add_output("hidden", graph.input("x", shape) * graph.parameter("scale", {}, Init::constant(1)));
    if (!mask.empty()) graph.input(mask, {shape.dim(0), shape.dim(1)}, DType::kI64);
    must(save_graph(path() / "net.json", graph));
  }

  /// Checks what a head of two outputs reads, by giving it the identity as its weights.
  void check_pooled(const std::string& flags, const std::vector<double>& expected) const {
    INFO(flags);
    output_of("convert net.json --head 2 --out headed.safetensors --overwrite " + flags);
    const Graph graph = must(load_graph(path() / "headed.safetensors"));
    const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
    must(parameters.set_all({{"head.weight", floats({2, 2}, {1, 0, 0, 1})}}));

    const Arrays results = must(must(Evaluator::create(graph, parameters)).run(data));
    CHECK(results.size() == 1);
    check_values(results.at("logits"), expected);
  }

  Arrays data;
};

TEST_CASE_FIXTURE(Encoder, "a head pools only the tokens that the mask keeps") {
  // The first sample is padded at its end, the second at its start, and the third is all padding.
  const Array mask = ints({3, 3}, {1, 1, 0, 0, 1, 1, 0, 0, 0});
  data = {{"x", floats({3, 3, 2}, {1, -2, 3, -6, kNan, 99, kInf, 99, 5, -1, 7, -3, 9, 9, 9, 9, 9, 9})},
          {"attention_mask", mask},
          {"keep", mask}};
  write_model({kBatch, Dim("length"), 2}, "attention_mask");
  check_pooled("", {2, -4, 6, -2, 0, 0});
  check_pooled("--pool max", {3, -2, 7, -1, 0, 0});
  check_pooled("--pool first", {1, -2, 5, -1, 0, 0});

  write_model({kBatch, Dim("length"), 2});
  check_pooled("--mask keep", {2, -4, 6, -2, 0, 0});
}

TEST_CASE_FIXTURE(Encoder, "a head asks about padding for which it finds no mask") {
  data = {{"x", floats({1, 3, 2}, {1, -2, 3, -6, 8, 2})}};
  write_model({kBatch, 3, 2}, "src_key_padding_mask");
  check_fails(1, "inspect net.json --head 2", {"padding", "--mask NAME", "--mask none"});
  write_model({kBatch, Dim("length"), 2});
  check_fails(1, "inspect net.json --head 2 --pool max", {R"(input "x")", "--mask none"});
  check_pooled("--mask none", {4, -2});
  check_pooled("--pool first", {1, -2});
  check_pooled("--pool none", {1, -2, 3, -6, 8, 2});

  check_fails(1, "inspect net.json --head 2 --mask x", {R"(the mask "x")", "[batch, length]"});
  check_fails(1, "inspect net.json --head 2 --feature-axis 1", {"cannot be on axis 1"});
  check_fails(1, "inspect net.json --head 2 --head-on nothing", {R"(no tensor "nothing")"});
  check_fails(1, "inspect line.json --head 2", {"has a loss already"});
  check_fails(2, "inspect net.json --pool mean", {"--head"});
}

TEST_CASE_FIXTURE(Encoder, "a head pools the pixels of a feature map") {
  data = {{"x", floats({1, 2, 2, 2}, {1, 2, 3, 6, -1, -2, -3, -10})}};
  write_model({kBatch, 2, Dim("height"), Dim("width")});
  check_pooled("", {3, -4});
  check_pooled("--pool max", {6, -1});
  check_fails(1, "inspect net.json --head 2 --pool first", {"only a sequence"});

  write_model({kBatch, 2, 2, 2});
  check_pooled("--feature-axis -1", {0, -1});
  write_model({kBatch, 2});
  check_fails(1, "inspect net.json --head 2 --pool mean", {"no positions"});
}

TEST_CASE_FIXTURE(Encoder, "a model with a new head trains, resumes, and then gives the logits") {
  write_model({kBatch, Dim("length"), 2}, "attention_mask");
  must(save_arrays(path() / "d.safetensors", {{"x", floats({2, 2, 2}, {1, 0, -9, 9, 0, 1, 0, 1})},
                                              {"attention_mask", ints({2, 2}, {1, 0, 1, 1})},
                                              {"label", ints({2, 1}, {2, 0})}}));
  const std::string train = "train net.json --data d.safetensors --head 3 --loss cross-entropy --lr 0.1 ";
  output_of(train + "--steps 30 --out whole.safetensors");
  output_of(train + "--steps 10 --out parts.safetensors");
  output_of(train + "--steps 30 --out parts.safetensors --resume");
  CHECK(same_bits(must(load_arrays(path() / "parts.safetensors")), must(load_arrays(path() / "whole.safetensors"))));

  output_of("run parts.safetensors --data d.safetensors --out y.safetensors");
  const Array logits = tensor("y.safetensors", "logits", {2, 3});
  CHECK(logits.at(2) > std::max(logits.at(0), logits.at(1)) + 1);
  CHECK(logits.at(3) > std::max(logits.at(4), logits.at(5)) + 1);
}

TEST_CASE_FIXTURE(Encoder, "a head keeps clear of the names of a model's own") {
  Graph graph;
  graph.add_output("logits", affine("head", graph.name("features", relu(graph.input("x", {kBatch, 4}))), 10));
  must(save_graph(path() / "net.json", graph));
  output_of("convert net.json --head 3 --head-on features --out new.safetensors");

  const Graph headed = must(load_graph(path() / "new.safetensors"));
  REQUIRE(headed.outputs().size() == 1);
  CHECK(headed.outputs()[0].name() == "head2.logits");
  CHECK(headed.find("head2.weight").shape() == Shape{4, 3});
}

}  // namespace
}  // namespace lazuli::testing
