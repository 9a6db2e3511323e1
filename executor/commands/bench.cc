#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "lazuli/compiler/compiled_program.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/recipe/named_optimizers.h"

namespace lazuli::executor {
namespace {

using Step = std::function<absl::Status()>;

constexpr double kWarmUpSeconds = 0.3;
constexpr double kTimedSeconds = 1.6;
/// Short steps are timed in laps of about this length, so that reading the clock costs nothing.
constexpr double kLapSeconds = 0.02;

absl::StatusOr<double> seconds_for(const Step& step, int64_t count) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < count; ++i) LZ_RETURN_IF_ERROR(step());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

absl::StatusOr<double> median_seconds(const Step& step) {
  // The warm-up also finds how many steps make a lap.
  int64_t lap = 1;
  for (double spent = 0; spent < kWarmUpSeconds;) {
    LZ_ASSIGN_OR_RETURN(const double seconds, seconds_for(step, lap));
    spent += seconds;
    if (seconds < kLapSeconds / 2) lap *= 2;
  }

  std::vector<double> laps;
  for (double spent = 0; spent < kTimedSeconds || laps.size() < 3; spent += laps.back()) {
    LZ_ASSIGN_OR_RETURN(laps.emplace_back(), seconds_for(step, lap));
  }
  std::ranges::sort(laps);
  return laps[laps.size() / 2] / static_cast<double>(lap);
}

/// The first `batch` samples of `values`, going round again if there are fewer.
absl::StatusOr<Array> first_samples(const Array& values, const TensorType& type, int64_t batch) {
  if (!type.shape.batched()) return values;
  if (values.bytes().empty()) return invalid("there are no samples");
  LZ_ASSIGN_OR_RETURN(Array samples, Array::zeros(type.dtype, type.shape.at_batch(batch)));
  for (std::span<std::byte> rest = samples.bytes(); !rest.empty();) {
    const size_t size = std::min(rest.size(), values.bytes().size());
    std::copy_n(values.bytes().begin(), size, rest.begin());
    rest = rest.subspan(size);
  }
  return samples;
}

void report(const Device& device, const BenchFlags& flags, int64_t batch, double seconds) {
  const double rate = static_cast<double>(batch) / seconds;
  if (flags.json) {
    const nlohmann::ordered_json line = {{"mode", flags.mode},
                                         {"device", device.name()},
                                         {"batch", batch},
                                         {"seconds_per_step", seconds},
                                         {"samples_per_second", rate}};
    absl::PrintF("%s\n", line.dump());
  } else {
    const std::string place = flags.mode == "data" ? "one thread" : device.name() + " (" + device.description() + ')';
    absl::PrintF("%s at batch %d on %s: %.4g ms a step, %.0f samples/s\n", flags.mode, batch, place, seconds * 1e3,
                 rate);
  }
}

/// Puts a batch on the device, binds it to `target`, and times `step`.
template <typename Target>
absl::Status measure(Target& target, const Graph& graph, const Program& program, const BenchFlags& flags,
                     const Step& step) {
  const Device& device = program.parameters().device();
  LZ_ASSIGN_OR_RETURN(const Arrays data, load_data(flags.data, flags.positions, graph, program.inputs(),
                                                   flags.batch > 0 ? flags.batch : INT64_MAX));
  int64_t batch = flags.batch;
  for (const auto& [name, type] : CompiledProgram::of(program).inputs_in(data)) {
    if (batch == 0 && type.shape.batched()) batch = data.at(name).shape()[0];
    LZ_ASSIGN_OR_RETURN(const Array samples, within(flags.data, first_samples(data.at(name), type, batch)));
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, Buffer::from(device, type.shape, samples));
    LZ_RETURN_IF_ERROR(target.bind(name, buffer));
  }

  LZ_ASSIGN_OR_RETURN(const double seconds, median_seconds(step));
  report(device, flags, batch, seconds);
  return absl::OkStatus();
}

/// Reads, shuffles and encodes positions on this thread alone. The work comes in bursts, so it takes the mean over
/// whole epochs, or over ten seconds of a larger file.
absl::Status measure_data(const Device& device, const Graph& graph, const BenchFlags& flags) {
  constexpr double kMaxSeconds = 10;
  const int64_t batch_size = flags.batch > 0 ? flags.batch : 16384;
  LZ_ASSIGN_OR_RETURN(const auto source,
                      chess::open_mixture(flags.positions.part_of({flags.data}), graph, flags.positions.options));
  LZ_ASSIGN_OR_RETURN(const auto batches,
                      Batches::open(source, source->inputs(), {.batch = batch_size, .decode_threads = 0}));
  Batch batch;
  double samples = 0;
  const Step step = [&]() -> absl::Status {
    LZ_ASSIGN_OR_RETURN(batch, batches->next());
    samples += static_cast<double>(batch.samples);
    return absl::OkStatus();
  };
  double spent = 0;
  while (spent < (batch.ends_epoch() ? kTimedSeconds : kMaxSeconds)) {
    LZ_ASSIGN_OR_RETURN(const double seconds, seconds_for(step, 1));
    spent += seconds;
  }
  report(device, flags, batch_size, spent / samples * static_cast<double>(batch_size));
  return absl::OkStatus();
}

}  // namespace

absl::Status bench(const Device& device, const CommonFlags& common, const BenchFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const Model model, load_model(device, common, {.file = flags.data, .is_cut = flags.batch > 0}));
  drop_loaded_values(model);
  if (flags.mode == "data") return measure_data(device, model.graph, flags);
  if (flags.mode == "train") {
    LZ_ASSIGN_OR_RETURN(Trainer trainer, within(common.graph, Trainer::create(model.graph, model.parameters,
                                                                              optimizer_from({.name = flags.optimizer}),
                                                                              {.optimize = common.optimize()})));
    return measure(trainer, model.graph, trainer.program(), flags, [&] { return trainer.step(); });
  }
  LZ_ASSIGN_OR_RETURN(Program program, within(common.graph, Program::compile(model.graph, model.parameters,
                                                                             {.optimize = common.optimize()})));
  return measure(program, model.graph, program, flags, [&] { return program.run(); });
}

}  // namespace lazuli::executor
