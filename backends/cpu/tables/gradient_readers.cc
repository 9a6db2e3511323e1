#include "lazuli/backends/cpu/tables/gradient_readers.h"

#include <algorithm>
#include <limits>

#include "lazuli/backends/cpu/tables/gathered_map.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// How many rows of the gradient are summed at a time.
int64_t count_block_rows(int64_t width) {
  constexpr int64_t kBlockFloats = 8 << 10;
  return std::max<int64_t>(1, kBlockFloats / width);
}

/// Has `count` workers call visit(worker, first row, rows) for each block of `rows`. Some parts of a table have far
/// more entries than others, which the workers even out as they go.
void for_each_block(Workers& workers, int count, const TableGradient& gradient, int64_t rows,
                    absl::FunctionRef<void(Worker& worker, int64_t first, int64_t rows)> visit) {
  // An item is a run of blocks that is long enough to stream, if that leaves enough of them.
  constexpr int64_t kMaxBlocksInRun = 16;
  constexpr int64_t kMinRunsEach = 16;
  const int64_t block_rows = count_block_rows(gradient.width());
  const int64_t run_rows =
      block_rows * std::clamp<int64_t>(rows / (block_rows * count * kMinRunsEach), 1, kMaxBlocksInRun);
  workers.run_items(count, divide_up(rows, run_rows), [&](Worker& worker, int64_t run) {
    const int64_t end = std::min(rows, (run + 1) * run_rows);
    for (int64_t first = run * run_rows; first < end; first += block_rows) {
      visit(worker, first, std::min(block_rows, end - first));
    }
  });
}

/// The rough cost of summing all entries.
double cycles_to_sum(const TableGradient& gradient, int64_t batch) {
  return static_cast<double>(gradient.max_entries(batch)) * static_cast<double>(gradient.width() + kMaxLanes) / 8;
}

/// Runs a kernel through its ordinary routine, with a block of summed rows in place of the gradient.
class BlockReader : public Stage {
 public:
  BlockReader(const Kernel& kernel, const TableGradient& gradient, int tensor, const Primitives& simd)
      : gradient_(gradient),
        tensor_(tensor),
        table_(gradient.rows_of(tensor)),
        compiled_(kernel, simd),
        block_rows_(count_block_rows(gradient.width())) {}

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    memory.reserve(count_workers(batch, workers), worker_bytes());
  }

 protected:
  int64_t worker_bytes() const {
    return compiled_.worker_bytes() + block_rows_ * gradient_.width() * int64_t{sizeof(float)};
  }

  int count_workers(int64_t batch, const Workers& workers) const {
    return workers.count_for(compiled_.cycles(batch) + cycles_to_sum(gradient_, batch),
                             divide_up(table_.count, block_rows_));
  }

  /// Runs `call`, which has been narrowed to `count` rows of the table from `first` on.
  void run_on_rows(const Call& call, const Worker& worker, int64_t first, int64_t count) const {
    auto* const block = reinterpret_cast<float*>(worker.memory.get() + compiled_.worker_bytes());
    gradient_.sum_rows(table_.first + first, count, block, /*accumulate=*/false);
    for (size_t view = 0; view < compiled_.views().size(); ++view) {
      if (compiled_.views()[view]->tensor == tensor_) call.cursors[view] = {block};
    }
    compiled_.run(call);
  }

  const TableGradient& gradient_;
  int tensor_;
  RowRange table_;
  CompiledKernel compiled_;
  int64_t block_rows_;
};

/// A map or a reduction over [copies, rows, width].
class AllRowsReader final : public BlockReader {
 public:
  using BlockReader::BlockReader;

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const int count = count_workers(launch.batch, workers);
    LZ_RETURN_IF_ERROR(workers.reserve(count, worker_bytes()));

    const Kernel& kernel = compiled_.kernel();
    const int64_t rows_per_copy = kernel.extents[1];
    const bool sums_copies = kernel.kind == KernelKind::kReduce && kernel.outputs[0].strides[0] == 0;
    // That is the gradient of a factoriser, to which the rows can be added as they are.
    const int64_t width = gradient_.width();
    const bool only_sums_copies =
        sums_copies && kernel.formula.size() == 1 && kernel.outputs[0].strides == Sizes{0, width, 1};

    for_each_block(workers, count, gradient_, rows_per_copy, [&](Worker& worker, int64_t first, int64_t rows) {
      for (int64_t copy = 0; copy < kernel.extents[0]; ++copy) {
        const int64_t first_in_table = copy * rows_per_copy + first;
        const bool accumulates = kernel.outputs[0].accumulate || (sums_copies && copy > 0);
        if (only_sums_copies) {
          gradient_.sum_rows(table_.first + first_in_table, rows, data_of(kernel.outputs[0], launch) + first * width,
                             accumulates);
          continue;
        }
        Call call = compiled_.whole_call(launch, worker);
        compiled_.narrow(call, 0, copy, 1);
        compiled_.narrow(call, 1, first, rows);
        call.cursors[kernel.inputs.size()].accumulate = accumulates;
        run_on_rows(call, worker, first_in_table, rows);
      }
    });
    return absl::OkStatus();
  }
};

/// A check. The gradient's bound nearly always answers it. Otherwise the rows that have entries are summed for it.
class CheckingReader final : public BlockReader {
 public:
  using BlockReader::BlockReader;

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const double limit = std::min<double>(compiled_.kernel().fill, std::numeric_limits<float>::max());
    if (gradient_.bound() < limit) return absl::OkStatus();

