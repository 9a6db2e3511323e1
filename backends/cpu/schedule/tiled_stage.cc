// A worker's memory is laid out as: what the kernels need, its private sums, its tile, a part of it. The first worker
// sums over the batch straight into the tensor; the others' private sums are added to it afterwards, in order.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/schedule/packed_weights.h"
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/cpu/schedule/streaming.h"
#include "lazuli/backends/cpu/schedule/tile_sizes.h"
#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::cpu {
namespace {

class TiledStage final : public Stage {
 public:
  TiledStage(const Plan& plan, const Phase& phase, const Primitives& simd, PackedWeights& weights)
      : plan_(plan), phase_(phase), simd_(simd), weights_(weights), sizes_(plan, phase) {
    std::unordered_map<int, int64_t> sum_offsets;
    for (const Kernel& kernel : phase.kernels) {
      Step& step = steps_.emplace_back(Step{CompiledKernel(kernel, simd)});
      kernel_bytes_ = std::max(kernel_bytes_, step.compiled.worker_bytes());
      step.least_streamed_batch = least_streamed_batch(plan, kernel);
      if (!kernel.reduces_batch()) continue;
      const int tensor = kernel.outputs[0].tensor;
      step.starts_sum = sum_offsets.try_emplace(tensor, sum_bytes_).second;
      step.sum_offset = sum_offsets[tensor];
      if (step.starts_sum) sum_bytes_ += round_up(plan.tensors[tensor].type.bytes(), kAlignment);
    }
    std::unordered_set<int> copies = {PackedWeights::kNone};
    for (Step& step : steps_) {
      step.packed = weights.add(step.compiled, plan);
      if (copies.insert(step.packed).second) packed_uses_.push_back({step.packed, &step.compiled});
    }
  }

  absl::Status run(const Launch& launch, Workers& workers) override {
    // Memory grows with the batch and with nothing else, so that a smaller batch never allocates.
    const int useful = workers.count_for(cycles(launch.batch), INT64_MAX);
    const int64_t most_rows = sizes_.tile.most_rows;
    if (useful > 1) LZ_RETURN_IF_ERROR(workers.reserve(1, uncut_worker_bytes(launch.batch)));
    LZ_RETURN_IF_ERROR(workers.reserve(useful, worker_bytes(launch.batch)));
    const int count = count_sample_shares(launch.batch, useful);
    const bool is_reread = rereads_weights(launch.batch, useful);
    LZ_RETURN_IF_ERROR(weights_.refresh(packed_uses_, is_reread, launch, workers, useful));
    if (useful > 1 && is_faster_divided(workers, launch.batch, count)) {
      run_divided(launch, workers);
      return absl::OkStatus();
    }
    const int64_t tiles_each = std::max<int64_t>(1, divide_up(launch.batch, count * most_rows));
    const int64_t tile_rows = divide_up(launch.batch, count * tiles_each);
    workers.run(count, [&](int index) {
      const Share samples(launch.batch, index, count);
      for (int64_t i = 0; i < tiles_each; ++i) {
        const Share tile(samples.size, i, tiles_each);
        run_tile(launch, workers[index], {samples.begin + tile.begin, tile.size, tile_rows, index > 0, i == 0});
      }
    });
    if (count > 1) add_private_sums(launch, workers, count);
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    const int useful = workers.count_for(cycles(batch), INT64_MAX);
    if (useful > 1) memory.reserve(1, uncut_worker_bytes(batch));
    memory.reserve(useful, worker_bytes(batch));
    if (rereads_weights(batch, useful) && weights_.any_changes(packed_uses_)) memory.packs_changing_weights = true;
  }

 private:
  struct Step {
    CompiledKernel compiled;
    int packed = PackedWeights::kNone;
    int64_t least_streamed_batch = 0;
    /// For a kernel that sums over the batch: where, among a worker's private sums, and whether it is the first there.
    int64_t sum_offset = -1;
    bool starts_sum = false;
  };

  struct Tile {
    int64_t begin;
    int64_t rows;
    int64_t capacity;
    bool sums_privately;
    bool is_workers_first;
  };

  /// Samples of a tile, counted from its first.
  struct Part {
    int64_t begin;
    int64_t rows;
    int64_t capacity;
  };

  int64_t worker_bytes(int64_t batch) const { return kernel_bytes_ + sum_bytes_ + sizes_.bytes(batch); }

  /// For the first worker, when it holds the whole batch as one tile.
  int64_t uncut_worker_bytes(int64_t batch) const {
    return kernel_bytes_ + sum_bytes_ + std::min(batch, sizes_.uncut.most_rows) * sizes_.uncut.bytes_per_sample;
  }

  /// Whether enough tiles read the weights to repay packing them in each step.
  bool rereads_weights(int64_t batch, int workers) const {
    return std::min<int64_t>(batch, workers) > 2 || batch > 2 * sizes_.tile.most_rows;
  }

  double cycles(int64_t batch) const {
    double total = 0;
    for (const Step& step : steps_) total += step.compiled.cycles(batch);
    return total;
  }

  /// Where shares are so short that their time goes into reading the weights, half as many finish as soon.
  int count_sample_shares(int64_t batch, int useful) const {
    auto count = static_cast<int>(std::clamp<int64_t>(batch, 1, useful));
    while (count > 1 && cycles(divide_up(batch, count / 2)) < 1.25 * cycles(divide_up(batch, count))) count /= 2;
    return count;
  }

