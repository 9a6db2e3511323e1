// Usage: span GRAPH DATA CORES
// Projects the speed of a training step on more cores than the machine has. The step is planned for that many threads,
// and its tasks are run one by one and timed. With a core for each, a parallel region would last as long as its longest
// task. That leaves out the barriers, and the memory bandwidth and the caches that real cores share.
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <cmath>

#include <algorithm>
#include <chrono>

#include "lazuli/backends/cpu/cpu_backend.h"
#include "lazuli/lazuli.h"

namespace lazuli {
namespace {

double seconds_of(absl::FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The seconds of each task of each parallel region of one step.
using Regions = std::vector<std::vector<double>>;

class TimingPool final : public cpu::ThreadPool {
 public:
  TimingPool(int threads, Regions& regions) : ThreadPool(threads), regions_(regions) {}

  void run(int count, absl::FunctionRef<void(int)> task) override {
    if (count == 1) return task(0);
    std::vector<double>& tasks = regions_.emplace_back();
    for (int index = 0; index < count; ++index) tasks.push_back(seconds_of([&] { task(index); }));
  }

 private:
  Regions& regions_;
};

struct StepTimes {
  /// Outside the parallel regions.
  double serial = INFINITY;
  Regions regions;
};

/// Every step has the same tasks, so each gets its shortest time of several steps. Otherwise the longest task of a
/// region would be the one that the machine happened to interrupt.
absl::StatusOr<StepTimes> time_step(const Graph& graph, const std::string& data_path, int threads) {
  constexpr int kSteps = 12;
  Regions regions;
  const Device device(
      cpu::open_backend(std::make_unique<TimingPool>(threads, regions), cpu::usable_instruction_sets()[0]));
  LZ_ASSIGN_OR_RETURN(Trainer trainer, Trainer::create(graph, device, AdamW()));
  LZ_ASSIGN_OR_RETURN(const Arrays data, load_arrays(data_path, trainer.program().inputs()));
  LZ_RETURN_IF_ERROR(trainer.bind(data));

  StepTimes best;
  for (int step = 0; step < kSteps; ++step) {
    regions.clear();
    absl::Status status;
    double serial = seconds_of([&] { status = trainer.step(); });
    LZ_RETURN_IF_ERROR(status);

    if (step == 0) best.regions = regions;
    for (size_t region = 0; region < regions.size(); ++region) {
      for (size_t task = 0; task < regions[region].size(); ++task) {
        serial -= regions[region][task];
        best.regions.at(region).at(task) = std::min(best.regions.at(region).at(task), regions[region][task]);
      }
    }
    best.serial = std::min(best.serial, serial);
  }
  return best;
}

absl::Status project(const std::string& graph_path, const std::string& data_path, int cores) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(graph_path));
  LZ_ASSIGN_OR_RETURN(const StepTimes alone, time_step(graph, data_path, 1));
  LZ_ASSIGN_OR_RETURN(const StepTimes many, time_step(graph, data_path, cores));

  double span = many.serial;
  for (const std::vector<double>& tasks : many.regions) span += std::ranges::max(tasks);
  absl::PrintF("{\"one_thread\": %g, \"serial\": %g, \"span\": %g}\n", alone.serial, many.serial, span);
  return absl::OkStatus();
}

}  // namespace
}  // namespace lazuli

int main(int argc, char** argv) {
  int cores = 0;
  const bool has_arguments = argc == 4 && absl::SimpleAtoi(argv[3], &cores) && cores > 1;
  const absl::Status status = has_arguments ? lazuli::project(argv[1], argv[2], cores)
                                            : absl::InvalidArgumentError("usage: span GRAPH DATA CORES");
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.ToString());
  return status.ok() ? 0 : 1;
}
