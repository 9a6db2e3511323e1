#include "lazuli/device/passes/compute_rows_on_demand.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/accesses.h"
#include "lazuli/device/passes/merging.h"

namespace lazuli {
namespace {

void insert_axis(Kernel& kernel, int axis, int64_t extent, const auto& stride_of) {
  kernel.for_each_view([&](View& view) { view.strides.insert(view.strides.begin() + axis, stride_of(view)); });
  kernel.extents.insert(kernel.extents.begin() + axis, extent);
}

/// `kernel` over the domain [copies, rows, width], if splitting its last axis and adding axes of 1 can give that.
std::optional<Kernel> over_rows(Kernel kernel, int64_t width) {
  if (kernel.batched || kernel.rank() == 0 || kernel.uses_64_bits() || kernel.has_narrow_view()) return std::nullopt;
  const int last = kernel.rank() - 1;
  if (kernel.extents[last] % width != 0) return std::nullopt;

  if (const int64_t rows = kernel.extents[last] / width; rows > 1) {
    kernel.extents[last] = width;
    insert_axis(kernel, last, rows, [=](const View& view) { return view.strides[last] * width; });
  }
  if (kernel.rank() == 2) insert_axis(kernel, 0, 1, [](const View&) { return 0; });
  return kernel.rank() == 3 ? std::optional(std::move(kernel)) : std::nullopt;
}

/// Turns a domain of [1, rows, width] into [copies, rows / copies, width]. Any other stays as it is.
void split_into_copies(Kernel& kernel, int64_t copies) {
  if (kernel.extents[0] != 1 || kernel.extents[1] % copies != 0) return;
  kernel.extents[0] = copies;
  kernel.extents[1] /= copies;
  kernel.for_each_view([&](View& view) { view.strides[0] = view.strides[1] * kernel.extents[1]; });
}

/// Whether every view that `kernel` has of `tensor` goes through all of it in order.
bool walks_all_of(int tensor, const Kernel& kernel, const Plan& plan) {
  bool is_in_order = true;
  kernel.for_each_tensor_view(
      [&](const View& view) { is_in_order &= view.tensor != tensor || is_dense(view, kernel); });
  return is_in_order && Shape(kernel.extents).elements() == plan.tensors[tensor].type.shape.elements();
}

/// Whether all `kernels` are of `kind`, and agree on the table's shape.
bool are_all(const std::vector<Kernel*>& kernels, KernelKind kind) {
  return !kernels.empty() && std::ranges::all_of(kernels, [&](const Kernel* kernel) {
    return kernel->kind == kind && kernel->index_step == kernels[0]->index_step;
  });
}

class OnDemandFinder {
 public:
  OnDemandFinder(Plan& plan, const Limits& limits) : plan_(plan), limits_(limits), accesses_(find_accesses(plan)) {}

  void run() {
    plan_.placements.resize(plan_.tensors.size());
    for (int tensor = 0; tensor < std::ssize(plan_.tensors); ++tensor) {
      const TensorInfo& info = plan_.tensors[tensor];
      if (info.role != TensorRole::kTemporary || info.type.dtype != DType::kF32) continue;
      if (accesses_[tensor].is_used_in_tiles || accesses_[tensor].spans_launches) continue;
      const bool is_on_demand = limits_.computes_rows_on_demand ? try_as_gradient(tensor) || try_as_table(tensor)
                                                                : suits_plugin(tensor) && try_as_gradient(tensor);
      if (is_on_demand) plan_.placements[tensor].region = Region::kOnDemand;
    }
  }

 private:
  /// Whether it has the simpler form that plugin.h allows, and is large enough.
  bool suits_plugin(int tensor) const {
    const Accesses& gradient = accesses_[tensor];
    const auto reduces = [](const Kernel* reader) { return reader->kind == KernelKind::kReduce; };
    return plan_.tensors[tensor].type.bytes() >= limits_.min_on_demand_bytes && gradient.writers.size() == 1 &&
           std::ranges::none_of(gradient.readers, reduces);
  }

  bool try_as_gradient(int tensor) {
    const Accesses& gradient = accesses_[tensor];
    if (!are_all(gradient.writers, KernelKind::kSpmmTransposed)) return false;

    // The commit reads the writers' dense rows again, so it must not also change them.
    const auto reads_state = [&](const Kernel* writer) {
      return accesses_[writer->inputs[1].tensor].is_written_by_commit;
    };
    if (std::ranges::any_of(gradient.writers, reads_state)) return false;

    std::vector<Kernel> rewritten;
    for (const Kernel* reader : gradient.readers) {
      if (taken_.contains(reader) || !walks_all_of(tensor, *reader, plan_)) return false;
      std::optional<Kernel> by_rows = as_reader_of_rows(*reader, *gradient.writers[0]);
      if (!by_rows) return false;
      rewritten.push_back(*std::move(by_rows));
    }
    for (size_t i = 0; i < rewritten.size(); ++i) replace(gradient.readers[i], std::move(rewritten[i]));
    return true;
  }

