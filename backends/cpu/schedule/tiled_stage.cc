// A tiled phase. Its kernels are all batched, so samples can go through it independently. Each worker gets a share of
// the batch, and takes one tile of its samples at a time through all of the kernels, often forward and backward. The
// tensors between the kernels then exist only for that tile, in the worker's own memory, and stay in its cache. There
// is no barrier until the phase ends.
//
//     for each worker, at the same time
//       for each tile of its share
//         for each run of kernels         see TileRun
//           for each part of the tile     a run of light kernels takes smaller parts, and others the whole tile
//             for each kernel of the run
//
// Some kernels sum over the batch, as a weight's gradient does. The first worker sums straight into the tensor. The
// others keep private sums, which are added to it afterwards in a fixed order, so that the result is repeatable.
//
// A worker's memory holds, in this order: the cursors and scratch memory of the current kernel, its private sums, the
// tensors of Region::kTile, and those of Region::kTilePart.
//
// With few samples for each worker, the time would go into every worker reading all of the weights. The stage then
// runs the whole batch as one tile, and the workers split each kernel, with a barrier after it. The same serves
// the samples that are left over when each worker has had as many, if they take long.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/schedule/packed_weights.h"
#include "lazuli/backends/cpu/schedule/routine_choice.h"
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
    steps_.reserve(phase.kernels.size());
    for (const Kernel& kernel : phase.kernels) {
      Step& step = steps_.emplace_back(Step{CompiledKernel(kernel, simd, find_large_steady_factor(kernel, plan))});
      step.min_streamed_batch = min_streamed_batch(plan, kernel);
      kernel_bytes_ = std::max(kernel_bytes_, step.compiled.worker_bytes());
    }
    place_private_sums();
    request_packed_weights();
  }

  absl::Status run(const Launch& launch, Workers& workers) override {
    // Memory is reserved for both ways of running. So it grows with the batch alone, and a smaller one never allocates.
    const int useful_workers = count_useful_workers(workers, launch.batch);
    if (useful_workers > 1) LZ_RETURN_IF_ERROR(workers.reserve(1, whole_batch_worker_bytes(launch.batch)));
    LZ_RETURN_IF_ERROR(workers.reserve(count_tile_takers(launch.batch, useful_workers), worker_bytes(launch.batch)));
    LZ_RETURN_IF_ERROR(workers.reserve(useful_workers, kernel_bytes_));

    const bool is_reread = rereads_weights(launch.batch, useful_workers);
    LZ_RETURN_IF_ERROR(weights_.refresh(packed_uses_, is_reread, launch, workers, useful_workers));

    const bool keeps_rows = has_cached_weights_ && launch.batch >= int64_t{2} * useful_workers;
    const int shares = keeps_rows ? useful_workers : count_sample_shares(launch.batch, useful_workers);
    const int64_t split = keeps_rows || useful_workers == 1 ? 0 : count_split_samples(workers, launch.batch, shares);
    const int64_t tiled = launch.batch - split;
    if (tiled > 0 || split == 0) run_splitting_batch(launch, workers, tiled, shares);
    if (split > 0) run_splitting_kernels(launch, workers, {tiled, split, split});
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    const int useful_workers = count_useful_workers(workers, batch);
    if (useful_workers > 1) memory.reserve(1, whole_batch_worker_bytes(batch));
    memory.reserve(count_tile_takers(batch, useful_workers), worker_bytes(batch));
    memory.reserve(useful_workers, kernel_bytes_);
    if (rereads_weights(batch, useful_workers) && weights_.any_changes(packed_uses_)) {
      memory.packs_changing_weights = true;
    }
  }

 private:
  /// One kernel of the phase.
  struct Step {
    CompiledKernel compiled;
    /// Its copy among the PackedWeights.
    int packed = PackedWeights::kNone;
    int64_t min_streamed_batch = 0;
    /// If it sums over the batch, where its output lies among a worker's private sums.
    std::optional<int64_t> sum_offset;
    /// Whether it is the first of the kernels that add to that sum.
    bool starts_sum = false;
  };

  /// Consecutive samples. A tile's are counted from the start of the batch, and a part's from the start of its tile.
  struct Samples {
    int64_t begin;
    int64_t count;
    /// The number of samples that their memory is laid out for, which is at least `count`.
    int64_t capacity;
  };

  struct Tile {
    Samples samples;
    bool is_of_first_worker;
    bool is_first_of_worker;
  };

  // ---- Preparation ----

  void place_private_sums() {
    std::unordered_map<int, int64_t> offsets_by_tensor;
    for (Step& step : steps_) {
      const Kernel& kernel = step.compiled.kernel();
      if (!kernel.reduces_batch()) continue;

      const int tensor = kernel.outputs[0].tensor;
      const auto [entry, is_new] = offsets_by_tensor.try_emplace(tensor, sum_bytes_);
      step.sum_offset = entry->second;
      step.starts_sum = is_new;
      if (is_new) sum_bytes_ += round_up(plan_.tensors[tensor].type.bytes(), kAlignment);
    }
  }

  void request_packed_weights() {
    std::unordered_set<int> listed;
    int64_t bytes = 0;
    for (Step& step : steps_) {
      step.packed = weights_.add(step.compiled, plan_);
      if (step.packed == PackedWeights::kNone || !listed.insert(step.packed).second) continue;
      packed_uses_.push_back({step.packed, &step.compiled});
      bytes += step.compiled.routine().packing(/*batch=*/1)->bytes;
    }
    has_cached_weights_ = keeps_weights_cached(plan_, bytes);
  }

  // ---- Choosing how to run a batch ----

  int64_t worker_bytes(int64_t batch) const { return kernel_bytes_ + sum_bytes_ + sizes_.bytes(batch); }

  /// For the first worker, when it holds the whole batch as one tile.
  int64_t whole_batch_worker_bytes(int64_t batch) const {
    const TileSizes::Size& size = sizes_.whole_batch;
    return kernel_bytes_ + sum_bytes_ + std::min(batch, size.max_samples) * size.bytes_per_sample;
  }

  /// The estimated time of one worker for this many samples.
  double cycles(int64_t samples) const {
    double total = 0;
    for (const Step& step : steps_) total += step.compiled.cycles(samples);
    return total;
  }

  int count_useful_workers(const Workers& workers, int64_t batch) const {
    return workers.count_for(cycles(batch), INT64_MAX);
  }

  /// The most workers that get a tile. The others only help with kernels that are split.
  static int count_tile_takers(int64_t batch, int useful_workers) {
    return static_cast<int>(std::clamp<int64_t>(batch, 1, useful_workers));
  }

  /// Whether more than two tiles read the weights, which repays packing them anew in each step.
  bool rereads_weights(int64_t batch, int workers) const {
    return std::min<int64_t>(batch, workers) > 2 || batch > 2 * sizes_.tile.max_samples;
  }

  /// Into how many shares to cut the batch. Where shares are so short that their time goes into reading the weights,
  /// half as many finish nearly as soon.
  int count_sample_shares(int64_t batch, int useful_workers) const {
    const auto cycles_with = [&](int shares) { return cycles(divide_up(batch, shares)); };
    int shares = count_tile_takers(batch, useful_workers);
    while (shares > 1 && cycles_with(shares / 2) < 1.25 * cycles_with(shares)) shares /= 2;
    return shares;
  }

  /// The estimated time for this many samples if the workers split each kernel, with a surcharge for the barriers.
  double cycles_if_split(const Workers& workers, int64_t samples) const {
    if (samples > sizes_.whole_batch.max_samples) return INFINITY;
    double total = 0;
    for (const Step& step : steps_)
      total += step.compiled.cycles(samples) / step.compiled.divide(workers, samples).count;
    return total / 0.9;
  }

  /// For how many of the last samples the workers should split each kernel, if they cut the others into `shares`.
  int64_t count_split_samples(const Workers& workers, int64_t batch, int shares) const {
    const double cycles_if_cut = cycles(divide_up(batch, shares));
    if (batch > 0 && cycles_if_split(workers, batch) < cycles_if_cut) return batch;

    constexpr double kLeastGain = 0.02;
    const int64_t left_over = batch % shares;
    const double cycles_of_rest = cycles(batch / shares);
    const double limit = (1 - kLeastGain) * cycles_if_cut;
    if (left_over == 0 || cycles_of_rest >= limit) return 0;
    return cycles_of_rest + cycles_if_split(workers, left_over) < limit ? left_over : 0;
  }

  // ---- Running ----

  /// The samples are one tile, in the first worker's memory. Those before them have been done.
  void run_splitting_kernels(const Launch& launch, Workers& workers, const Samples& samples) const {
    const Samples part = {0, samples.count, samples.count};
    for (const Step& step : steps_) {
      const Stopwatch stopwatch(launch.seconds, &step - steps_.data());
      const Division division = step.compiled.divide(workers, samples.count);
      const int64_t rows_per_sample = step.compiled.kernel().extents[0];
      workers.run(division.count, [&](int index) {
        Call call = step.compiled.whole_call(launch, workers[index]);
        if (samples.begin > 0)
          step.compiled.narrow(call, /*axis=*/0, samples.begin * rows_per_sample, samples.count * rows_per_sample);
        point_into_tile(step, workers[0], samples, part, call);
        if (step.sum_offset && samples.begin > 0) call.cursors[step.compiled.views().size() - 1].accumulate = true;
        step.compiled.narrow_to_share(call, division, index);
        step.compiled.run(call);
      });
    }
  }

  /// Every worker has the same number of tiles, of nearly equal size. An empty batch has one too, which clears the
  /// sums.
  void run_splitting_batch(const Launch& launch, Workers& workers, int64_t samples, int shares) const {
    const int64_t tiles_each = std::max<int64_t>(1, divide_up(samples, shares * sizes_.tile.max_samples));
    const int64_t capacity = divide_up(samples, shares * tiles_each);
    const auto tile_at = [&](int64_t index, int64_t i, const Worker& worker) {
      const Share share(samples, index, shares);
      const Share tile(share.size, i, tiles_each);
      return Tile{.samples = {share.begin + tile.begin, tile.size, capacity},
                  .is_of_first_worker = &worker == &workers[0],
                  .is_first_of_worker = i == 0};
    };

    // Without sums it does not matter who takes a tile, so a worker that is done helps the others.
    if (sum_bytes_ == 0 && shares > 1 && tiles_each > 1) {
      return workers.run_items(shares, shares * tiles_each, [&](Worker& worker, int64_t item) {
        run_tile(launch, worker, tile_at(item / tiles_each, item % tiles_each, worker));
      });
    }

    workers.run(shares, [&](int index) {
      for (int64_t i = 0; i < tiles_each; ++i) run_tile(launch, workers[index], tile_at(index, i, workers[index]));
    });
    if (shares > 1) add_private_sums(launch, workers, shares);
  }

  void run_tile(const Launch& launch, Worker& worker, const Tile& tile) const {
    const int64_t samples = tile.samples.count;
    for (size_t index = 0; index < phase_.runs.size(); ++index) {
      const TileRun& run = phase_.runs[index];
      const int64_t max_samples = sizes_.parts[index].max_samples;
      const int64_t parts = samples <= max_samples ? 1 : divide_up(samples, max_samples);
      const int64_t capacity = parts == 1 ? samples : divide_up(samples, parts);
      for (int64_t i = 0; i < parts; ++i) {
        const Share share(samples, i, parts);
        const Samples part = {share.begin, share.size, capacity};
        for (int step = run.begin; step < run.end; ++step) run_step(launch, worker, step, tile, part);
      }
    }
  }

  void run_step(const Launch& launch, Worker& worker, int index, const Tile& tile, const Samples& part) const {
    const Step& step = steps_[index];
    // The workers have equal shares, so the first one's time stands for all.
    const Stopwatch stopwatch(tile.is_of_first_worker ? launch.seconds : std::span<double>(), index);

    const int64_t rows_per_sample = step.compiled.kernel().extents[0];
    const int64_t first_sample = tile.samples.begin + part.begin;
    Call call = step.compiled.whole_call(launch, worker);
    step.compiled.narrow(call, /*axis=*/0, first_sample * rows_per_sample, part.count * rows_per_sample);
    point_into_tile(step, worker, tile.samples, part, call);
    call.streams_output = launch.batch >= step.min_streamed_batch;

    if (step.sum_offset) {
      Cursor& sum = call.cursors[step.compiled.views().size() - 1];
      if (!tile.is_of_first_worker) sum = {private_sum(worker, step), 0, /*accumulate=*/!step.starts_sum};
      const bool has_earlier_samples = !tile.is_first_of_worker || part.begin > 0;
      if (has_earlier_samples) sum.accumulate = true;
    }
    step.compiled.run(call);
  }

  /// Points the cursors of the tensors that exist only within a tile at `worker`'s memory, and supplies the packed
  /// weights. A Placement's offset is in bytes for each sample, so it is multiplied by the capacity.
  void point_into_tile(const Step& step, const Worker& worker, const Samples& tile, const Samples& part,
                       Call& call) const {
    std::byte* const tile_memory = worker.memory.get() + kernel_bytes_ + sum_bytes_;
    std::byte* const part_memory = tile_memory + tile.capacity * sizes_.tile.bytes_per_sample;
    const int64_t first_row = part.begin * step.compiled.kernel().extents[0];
    call.packed = weights_.find(step.packed);

    Cursor* cursor = call.cursors;
    for (const View* view : step.compiled.views()) {
      const Placement placement = view->tensor == kPositions ? Placement() : plan_.placements[view->tensor];
      if (placement.region == Region::kTile) {
        const int64_t offset = view->offset + first_row * view->strides[0];
        *cursor = {tile_memory + placement.offset * tile.capacity, offset, view->accumulate};
      } else if (placement.region == Region::kTilePart) {
        *cursor = {part_memory + placement.offset * part.capacity, view->offset, view->accumulate};
      }
      ++cursor;
    }
  }

  // ---- Sums over the batch ----

  void* private_sum(const Worker& worker, const Step& step) const {
    return worker.memory.get() + kernel_bytes_ + *step.sum_offset;
  }

  /// Adds the sums of workers 1 to `shares` - 1 to the tensors. Here the workers divide the elements of each tensor.
  void add_private_sums(const Launch& launch, Workers& workers, int shares) const {
    const int adders = workers.count_for_spread_bytes(sum_bytes_ * (shares - 1), shares);
    workers.run(adders, [&](int index) {
      for (const Step& step : steps_) {
        if (!step.starts_sum) continue;
        const Kernel& kernel = step.compiled.kernel();
        const int tensor = kernel.outputs[0].tensor;
        const Share elements(plan_.tensors[tensor].type.shape.elements(), index, adders, kMaxLanes);
        const Cursor total = {host_pointer(launch.tensors[tensor]), elements.begin};
        for (int other = 1; other < shares; ++other) {
          combine_sums(kernel, total, {private_sum(workers[other], step), elements.begin}, elements.size);
        }
      }
    });
  }

  void combine_sums(const Kernel& kernel, Cursor total, Cursor term, int64_t count) const {
    const Opcode combine = kernel.combine;
    if (kernel.outputs[0].dtype == DType::kF32) {
      combine_block(simd_, combine, {total.floats(), 0, 1, 1, count}, {term.floats()});
    } else if (kernel.outputs[0].dtype == DType::kF64) {
      std::transform(total.as<double>(), total.as<double>() + count, term.as<double>(), total.as<double>(),
                     [&](double a, double b) { return compute_in_f64(combine, a, b, 0); });
    } else {
      std::transform(total.as<int64_t>(), total.as<int64_t>() + count, term.as<int64_t>(), total.as<int64_t>(),
                     [&](int64_t a, int64_t b) { return compute_on_integers(combine, a, b); });
    }
  }

  const Plan& plan_;
  const Phase& phase_;
  const Primitives& simd_;
  PackedWeights& weights_;
  TileSizes sizes_;
  std::vector<Step> steps_;
  std::vector<PackedWeights::Use> packed_uses_;
  bool has_cached_weights_ = false;
  /// The sizes of the first two areas of a worker's memory.
  int64_t kernel_bytes_ = 0;
  int64_t sum_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Stage> make_tiled_stage(const Plan& plan, const Phase& phase, const Primitives& simd,
                                        PackedWeights& weights) {
  return std::make_unique<TiledStage>(plan, phase, simd, weights);
}

}  // namespace lazuli::cpu
