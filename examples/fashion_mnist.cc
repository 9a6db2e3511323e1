// Trains a classifier on Fashion-MNIST, and exports it with the test data for `lazuli run`.
// Usage: fashion_mnist DATA_FOLDER OUTPUT_FOLDER
#include <chrono>
#include <filesystem>
#include <iostream>

#include "fashion_mnist_data.h"
#include "lazuli/lazuli.h"

namespace lz = lazuli;
namespace fs = std::filesystem;

namespace {

using fashion_mnist::kClasses;
using fashion_mnist::read_split;

constexpr int64_t kPixels = fashion_mnist::kSide * fashion_mnist::kSide;
constexpr double kRate = 2e-3;

lz::Graph build_network() {
  lz::Graph graph;
  const lz::TensorRef pixels = graph.input("pixels", {lz::kBatch, kPixels});
  const lz::TensorRef label = graph.input("label", {lz::kBatch}, lz::DType::kI32);
  const lz::TensorRef first = lz::relu(lz::affine("first", pixels / 255, 512));
  const lz::TensorRef second = lz::relu(lz::affine("second", first, 256));
  const lz::TensorRef logits = graph.name("logits", lz::affine("out", second, kClasses));
  graph.add_output("probabilities", lz::softmax(logits));
  graph.name("accuracy", lz::accuracy(logits, label));
  graph.set_loss(graph.name("loss", lz::softmax_cross_entropy(logits, label)));
  return graph;
}

absl::Status train_and_export(const fs::path& data_folder, const fs::path& output_folder) {
  LZ_ASSIGN_OR_RETURN(const lz::Arrays training, read_split(data_folder, "train", 60'000));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays test, read_split(data_folder, "t10k", 10'000));
  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(build_network(), cpu, lz::AdamW{.rate = kRate}));

  lz::ProgressLine line;
  double share = 0;
  const auto after_step = [&](const lz::Progress& progress) {
    line.update(progress);
    if (progress.validation_loss) share = progress.metrics.at("accuracy");
    return absl::OkStatus();
  };
  const auto start = std::chrono::steady_clock::now();
  // The test data is only watched: nothing is chosen by it.
  LZ_RETURN_IF_ERROR(lz::fit(trainer, training,
                             {.batch = 256,
                              .epochs = 10,
                              .schedule = {{.kind = lz::Schedule::Kind::kLinear}},
                              .validation = test,
                              .metrics = {"accuracy"},
                              .on_step = after_step}));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  absl::PrintF("test accuracy %.2f%% after %.1f s of training on cpu (%s)\n", 100 * share, seconds.count(),
               cpu.description());

  std::error_code ignored;  // Saving says what is wrong.
  fs::create_directories(output_folder, ignored);
  LZ_RETURN_IF_ERROR(lz::save_graph(output_folder / "network.safetensors", trainer.graph(), trainer.parameters()));
  LZ_RETURN_IF_ERROR(lz::save_arrays(output_folder / "test.safetensors", test));
  absl::PrintF("wrote network.safetensors and test.safetensors to %s\n", output_folder.string());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: fashion_mnist DATA_FOLDER OUTPUT_FOLDER\n";
    return 2;
  }
  const absl::Status status = train_and_export(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
