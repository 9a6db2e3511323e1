// Trains a classifier on Fashion-MNIST, and exports it with the test data for `lazuli run`.
// Usage: fashion_mnist DATA_FOLDER OUTPUT_FOLDER
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;
namespace fs = std::filesystem;

namespace {

constexpr int64_t kPixels = 28 * 28;
constexpr int64_t kClasses = 10;
constexpr double kRate = 2e-3;

/// A gzipped IDX file: a header, then a byte for each element of `shape`.
template <typename T>
absl::StatusOr<lz::Array> read_idx(const fs::path& path, int header_bytes, const lz::Shape& shape) {
  std::vector<uint8_t> bytes(header_bytes + shape.elements());
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr || gzread(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    return lz::invalid("%s is missing or cut off", path.string());
  }
  return lz::Array::from(shape, std::vector<T>(bytes.begin() + header_bytes, bytes.end()));
}

absl::StatusOr<lz::Arrays> read_split(const fs::path& folder, const std::string& split, int64_t samples) {
  lz::Arrays data;
  LZ_ASSIGN_OR_RETURN(data["pixels"],
                      read_idx<float>(folder / (split + "-images-idx3-ubyte.gz"), 16, {samples, kPixels}));
  LZ_ASSIGN_OR_RETURN(data["label"], read_idx<int32_t>(folder / (split + "-labels-idx1-ubyte.gz"), 8, {samples}));
  return data;
}

lz::Graph build_network() {
  lz::Graph graph;
  const lz::TensorRef pixels = graph.input("pixels", {lz::kBatch, kPixels});
  const lz::TensorRef label = graph.input("label", {lz::kBatch}, lz::DType::kI32);
  const lz::TensorRef first = lz::relu(lz::affine("first", pixels / 255, 512));
  const lz::TensorRef second = lz::relu(lz::affine("second", first, 256));
  const lz::TensorRef logits = graph.name("logits", lz::affine("out", second, kClasses));
  graph.add_output("probabilities", lz::softmax(logits));
  graph.set_loss(graph.name("loss", lz::softmax_cross_entropy(logits, label)));
  return graph;
}

/// An inference program on the trainer's own parameters.
absl::StatusOr<double> accuracy(const lz::Trainer& trainer, const lz::Arrays& data) {
  LZ_ASSIGN_OR_RETURN(lz::Program program, lz::Program::compile(trainer.graph(), trainer.parameters()));
  LZ_RETURN_IF_ERROR(program.bind(data));
  LZ_RETURN_IF_ERROR(program.run());
  LZ_ASSIGN_OR_RETURN(const lz::Array probabilities, program.read("probabilities"));
  const std::span<const int32_t> labels = data.at("label").values<int32_t>();
  double right = 0;
  for (size_t sample = 0; sample < labels.size(); ++sample) {
    const std::span<const float> row = probabilities.values().subspan(sample * kClasses, kClasses);
    if (std::ranges::max_element(row) - row.begin() == labels[sample]) ++right;
  }
  return right / static_cast<double>(labels.size());
}

absl::Status train_and_export(const fs::path& data_folder, const fs::path& output_folder) {
  LZ_ASSIGN_OR_RETURN(const lz::Arrays training, read_split(data_folder, "train", 60'000));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays test, read_split(data_folder, "t10k", 10'000));
  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(build_network(), cpu, lz::AdamW{.rate = kRate}));

  lz::ProgressLine line;
  const auto after_step = [&](const lz::Progress& progress) {
    line.update(progress);
    return trainer.set_rate(kRate *
                            (1 - static_cast<double>(progress.step) / static_cast<double>(progress.total_steps)));
  };
  const auto start = std::chrono::steady_clock::now();
  // The validation loss is only shown: nothing is chosen by it, so the test data stays a fair test.
  LZ_RETURN_IF_ERROR(
      lz::fit(trainer, training, {.batch = 256, .epochs = 10, .validation = test, .on_step = after_step}));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  LZ_ASSIGN_OR_RETURN(const double share, accuracy(trainer, test));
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
