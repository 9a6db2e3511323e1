#include "lazuli/backends/plugin/plugin_backend.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "lazuli/backends/plugin/exported_plan.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli::plugin {
namespace {

/// What a back end of `revision` has declared. One that set all the bits of a set cannot have meant those that came
/// later.
lz_device_info as_of_revision(lz_device_info declared, int revision) {
  declared.kernels &= LZ_BIT(LZ_KERNEL_COUNT) - 1;  // The kinds beyond those are for back ends that are linked in.
  if (revision < 2) declared.dtypes &= LZ_BIT(LZ_F64) - 1;
  if (revision < 3) declared.layouts &= LZ_BIT(LZ_CHECK_LIMIT) - 1;
  if (revision < 4) {
    declared.kernels &= kBasicKernels;
    declared.layouts &= LZ_BIT(LZ_CONVOLUTION_EPILOGUE) - 1;
    declared.supports = nullptr;
  }
  if (revision < 5) {
    declared.dtypes &= LZ_BIT(LZ_I64) - 1;
    declared.opcodes &= LZ_BIT(LZ_REMAINDER) - 1;
    declared.layouts &= LZ_BIT(LZ_NARROW_SOURCE) - 1;
  }
  return declared;
}

Limits limits_of(const lz_device_info& declared, const std::string& device) {
  Limits limits = {declared.dtypes, declared.kernels, declared.opcodes, declared.layouts};
  if (declared.max_instructions > 0) limits.instructions = declared.max_instructions;
  if (declared.max_views > 0) limits.views = declared.max_views;
  if (declared.max_row_length > 0) limits.row_length = declared.max_row_length;
  limits.declines_matmuls = declared.declines_matmuls != 0;
  limits.runs_waves = declared.runs_waves != 0;
  limits.max_chain_bytes = declared.max_chain_bytes;
  limits.min_on_demand_bytes = declared.min_on_demand_bytes;
  limits.joins_commit = declared.joins_commit != 0;
  limits.device = device;
  return limits;
}

class PluginBackend final : public Backend {
 public:
  PluginBackend(const lz_backend& table, void* device, const std::string& name, const lz_device_info& declared)
      : table_(table),
        device_(device),
        info_{name, declared.description == nullptr ? "" : declared.description, limits_of(declared, name)} {
    info_.has_milestones = table.revision >= 6 && table.wait_for_milestone != nullptr;
    if (declared.supports == nullptr) return;
    info_.limits.supports = [this, supports = declared.supports](const Kernel& kernel) {
      ExportedKernel exported(kernel);
      const std::scoped_lock lock(mutex_);
      return supports(device_, exported.get()) != 0;
    };
  }
  ~PluginBackend() override { table_.close(device_); }

  /// Calls one of the table's functions on the device, one thread at a time.
  template <typename... Parameters, typename... Args>
  absl::Status call(lz_error (*lz_backend::*function)(void*, Parameters...), Args... args) {
    const std::scoped_lock lock(mutex_);
    const lz_error failure = (table_.*function)(device_, args...);
    if (failure == nullptr) return absl::OkStatus();
    const bool lacks_memory = absl::EndsWith(failure, "out of memory");
    return error(lacks_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal, "%s: %s",
                 info_.name, failure);
  }

  void call(void (*lz_backend::*function)(void*, void*), void* handle) {
    const std::scoped_lock lock(mutex_);
    (table_.*function)(device_, handle);
  }

  const BackendInfo& info() const override { return info_; }

  std::optional<Description> describe(void* program, int64_t batch) {
    if (!can_describe(table_)) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    lz_description found = {};
    if (table_.describe(device_, program, batch, &found) != nullptr) return std::nullopt;
    return Description{found.launches, found.bytes_moved, found.scratch_bytes,
                       found.source == nullptr ? "" : found.source};
  }

  absl::StatusOr<void*> allocate(int64_t bytes) override {
    void* memory = nullptr;
    const absl::Status status = call(&lz_backend::allocate, std::max<int64_t>(bytes, 4), &memory);
    if (status.ok()) return memory;
    return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory on %s",
                 bytes_text(static_cast<double>(bytes)), status.message());
  }

  void release(void* memory) override { call(&lz_backend::release, memory); }
  absl::StatusOr<std::unique_ptr<Queue>> make_queue() override;
  absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) override;

 private:
  const lz_backend& table_;
  void* device_;
  BackendInfo info_;
  std::mutex mutex_;
};