  static std::optional<Kernel> as_reader_of_rows(Kernel reader, const Kernel& writer) {
    const int64_t width = writer.index_step;
    if (reader.kind == KernelKind::kCheckFinite) {
      reader.extents = {writer.index_limit, width};
      reader.inputs[0].strides = {width, 1};
      return reader;
    }

    const bool sums = reader.kind == KernelKind::kReduce && reader.combine == Opcode::kAdd;
    if (reader.kind != KernelKind::kMap && !sums) return std::nullopt;
    std::optional<Kernel> by_rows = over_rows(std::move(reader), width);
    // Workers divide the rows, so each row needs outputs of its own.
    return by_rows && by_rows->outputs[0].strides[1] != 0 ? by_rows : std::nullopt;
  }

  bool try_as_table(int tensor) {
    const Accesses& table = accesses_[tensor];
    if (table.writers.size() != 1 || !are_all(table.readers, KernelKind::kSpmm)) return false;
    const auto reads_as_table = [&](const Kernel* reader) {
      return reader->batched && reader->inputs[1].tensor == tensor &&
             std::ranges::count(reader->inputs, tensor, &View::tensor) == 1;
    };
    if (!std::ranges::all_of(table.readers, reads_as_table)) return false;

    Kernel* const writer = table.writers[0];
    if (writer->kind != KernelKind::kMap || writer->outputs.size() != 1 || taken_.contains(writer)) return false;
    if (!walks_all_of(tensor, *writer, plan_)) return false;
    std::optional<Kernel> by_rows = over_rows(*writer, table.readers[0]->index_step);
    if (!by_rows || !std::ranges::all_of(by_rows->inputs, has_rows_to_gather)) return false;

    // Fusing gives the map new inputs, so the search then starts again.
    for (size_t input = 0; input < by_rows->inputs.size();) {
      input = try_to_absorb(by_rows->inputs[input].tensor, *by_rows) ? 0 : input + 1;
    }
    replace(writer, *std::move(by_rows));
    return true;
  }

  /// Fuses the map that writes `tensor` into `table_map`, if nothing else reads it. The fusion passes leave the two
  /// apart where only one of them repeats a factoriser, because their domains then differ.
  bool try_to_absorb(int tensor, Kernel& table_map) {
    const Accesses& uses = accesses_[tensor];
    if (plan_.tensors[tensor].role != TensorRole::kTemporary) return false;
    if (uses.writers.size() != 1 || uses.readers.size() != 1) return false;
    const Kernel* const writer = uses.writers[0];
    if (writer->kind != KernelKind::kMap || writer->outputs.size() != 1 || taken_.contains(writer)) return false;

    std::optional<Kernel> producer = over_rows(*writer, table_map.extents[2]);
    if (!producer || !std::ranges::all_of(producer->inputs, has_rows_to_gather)) return false;
    Kernel consumer = table_map;
    split_into_copies(consumer, producer->extents[0]);
    split_into_copies(*producer, consumer.extents[0]);
    if (!same_domain(*producer, consumer) || std::ranges::count(consumer.inputs, producer->outputs[0]) == 0)
      return false;

    Kernel fused = merge(std::array<const Kernel*, 2>{&*producer, &consumer});
    fused.outputs.erase(fused.outputs.begin());
    fused.results.erase(fused.results.begin());
    prune(fused);
    if (!within_limits(fused, limits_)) return false;

    table_map = std::move(fused);
    taken_.insert(writer);
    return true;
  }

  void replace(Kernel* kernel, Kernel by_rows) {
    *kernel = std::move(by_rows);
    taken_.insert(kernel);
  }

  Plan& plan_;
  const Limits& limits_;
  std::vector<Accesses> accesses_;
  /// The kernels that work on such a tensor already.
  std::unordered_set<const Kernel*> taken_;
};

}  // namespace

bool has_rows_to_gather(const View& view) {
  const bool is_scalar = std::ranges::count(view.strides, 0) == std::ssize(view.strides);
  return view.tensor != kPositions && !view.accumulate && (is_scalar || view.strides.back() == 1);
}

void compute_rows_on_demand(Plan& plan, const Limits& limits) {
  if (limits.computes_rows_on_demand || limits.min_on_demand_bytes > 0) OnDemandFinder(plan, limits).run();
}

}  // namespace lazuli
