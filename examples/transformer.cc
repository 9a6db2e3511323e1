// Trains a transformer to predict the next byte of any text file, and then lets it write.
#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <numeric>
#include <random>

#include "device_flags.h"
#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

constexpr int64_t kSymbols = 256;
constexpr int64_t kLength = 64;
constexpr int64_t kWidth = 96;
constexpr int64_t kHeads = 4;
constexpr int kBlocks = 3;
constexpr double kRate = 3e-3;
constexpr double kTemperature = 0.7;

using Text = std::vector<int32_t>;

struct Settings {
  std::string file;
  int64_t steps = 1500;
  int64_t bytes_to_write = 400;
};

lz::TensorRef block(const std::string& name, lz::TensorRef x) {
  const lz::TensorRef seen =
      lz::self_attention(name + ".attention", lz::layer_norm(name + ".norm1", x), kHeads, {.causal = true});
  x = x + lz::dropout(seen, 0.1);
  const lz::TensorRef hidden = lz::gelu(lz::affine(name + ".up", lz::layer_norm(name + ".norm2", x), 4 * kWidth));
  return x + lz::dropout(lz::affine(name + ".down", hidden, kWidth), 0.1);
}

lz::Graph build_network() {
  lz::Graph graph;
  const lz::TensorRef bytes = graph.input("bytes", {lz::kBatch, kLength}, lz::DType::kI32);
  const lz::TensorRef next = graph.input("next", {lz::kBatch, kLength}, lz::DType::kI32);
  lz::TensorRef x = lz::embedding("symbols", bytes, kSymbols, kWidth);
  x = x + graph.parameter("places", {kLength, kWidth}, lz::Init::normal(1));
  for (int i = 0; i < kBlocks; ++i) x = block("block" + std::to_string(i), x);
  const lz::TensorRef logits = lz::affine("out", lz::layer_norm("norm", x), kSymbols);
  graph.add_output("probabilities", lz::softmax(logits / kTemperature));
  graph.set_loss(lz::mean(lz::softmax_cross_entropy(logits, next), {1}));
  return graph;
}

/// A sample every `stride` bytes.
absl::StatusOr<lz::Arrays> samples_of(const Text& text, int64_t stride) {
  Text bytes;
  Text next;
  for (auto start = text.begin(); text.end() - start > kLength; start += stride) {
    bytes.insert(bytes.end(), start, start + kLength);
    next.insert(next.end(), start + 1, start + kLength + 1);
  }
  const lz::Shape shape = {std::ssize(bytes) / kLength, kLength};
  lz::Arrays data;
  LZ_ASSIGN_OR_RETURN(data["bytes"], lz::Array::from(shape, bytes));
  LZ_ASSIGN_OR_RETURN(data["next"], lz::Array::from(shape, next));
  return data;
}

/// The loss of predicting from the byte before alone. Each count is smoothed by the next byte's overall frequency.
double bigram_loss(const Text& training, const lz::Arrays& validation) {
  std::vector<std::array<double, kSymbols>> pairs(kSymbols);
  std::vector<double> singles(kSymbols);
  for (size_t i = 1; i < training.size(); ++i) {
    ++pairs[training[i - 1]][training[i]];
    ++singles[training[i - 1]];
  }
  const std::span<const int32_t> before = validation.at("bytes").values<int32_t>();
  const std::span<const int32_t> after = validation.at("next").values<int32_t>();
  double total = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const double frequency = (singles[after[i]] + 1) / static_cast<double>(training.size() - 1 + kSymbols);
    total -= std::log((pairs[before[i]][after[i]] + frequency) / (singles[before[i]] + 1));
  }
  return total / static_cast<double>(before.size());
}

/// Goes on from `window`, a byte at a time.
absl::Status write_text(const lz::Trainer& trainer, Text window, int64_t count) {
  LZ_ASSIGN_OR_RETURN(lz::Program program, lz::Program::compile(trainer.graph(), trainer.parameters()));
  LZ_RETURN_IF_ERROR(program.bind("bytes", window));
  std::vector<float> probabilities(kLength * kSymbols);
  std::mt19937 random;
  for (int64_t i = 0; i < count; ++i) {
    LZ_RETURN_IF_ERROR(program.run());
    LZ_RETURN_IF_ERROR(program.read("probabilities", probabilities));
    std::ranges::rotate(window, window.begin() + 1);
    window.back() = std::discrete_distribution<int32_t>(probabilities.end() - kSymbols, probabilities.end())(random);
    std::cout << static_cast<char>(window.back()) << std::flush;
  }
  std::cout << '\n';
  return absl::OkStatus();
}

absl::Status train_and_write(const Settings& settings, const DeviceFlags& flags) {
  std::ifstream file(settings.file, std::ios::binary);
  const std::vector<unsigned char> text(std::istreambuf_iterator<char>(file), {});
  const int64_t held_out = std::min<int64_t>(std::ssize(text) / 10, 100'000);
  if (held_out <= kLength)
    return lz::invalid("%s has %d bytes, but training needs %d", settings.file, text.size(), 10 * (kLength + 1));
  const Text known(text.begin(), text.end() - held_out);
  // Windows overlap as far as it takes to give each step fresh ones.
  constexpr int64_t kBatchSize = 32;
  LZ_ASSIGN_OR_RETURN(
      const lz::Arrays training,
      samples_of(known, std::clamp<int64_t>(std::ssize(known) / settings.steps / kBatchSize, 1, kLength)));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays validation, samples_of({text.end() - held_out, text.end()}, kLength));
  LZ_ASSIGN_OR_RETURN(const lz::Device device, flags.open());
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer,
                      lz::Trainer::create(build_network(), device, lz::AdamW{.rate = kRate, .weight_decay = 0.1}));

  lz::ProgressLine line;
  double loss = 0;
  const auto after_step = [&](const lz::Progress& progress) {
    line.update(progress);
    loss = progress.validation_loss.value_or(loss);
    return absl::OkStatus();
  };
  // A short text would be learnt by heart in more than a few epochs.
  const int64_t steps = std::min(settings.steps, std::max<int64_t>(1, std::ssize(known) * 15 / (kBatchSize * kLength)));
  LZ_RETURN_IF_ERROR(lz::fit(trainer, training,
                             {.batch = kBatchSize,
                              .steps = steps,
                              .schedule = {{.kind = lz::Schedule::Kind::kLinear}},
                              .validation = validation,
                              .on_step = after_step}));
  absl::PrintF("validation loss %.3f a byte; a bigram model has %.3f\n", loss, bigram_loss(known, validation));
  return write_text(trainer, {known.end() - kLength, known.end()}, settings.bytes_to_write);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Trains a character transformer on a text, of which it holds out the end, and then writes text.");
  Settings settings;
  DeviceFlags flags(app);
  app.add_option("FILE", settings.file)->required()->check(CLI::ExistingFile);
  app.add_option("--steps", settings.steps, "The most to train for")->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--write", settings.bytes_to_write, "How many bytes to write")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = train_and_write(settings, flags);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