  /// Than with `count` workers that each take a few samples, and read all the weights for them.
  bool is_faster_divided(const Workers& workers, int64_t batch, int count) const {
    if (batch == 0 || batch > sizes_.uncut.most_rows) return false;
    double divided = 0;
    for (const Step& step : steps_) divided += step.compiled.cycles(batch) / step.compiled.divide(workers, batch).count;
    return divided < 0.9 * cycles(divide_up(batch, count));
  }

  /// The whole batch is one tile in the first worker's memory, and the workers meet after each kernel.
  void run_divided(const Launch& launch, Workers& workers) const {
    for (const Step& step : steps_) {
      const Stopwatch stopwatch(launch.seconds, &step - steps_.data());
      const Division division = step.compiled.divide(workers, launch.batch);
      workers.run(division.count, [&](int index) {
        Call call = step.compiled.whole_call(launch, workers[index]);
        point_into_tile(step, workers[0], launch.batch, {0, launch.batch, launch.batch}, call);
        step.compiled.narrow_to_share(call, division, index);
        step.compiled.run(call);
      });
    }
  }

  /// Moves the cursors of the tensors that live in tiles to `part` of `worker`'s, and supplies the packed weights.
  void point_into_tile(const Step& step, const Worker& worker, int64_t capacity, const Part& part, Call& call) const {
    std::byte* const tile_memory = worker.memory.get() + kernel_bytes_ + sum_bytes_;
    std::byte* const part_memory = tile_memory + capacity * sizes_.tile.bytes_per_sample;
    const int64_t first_row = part.begin * step.compiled.kernel().extents[0];
    call.packed = weights_.find(step.packed);
    for (Cursor* cursor = call.cursors; const View* view : step.compiled.views()) {
      const Placement place = view->tensor == kPositions ? Placement() : plan_.placements[view->tensor];
      if (place.region == Region::kTile) {
        *cursor = {tile_memory + place.offset * capacity, view->offset + first_row * view->strides[0],
                   view->accumulate};
      } else if (place.region == Region::kTilePart) {
        *cursor = {part_memory + place.offset * part.capacity, view->offset, view->accumulate};
      }
      ++cursor;
    }
  }

  void* private_sum(const Worker& worker, const Step& step) const {
    return worker.memory.get() + kernel_bytes_ + step.sum_offset;
  }

  void run_tile(const Launch& launch, Worker& worker, const Tile& tile) const {
    for (size_t index = 0; index < phase_.runs.size(); ++index) {
      const TileRun& run = phase_.runs[index];
      const int64_t parts = std::max<int64_t>(1, divide_up(tile.rows, sizes_.parts[index].most_rows));
      for (int64_t i = 0; i < parts; ++i) {
        const Share rows(tile.rows, i, parts);
        const Part part = {rows.begin, rows.size, divide_up(tile.rows, parts)};
        for (int step = run.begin; step < run.end; ++step) run_step(launch, worker, step, tile, part);
      }
    }
  }

  void run_step(const Launch& launch, Worker& worker, int index, const Tile& tile, const Part& part) const {
    const Step& step = steps_[index];
    // The workers have equal shares, so the first one's time stands for all.
    const Stopwatch stopwatch(tile.sums_privately ? std::span<double>() : launch.seconds, index);
    const int64_t rows_per_sample = step.compiled.kernel().extents[0];
    Call call = step.compiled.whole_call(launch, worker);
    step.compiled.narrow(call, 0, (tile.begin + part.begin) * rows_per_sample, part.rows * rows_per_sample);
    point_into_tile(step, worker, tile.capacity, part, call);
    call.streams_output = launch.batch >= step.least_streamed_batch;
    if (step.sum_offset >= 0) {
      Cursor& sum = call.cursors[step.compiled.views().size() - 1];
      if (tile.sums_privately) sum = {private_sum(worker, step), 0, !step.starts_sum};
      if (!tile.is_workers_first || part.begin > 0) sum.accumulate = true;
    }
    step.compiled.run(call);
  }

  void add_private_sums(const Launch& launch, Workers& workers, int count) const {
    const int adders = workers.count_for(static_cast<double>(sum_bytes_ * (count - 1)) / 8, count);
    workers.run(adders, [&](int index) {
      for (const Step& step : steps_) {
        if (!step.starts_sum) continue;
        const Kernel& kernel = step.compiled.kernel();
        const int tensor = kernel.outputs[0].tensor;
        const Share share(plan_.tensors[tensor].type.shape.elements(), index, adders, kMaxLanes);
        const Cursor total = {host_pointer(launch.tensors[tensor]), share.begin};
        for (int other = 1; other < count; ++other) {
          combine_sums(kernel, total, {private_sum(workers[other], step), share.begin}, share.size);
        }
      }
    });
  }

  void combine_sums(const Kernel& kernel, Cursor total, Cursor part, int64_t count) const {
    if (kernel.outputs[0].dtype == DType::kF32) {
      return combine_block(simd_, kernel.combine, {total.floats(), 0, 1, 1, count}, {part.floats()});
    }
    const auto combine = [&](double a, double b) { return compute_in_f64(kernel.combine, a, b, 0); };
    std::transform(total.as<double>(), total.as<double>() + count, part.as<double>(), total.as<double>(), combine);
  }

  const Plan& plan_;
  const Phase& phase_;
  const Primitives& simd_;
  PackedWeights& weights_;
  TileSizes sizes_;
  std::vector<Step> steps_;
  std::vector<PackedWeights::Use> packed_uses_;
  int64_t kernel_bytes_ = 0;
  int64_t sum_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Stage> make_tiled_stage(const Plan& plan, const Phase& phase, const Primitives& simd,
                                        PackedWeights& weights) {
  return std::make_unique<TiledStage>(plan, phase, simd, weights);
}

}  // namespace lazuli::cpu
