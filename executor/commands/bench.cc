#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include <cmath>
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/train/data/data_set.h"
#include "lazuli/train/optim/named_optimizers.h"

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

/// The inputs of one step, on the device.
struct DeviceBatch {
  std::vector<std::pair<std::string, Buffer>> inputs;
  int64_t samples = 0;
};

/// The first --batch samples of a file, going round again if it has fewer.
absl::StatusOr<DeviceBatch> load_batch(const std::string& file, const Graph& graph, const Program& program,
                                       const BenchFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const Arrays data, load_data(file, flags.positions, flags.table, graph, program.inputs(),
                                                   flags.batch > 0 ? flags.batch : INT64_MAX));
  const std::vector<NamedType> inputs = CompiledProgram::of(program).inputs_in(data);
  LZ_ASSIGN_OR_RETURN(DataSet set, within(file, DataSet::create_nonempty(data, inputs)));

  DeviceBatch batch = {.samples = flags.batch > 0 ? flags.batch : set.samples().value_or(0)};
  std::vector<int64_t> rows(set.samples() ? batch.samples : 0);
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = i % *set.samples();

  LZ_RETURN_IF_ERROR(set.bind_chosen(rows, [&](const std::string& name, const Array& values) -> absl::Status {
    const TensorType& type = std::ranges::find(inputs, name, &NamedType::name)->type;
    const Shape shape = type.shape.batched() ? with_size(values.shape(), 0, kBatch) : values.shape();
    LZ_ASSIGN_OR_RETURN(const Array converted, values.as(type.dtype));
    LZ_ASSIGN_OR_RETURN(Buffer buffer, Buffer::from(program.parameters().device(), shape, converted));
    batch.inputs.emplace_back(name, std::move(buffer));
    return absl::OkStatus();
  }));
  return batch;
}

struct Timing {
  /// These two are means over the files.
  double samples = 0;
  double step_seconds = 0;
  std::optional<double> first_pass_seconds;
};

void report(const Device& device, const BenchFlags& flags, const Timing& timing) {
  const double rate = timing.samples / timing.step_seconds;
  const int64_t batch = std::llround(timing.samples);
  if (flags.json) {
    nlohmann::ordered_json line = {{"mode", flags.mode},
                                   {"device", device.name()},
                                   {"batch", batch},
                                   {"seconds_per_step", timing.step_seconds},
                                   {"samples_per_second", rate}};
    if (timing.first_pass_seconds) line["first_pass_seconds"] = *timing.first_pass_seconds;
    absl::PrintF("%s\n", line.dump());
    return;
  }

  const std::string place = flags.mode == "data" ? "one thread" : device.name() + " (" + device.description() + ')';
  absl::PrintF("%s at batch %d on %s: %.4g ms a step, %.0f samples/s\n", flags.mode, batch, place,
               timing.step_seconds * 1e3, rate);
  if (timing.first_pass_seconds && flags.data.size() > 1)
    absl::PrintF("the first pass over the %d files: %.4g ms\n", flags.data.size(), *timing.first_pass_seconds * 1e3);
}

/// Puts a batch of each file on the device, and times passes in which `target` takes a step on each.
template <typename Target>
absl::Status measure(Target& target, const Graph& graph, const Program& program, const BenchFlags& flags,
                     const Step& step) {
  const auto files = static_cast<double>(flags.data.size());
  Timing timing;
  std::vector<DeviceBatch> batches;
  for (const std::string& file : flags.data) {
    LZ_ASSIGN_OR_RETURN(batches.emplace_back(), load_batch(file, graph, program, flags));
    timing.samples += static_cast<double>(batches.back().samples) / files;
  }

  const DeviceBatch* bound = nullptr;
  const Step pass = [&]() -> absl::Status {
    for (const DeviceBatch& batch : batches) {
      if (std::exchange(bound, &batch) != &batch) {
        for (const auto& [name, buffer] : batch.inputs) LZ_RETURN_IF_ERROR(target.bind(name, buffer));
      }
      LZ_RETURN_IF_ERROR(step());
    }
    return absl::OkStatus();
  };
  LZ_ASSIGN_OR_RETURN(timing.first_pass_seconds, seconds_for(pass, 1));
  LZ_ASSIGN_OR_RETURN(const double pass_seconds, median_seconds(pass));
  timing.step_seconds = pass_seconds / files;
  report(program.parameters().device(), flags, timing);
  return absl::OkStatus();
}

/// Reads, shuffles and encodes positions on this thread alone. The work comes in bursts, so it takes the mean over
/// whole epochs, or over ten seconds of a larger file.
absl::Status measure_data(const Device& device, const Graph& graph, const BenchFlags& flags) {
  constexpr double kMaxSeconds = 10;
  const int64_t batch_size = flags.batch > 0 ? flags.batch : 16384;
  LZ_ASSIGN_OR_RETURN(const auto source,
                      chess::open_mixture(flags.positions.part_of(flags.data), graph, flags.positions.options));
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
  const auto per_step = static_cast<double>(batch_size);
  report(device, flags, {per_step, spent / samples * per_step});
  return absl::OkStatus();
}

}  // namespace

absl::Status bench(const Device& device, const CommonFlags& common, const BenchFlags& flags) {
  LZ_RETURN_IF_ERROR(check_has_table(flags.table, flags.data));
  LZ_ASSIGN_OR_RETURN(const Model model,
                      load_model(device, common, {.file = flags.data[0], .is_cut = flags.batch > 0}));
  drop_loaded_values(model);
  if (flags.mode == "data") return measure_data(device, model.graph, flags);
  if (flags.mode == "train") {
    LZ_ASSIGN_OR_RETURN(
        Trainer trainer,
        within(common.graph, Trainer::create(model.graph, model.parameters, optimizer_from({.name = flags.optimizer}),
                                             {.optimize = common.optimize(), .precision = flags.precision})));
    return measure(trainer, model.graph, trainer.program(), flags, [&] { return trainer.step(); });
  }
  LZ_ASSIGN_OR_RETURN(
      Program program,
      within(common.graph, Program::compile(model.graph, model.parameters,
                                            {.optimize = common.optimize(), .precision = flags.precision})));
  return measure(program, model.graph, program, flags, [&] {
    program.reset();
    return program.run();
  });
}

}  // namespace lazuli::executor
