// Trains a convolutional net with batch normalisation and dropout on Fashion-MNIST.
#include <algorithm>
#include <chrono>
#include <iostream>

#include "device_flags.h"
#include "fashion_mnist_data.h"
#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

constexpr double kRate = 3e-3;

struct Settings {
  std::string folder;
  int64_t epochs = 5;
  int64_t samples = 60'000;
  std::string checkpoint;
};

lz::TensorRef block(const std::string& name, const lz::TensorRef& x, int64_t filters) {
  const lz::TensorRef features = lz::conv2d(name + ".conv", x, filters, 3, {.padding = 1});
  return lz::max_pool2d(lz::relu(lz::batch_norm(name + ".norm", features)), 2);
}

lz::Graph build_network() {
  using fashion_mnist::kSide;
  lz::Graph graph;
  const lz::TensorRef pixels = graph.input("pixels", {lz::kBatch, kSide * kSide});
  const lz::TensorRef label = graph.input("label", {lz::kBatch}, lz::DType::kI32);
  lz::TensorRef x = lz::reshape(pixels / 255, {lz::kBatch, 1, kSide, kSide});
  x = block("second", block("first", x, 32), 64);
  x = lz::dropout(lz::reshape(x, {lz::kBatch, x.shape().elements()}), 0.2);
  x = lz::dropout(lz::relu(lz::batch_norm("hidden.norm", lz::affine("hidden", x, 128))), 0.2);
  const lz::TensorRef logits = lz::affine("out", x, fashion_mnist::kClasses);
  graph.add_output("probabilities", lz::softmax(logits));
  graph.name("accuracy", lz::accuracy(logits, label));
  graph.set_loss(lz::softmax_cross_entropy(logits, label));
  return graph;
}

absl::Status train(const Settings& settings, const DeviceFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const lz::Arrays training, fashion_mnist::read_split(settings.folder, "train", settings.samples));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays test,
                      fashion_mnist::read_split(settings.folder, "t10k", std::min<int64_t>(settings.samples, 10'000)));
  LZ_ASSIGN_OR_RETURN(const lz::Device device, flags.open());
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(build_network(), device, lz::AdamW{.rate = kRate}));

  lz::ProgressLine line;
  double accuracy = 0;
  const auto after_step = [&](const lz::Progress& progress) {
    line.update(progress);
    if (progress.validation_loss) accuracy = progress.metrics.at("accuracy");
    return absl::OkStatus();
  };
  const auto start = std::chrono::steady_clock::now();
  // The test data is only watched: nothing is chosen by it.
  LZ_RETURN_IF_ERROR(lz::fit(trainer, training,
                             {.batch = 64,
                              .epochs = settings.epochs,
                              .schedule = {{.kind = lz::Schedule::Kind::kLinear}},
                              .validation = test,
                              .metrics = {"accuracy"},
                              .checkpoint = settings.checkpoint,
                              .on_step = after_step}));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  absl::PrintF("test accuracy %.2f%% after %.0f s on %s (%s)\n", 100 * accuracy, seconds.count(), device.name(),
               device.description());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Trains a convolutional net on Fashion-MNIST.");
  Settings settings;
  DeviceFlags flags(app);
  app.add_option("FOLDER", settings.folder, "Holds the four gzipped IDX files")->required();
  app.add_option("--epochs", settings.epochs)->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--samples", settings.samples, "Take only the first of each split")->check(CLI::Range(2, 60'000));
  app.add_option("--out", settings.checkpoint, "A .safetensors file for the trained net");
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = train(settings, flags);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
