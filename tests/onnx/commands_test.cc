// ONNX models through the executor and the examples.
#include <cmath>

#include "lazuli/tests/onnx/models.h"
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

struct OnnxWorkspace : Workspace {
  OnnxWorkspace() {
    write("linear.onnx", onnx_model(kLinearModel).SerializeAsString());
    write("turn.onnx", onnx_model("(float[N, L] x) => (float[L, N] y) { y = Transpose(x) }").SerializeAsString());
    write("same.onnx", onnx_model("(float[N, L] x) => (float[N, L] y) { y = Identity(x) }").SerializeAsString());
    const Array pairs = floats({2, 2}, {1, 0, 0, 2});
    must(save_arrays(
        path() / "d.safetensors",
        {{"x", pairs}, {"target", floats({2, 1}, {3, 5})}, {"label", ints({2}, {0, 0})}, {"both", filled({2, 2}, 1)}}));
  }

  Array result(const std::string& arguments, const std::string& name, const Shape& shape) const {
    output_of("run " + arguments + " --data d.safetensors --out r.safetensors");
    return tensor("r.safetensors", name, shape);
  }
};

TEST_CASE_FIXTURE(OnnxWorkspace, "a model runs as it is, or converted") {
  check_values(result("linear.onnx", "y", {2, 1}), {4, 7});
  check_values(result("turn.onnx", "y", {2, 2}), {1, 0, 0, 2});
  output_of("convert linear.onnx linear.safetensors");
  check_values(result("linear.safetensors --output h --batch 1", "h", {2, 1}), {1, 4});
  output_of("convert same.onnx --out s.safetensors --data d.safetensors");
  check_text(output_of("inspect s.safetensors"), {"f32[batch, L]"});

  // A product along an axis needs its size.
  write("product.onnx",
        onnx_model("(float[N, L] x) => (float[N] y) { y = ReduceProd<axes = [1]>(x) }", 13).SerializeAsString());
  check_fails(1, "convert product.onnx --out p.safetensors",
              {R"(a size for some of "L", "N")", "ReduceProd", "--dim NAME=N"});
  output_of("convert product.onnx --out p.safetensors --data d.safetensors");
  check_text(output_of("inspect p.safetensors"), {"f32[batch, 2]"});
  check_text(output_of("inspect same.onnx --dim L=7"), {"f32[batch, 7]"});
  check_fails(2, "inspect same.onnx --dim L", {"NAME=N"});
}

TEST_CASE_FIXTURE(OnnxWorkspace, "a run starts from the weights of a model") {
  const std::string train = " --data d.safetensors --steps 1 --optimizer sgd --out ";
  output_of("train linear.onnx" + train + "moved.safetensors --lr 0.1 --loss mse");
  output_of("train moved.safetensors" + train + "back.safetensors --lr 0 --init linear.onnx");
  CHECK(result("moved.safetensors", "y", {2, 1}).at(0) < 4);
  check_values(result("back.safetensors", "y", {2, 1}), {4, 7});
}

TEST_CASE_FIXTURE(OnnxWorkspace, "each loss is the mean over a sample's elements, or over all labels") {
  const auto losses = [&](const std::string& flags) {
    return result("same.onnx --output loss --loss " + flags, "loss", {2});
  };
  check_values(losses("mse --target both"), {0.5, 1});
  check_values(losses("l1 --target both"), {0.5, 1});
  const auto loss = [&](const std::string& kind) {
    return result("same.onnx --output loss --loss " + kind, "loss", {});
  };
  check_values(loss("nll"), {-0.5});
  check_values(loss("cross-entropy"), {(std::log1p(std::exp(-1)) + std::log1p(std::exp(2))) / 2});
  check_values(losses("binary-cross-entropy --target both"),
               {std::log(2 + 2 * std::exp(-1)) / 2, std::log(2 + 2 * std::exp(-2)) / 2});
  check_values(result("linear.onnx --loss output --prediction h --grads", "w.grad", {2, 1}), {0.5, 1});
  check_fails(1, "inspect linear.onnx --loss mse --prediction z", {"--loss", R"(no tensor "z")"});
  check_fails(1, "inspect line.json --loss mse", {"has a loss already"});
}

TEST_CASE_FIXTURE(OnnxWorkspace, "tuned weights go back into a copy of the model") {
  // The errors are 1 and 2, so the gradients are [1, 4] for w and 3 for b.
  const std::string train =
      "train linear.onnx --loss mse --data d.safetensors --optimizer sgd --lr 0.25 --freeze b --out t.safetensors";
  output_of(train + " --steps 1");
  output_of("convert t.safetensors --original linear.onnx --out tuned.onnx");
  check_values(result("tuned.onnx", "y", {2, 1}), {3.75, 5});
  check_text(lazuli(train + " --steps 2 --resume").err, {"resuming from step 1"});
  check_fails(1, "convert t.safetensors --original linear.onnx --out linear.onnx", {"would overwrite"});
  check_fails(1, "convert t.safetensors --out tuned.onnx", {"--original"});
}

#ifdef LAZULI_EXAMPLE_FOLDER
TEST_CASE_FIXTURE(Workspace, "the examples run a model, and give it a new head") {
  write("net.onnx", onnx_model(R"((float[batch, 3, height, width] image) => (float[batch, 3] logits)
      <float[3, 3, 1, 1] w = {1, 0, 0, 0, 2, 0, 0, 0, 1}>
      { c = Conv(image, w)  p = GlobalAveragePool(c)  features = Flatten(p)  logits = Relu(features) })")
                        .SerializeAsString());
  const auto printed = [&](const std::string& line) {
    CHECK(std::system(
              absl::StrFormat("cd '%s' && '%s'/%s >.out", path().string(), LAZULI_EXAMPLE_FOLDER, line).c_str()) == 0);
    return contents_of(path() / ".out");
  };
  must(save_arrays(path() / "images.safetensors", {{"image", filled({1, 3, 2, 2}, 1)}}));
  check_text(printed("classify net.onnx images.safetensors"), {"image 0: class 1, 57.6%"});
  if (!std::filesystem::exists(LAZULI_FASHION_MNIST)) return;
  check_text(printed("fine_tune net.onnx '" LAZULI_FASHION_MNIST "' --samples 16 --freeze w --out t.safetensors"),
             {"test accuracy"});
  CHECK(must(load_graph(path() / "t.safetensors")).find("garment").shape() == Shape{kBatch, 10});
}
#endif

}  // namespace
}  // namespace lazuli::testing
