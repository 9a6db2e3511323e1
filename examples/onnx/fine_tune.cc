// Gives a model that export.py wrote a new head, and fine-tunes it on Fashion-MNIST.
#include <algorithm>
#include <array>
#include <iostream>

#include "../device_flags.h"
#include "../fashion_mnist_data.h"
#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

constexpr int64_t kZoom = 2;
constexpr int64_t kImageSide = kZoom * fashion_mnist::kSide;

struct Settings {
  std::string model;
  std::string folder;
  std::vector<std::string> frozen = {"net.conv1.*", "net.layer1.*"};
  int64_t samples = 6000;
  std::string checkpoint;
};

/// The pictures enlarged, in three colours, and scaled as those of ImageNet are.
absl::StatusOr<lz::Arrays> read_images(const std::string& folder, const char* split, int64_t samples) {
  constexpr std::array kMeans = {0.485F, 0.456F, 0.406F};
  constexpr std::array kDeviations = {0.229F, 0.224F, 0.225F};
  LZ_ASSIGN_OR_RETURN(lz::Arrays data, fashion_mnist::read_split(folder, split, samples));
  LZ_ASSIGN_OR_RETURN(data["image"], lz::Array::zeros(lz::DType::kF32, {samples, 3, kImageSide, kImageSide}));
  const std::span<const float> pixels = data["pixels"].values();
  float* next = data["image"].values().data();
  for (int64_t plane = 0; plane < 3 * samples; ++plane) {
    for (int64_t y = 0; y < kImageSide; ++y) {
      const int64_t row = (plane / 3 * fashion_mnist::kSide + y / kZoom) * fashion_mnist::kSide;
      for (int64_t x = 0; x < kImageSide; ++x)
        *next++ = (pixels[row + x / kZoom] / 255 - kMeans[plane % 3]) / kDeviations[plane % 3];
    }
  }
  return data;
}

absl::Status fine_tune(const Settings& settings, const DeviceFlags& flags) {
  LZ_ASSIGN_OR_RETURN(lz::Graph graph,
                      lz::load_graph(settings.model, {{{"height", kImageSide}, {"width", kImageSide}}}));
  const lz::TensorRef label = graph.input("label", {lz::kBatch}, lz::DType::kI32);
  const lz::TensorRef garment = lz::affine("head", graph.find("features"), fashion_mnist::kClasses);
  graph.add_output("garment", garment);
  graph.name("accuracy", lz::accuracy(garment, label));
  graph.set_loss(lz::softmax_cross_entropy(garment, label));

  lz::TrainerOptions options = {.settings = {{.pattern = "head.*", .rate_factor = 30}}};
  for (const std::string& pattern : settings.frozen) options.settings.push_back({.pattern = pattern, .frozen = true});
  LZ_ASSIGN_OR_RETURN(const lz::Device device, flags.open());
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(graph, device, lz::AdamW{.rate = 1e-4}, options));

  LZ_ASSIGN_OR_RETURN(const lz::Arrays training, read_images(settings.folder, "train", settings.samples));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays test,
                      read_images(settings.folder, "t10k", std::min<int64_t>(settings.samples, 2000)));
  lz::ProgressLine line;
  const auto after_step = [&](const lz::Progress& progress) {
    line.update(progress);
    if (progress.validation_loss) absl::PrintF("test accuracy %.1f%%\n", 100 * progress.metrics.at("accuracy"));
    return absl::OkStatus();
  };
  return lz::fit(trainer, training,
                 {.batch = 32,
                  .schedule = {{.kind = lz::Schedule::Kind::kLinear}},
                  .validation = test,
                  .metrics = {"accuracy"},
                  .checkpoint = settings.checkpoint,
                  .on_step = after_step});
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Fine-tunes an image model for one epoch of Fashion-MNIST.");
  Settings settings;
  DeviceFlags flags(app);
  app.add_option("MODEL", settings.model, "What export.py wrote")->required();
  app.add_option("FOLDER", settings.folder, "Holds the four gzipped IDX files")->required();
  app.add_option("--freeze", settings.frozen, "Patterns of parameters to leave as they are")->capture_default_str();
  app.add_option("--samples", settings.samples)->check(CLI::Range(1, 60'000))->capture_default_str();
  app.add_option("--out", settings.checkpoint, "A .safetensors file for the tuned net");
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = fine_tune(settings, flags);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
