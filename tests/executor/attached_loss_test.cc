// --loss, against PyTorch's definitions worked out by hand.
#include <cmath>
#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

/// Writes net.json, whose logits are x + b from b = 0, and its data.
void write_logits(const Workspace& workspace, const Array& x, const Array& labels) {
  Sizes sizes = x.shape().sizes();
  sizes[0] = kBatch;
  Graph graph;
  graph.add_output("logits", graph.input("x", Shape(sizes)) + graph.parameter("b", {}));
  must(save_graph(workspace / "net.json", graph));
  must(save_arrays(workspace / "classes.safetensors", {{"x", x}, {"label", labels}}));
}

void check_loss(const Workspace& workspace, const std::string& flags, double loss, double accuracy) {
  INFO(flags);
  workspace.output_of(
      "train net.json --data classes.safetensors --valid classes.safetensors --metric accuracy --lr 0 "
      "--out t.safetensors --log log.jsonl --overwrite " +
      flags);
  const auto line = nlohmann::json::parse(contents_of(workspace / "log.jsonl"));
  CHECK(line.at("loss").get<double>() == doctest::Approx(loss));
  CHECK(line.at("validation_loss").get<double>() == doctest::Approx(loss));
  CHECK(line.at("metrics").at("accuracy").get<double>() == doctest::Approx(accuracy));
}

TEST_CASE_FIXTURE(Workspace,
                  "the mean of a loss of classes, and the accuracy, count only the labels that are present") {
  const float two = std::log(2.0F);
  const Array x = floats({4, 3}, {0, two, 0, 0, two, 0, 0, two, 0, 0, two, 0});  // The probabilities are 1/4, 1/2, 1/4.
  for (const int padding : {-1, -100}) {
    write_logits(*this, x, ints({4}, {1, padding, 2, padding}));
    check_loss(*this, "--loss cross-entropy", 1.5 * two, 0.5);
    check_loss(*this, "--loss cross-entropy --accumulate 3", 1.5 * two, 0.5);
    check_loss(*this, "--loss nll", -0.5 * two, 0.5);
  }
  write_logits(*this, x, ints({4}, {1, -1, -7, -1}));
  check_fails(1, "run net.json --data classes.safetensors --loss cross-entropy --grads", {"\"label\"", "row 2", "-7"});
}

TEST_CASE_FIXTURE(Workspace, "classes may be on axis 1, and the labels' shape says so") {
  const float three = std::log(3.0F);
  // Three pixels, of which the first two give their classes 1/4 and 3/4, and the last the reverse.
  write_logits(*this, floats({1, 2, 1, 3}, {0, 0, three, three, three, 0}), ints({1, 1, 3}, {1, -100, 1}));
  check_loss(*this, "--loss cross-entropy", (std::log(4 / 3.0) + std::log(4)) / 2, 0.5);
  check_fails(1, "convert net.json --loss cross-entropy --out c.safetensors", {"--class-axis"});

  write_logits(*this, floats({1, 2, 2}, {0, three, 0, 0}), ints({1, 2}, {1, -1}));
  check_fails(1, "inspect net.json --loss cross-entropy", {"axis 1 or on the last", "--class-axis"});
  check_loss(*this, "--loss cross-entropy --class-axis 1", std::log(2), 0);
  check_loss(*this, "--loss cross-entropy --class-axis -1", std::log(4 / 3.0), 1);
  check_fails(1, "inspect net.json --loss cross-entropy --class-axis 0", {"cannot be on axis 0"});
}

}  // namespace
}  // namespace lazuli::testing