    const int count = count_workers(launch.batch, workers);
    LZ_RETURN_IF_ERROR(workers.reserve(count, worker_bytes()));
    workers.run(count, [&](int index) {
      const Share share(table_.count, index, count);
      const int64_t end = share.begin + share.size;
      std::span<const Entry> entries = gradient_.entries_from(table_.first + share.begin);
      while (!entries.empty() && entries[0].row < table_.first + end) {
        const int64_t first = entries[0].row - table_.first;
        const int64_t rows = std::min(block_rows_, end - first);
        Call call = compiled_.whole_call(launch, workers[index]);
        compiled_.narrow(call, 0, first, rows);
        run_on_rows(call, workers[index], first, rows);
        entries = gradient_.entries_from(table_.first + first + rows);
      }
    });
    return absl::OkStatus();
  }
};

/// A map that skips the rows without entries. Its time does not depend on the size of the table.
class PresentRowsReader final : public Stage {
 public:
  PresentRowsReader(const Kernel& kernel, const TableGradient& gradient, int tensor, const Primitives& simd)
      : gradient_(gradient),
        table_(gradient.rows_of(tensor)),
        map_(kernel, tensor, simd),
        block_rows_(count_block_rows(gradient.width())) {}

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const int count = count_workers(launch.batch, workers);
    LZ_RETURN_IF_ERROR(workers.reserve(count, bytes_of<Scratch>(*this)));

    // The workers get about equal numbers of entries, and whole rows.
    const std::span<const Entry> all(gradient_.entries_from(table_.first).begin(),
                                     gradient_.entries_from(table_.end()).begin());
    const auto start_of_share = [&](int index) {
      const int64_t place = std::ssize(all) * index / count;
      return place == std::ssize(all) ? all.end() : gradient_.entries_from(all[place].row).begin();
    };
    workers.run(count, [&](int index) {
      ScratchLayout layout(workers[index].memory.get());
      run_share(launch, {start_of_share(index), start_of_share(index + 1)}, Scratch(layout, *this));
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    memory.reserve(count_workers(batch, workers), bytes_of<Scratch>(*this));
  }

 private:
  struct Scratch {
    Scratch(ScratchLayout& layout, const PresentRowsReader& reader)
        : rows(layout.take<int32_t>(reader.block_rows_)),
          sums(layout.take<float>(reader.block_rows_ * reader.gradient_.width())),
          of_map(layout.take<std::byte>(reader.map_.scratch_bytes())) {}

    int32_t* rows;
    float* sums;
    std::byte* of_map;
  };

  int count_workers(int64_t batch, const Workers& workers) const {
    constexpr double kCyclesToFindRow = 100;
    const double cycles_per_row = kCyclesToFindRow + map_.cycles_per_element() * static_cast<double>(gradient_.width());
    return workers.count_for(cycles_per_row * static_cast<double>(gradient_.max_entries(batch)), table_.count);
  }

  void run_share(const Launch& launch, std::span<const Entry> entries, const Scratch& scratch) const {
    const int64_t width = gradient_.width();
    while (!entries.empty()) {
      int64_t count = 0;
      for (; count < block_rows_ && !entries.empty(); ++count) {
        scratch.rows[count] = static_cast<int32_t>(entries[0].row - table_.first);
        entries = gradient_.sum_row(entries, scratch.sums + count * width, /*accumulate=*/false);
      }
      map_.run(launch, {std::span(scratch.rows, count), 0, width}, scratch.sums, scratch.of_map);
    }
  }

  const TableGradient& gradient_;
  RowRange table_;
  GatheredMap map_;
  int64_t block_rows_;
};

class StoredGradient final : public Stage {
 public:
  StoredGradient(const Kernel& kernel, const Primitives& simd)
      : output_(kernel.outputs[0]), gradient_({&kernel}, simd) {}

  absl::Status run(const Launch& launch, Workers& workers) override {
    LZ_RETURN_IF_ERROR(gradient_.run(launch, workers));

    const Stopwatch stopwatch(launch.seconds, 0);
    const int64_t width = gradient_.width();
    const int64_t table_rows = gradient_.rows_of(output_.tensor).count;
    const double cycles = static_cast<double>(table_rows * width) / 4 + cycles_to_sum(gradient_, launch.batch);
    const int count = workers.count_for(cycles, table_rows);
    for_each_block(workers, count, gradient_, table_rows, [&](Worker&, int64_t first, int64_t rows) {
      gradient_.sum_rows(first, rows, data_of(output_, launch) + first * width, output_.accumulate);
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    gradient_.count_memory(batch, workers, memory);
  }

 private:
  const View& output_;
  TableGradient gradient_;
};

}  // namespace

std::unique_ptr<Stage> make_gradient_reader(const Kernel& kernel, const TableGradient& gradient, int tensor,
                                            const Primitives& simd) {
  if (kernel.is_check()) return std::make_unique<CheckingReader>(kernel, gradient, tensor, simd);
  if (kernel.skips_absent_rows) return std::make_unique<PresentRowsReader>(kernel, gradient, tensor, simd);
  return std::make_unique<AllRowsReader>(kernel, gradient, tensor, simd);
}

std::unique_ptr<Stage> make_stored_gradient(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<StoredGradient>(kernel, simd);
}

}  // namespace lazuli::cpu