struct PluginExecutable final : Executable {
  PluginExecutable(PluginBackend& owner, const Plan& plan)
      : backend(owner), exported(plan), checks(std::ssize(plan.checks)) {}
  ~PluginExecutable() override {
    if (is_compiled) backend.call(&lz_backend::discard, program);
  }

  std::optional<Description> describe(int64_t batch) const override { return backend.describe(program, batch); }
  BackendMemory memory(int64_t batch) const override {
    return {.scratch = describe(batch).value_or(Description()).scratch_bytes};
  }

  PluginBackend& backend;
  ExportedPlan exported;
  int64_t checks;
  void* program = nullptr;
  bool is_compiled = false;
};

/// A plug-in's device does all its work in the order of the calls, so its queues are all the same one.
class PluginQueue final : public Queue {
 public:
  explicit PluginQueue(PluginBackend& backend) : backend_(backend) {}

  absl::Status upload(Address to, std::span<const std::byte> from) override {
    return from.empty() ? absl::OkStatus() : backend_.call(&lz_backend::upload, to, from.data(), std::ssize(from));
  }

  absl::Status download(std::span<std::byte> to, Address from) override {
    return to.empty() ? absl::OkStatus() : backend_.call(&lz_backend::download, to.data(), from, std::ssize(to));
  }

  absl::Status launch(Executable& executable, const Launch& launch) override {
    pending_ = &static_cast<PluginExecutable&>(executable);
    const int32_t commit = launch.also_commits ? LZ_COMPUTE_AND_COMMIT : (launch.commit ? 1 : 0);
    const lz_launch exported = {launch.batch, std::ssize(launch.tensors), launch.tensors.data(), commit,
                                launch.seconds.empty() ? nullptr : launch.seconds.data()};
    return backend_.call(&lz_backend::launch, pending_->program, &exported);
  }

  absl::StatusOr<std::optional<Fault>> wait() override {
    const PluginExecutable* const pending = std::exchange(pending_, nullptr);
    if (pending == nullptr) return std::nullopt;

    lz_fault fault = {};
    LZ_RETURN_IF_ERROR(backend_.call(&lz_backend::wait, pending->program, &fault));
    if (fault.raised == 0) return std::nullopt;
    if (fault.check >= 0 && fault.check < pending->checks) return Fault{fault.check, fault.row, fault.value};
    return error(absl::StatusCode::kInternal, "%s: a fault names check %d, which the program does not have",
                 backend_.info().name, fault.check);
  }

  absl::Status wait_for_milestone(int milestone) override {
    if (pending_ == nullptr || !backend_.info().has_milestones) return absl::OkStatus();
    return backend_.call(&lz_backend::wait_for_milestone, pending_->program, milestone);
  }

 private:
  PluginBackend& backend_;
  /// What has been launched since the last wait.
  PluginExecutable* pending_ = nullptr;
};

absl::StatusOr<std::unique_ptr<Queue>> PluginBackend::make_queue() { return std::make_unique<PluginQueue>(*this); }

absl::StatusOr<std::unique_ptr<Executable>> PluginBackend::compile(const Plan& plan) {
  auto executable = std::make_unique<PluginExecutable>(*this, plan);
  const std::vector<const lz_kernel*>& kernels = executable->exported.kernels();
  LZ_RETURN_IF_ERROR(call(&lz_backend::compile, kernels.data(), std::ssize(kernels), &executable->program));
  executable->is_compiled = true;
  return executable;
}

}  // namespace

bool can_describe(const lz_backend& table) { return table.revision >= 6 && table.describe != nullptr; }

absl::StatusOr<int> count_devices(const lz_backend& table) {
  int32_t count = 0;
  if (const lz_error failure = table.count_devices(&count)) return absl::UnavailableError(failure);
  if (count < 1) return absl::UnavailableError("it has no devices");
  return count;
}

absl::StatusOr<std::shared_ptr<Backend>> open_backend(const lz_backend& table, const lz_options& options) {
  lz_device_info declared = {};
  void* device = nullptr;
  if (const lz_error failure = table.open(&options, &declared, &device)) return absl::UnavailableError(failure);
  const std::string name =
      options.index == LZ_ABSENT_DEVICE ? table.name : formatted("%s:%d", table.name, options.index);
  return std::make_shared<PluginBackend>(table, device, name, as_of_revision(declared, table.revision));
}

}  // namespace lazuli::plugin
