// plugin.h's table of functions, over a Driver.
#include <absl/strings/numbers.h>

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <string>

#include "lazuli/backends/gpu/codegen/plugin_enums.h"
#include "lazuli/backends/gpu/library_trials.h"
#include "lazuli/backends/gpu/program.h"
#include "lazuli/backends/gpu/runtime/absent_driver.h"
#include "lazuli/backends/gpu/runtime/cache_folder.h"
#include "lazuli/backends/gpu/tasks.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

struct OpenDevice {
  /// A convolution uses each weight for every pixel, so a library gains with fewer.
  static constexpr int64_t kReuseOfFilters = 16;

  OpenDevice(std::unique_ptr<Driver> opened, const char* cache_folder, int64_t threshold)
      : driver(std::move(opened)),
        shared(*driver, cache_folder),
        blas_threshold(threshold),
        trials(*driver, shared, threshold / kReuseOfFilters) {}

  std::unique_ptr<Driver> driver;
  SharedParts shared;
  int64_t blas_threshold;
  LibraryTrials trials;
};

/// From this many weights on, a matmul is bound by arithmetic, and a pass for its epilogue costs little beside that.
constexpr int64_t kDefaultBlasThreshold = int64_t{1} << 20;
/// With TF32 the libraries have tensor cores, which are worth that pass much sooner.
constexpr int64_t kBlasThresholdWithTf32 = int64_t{1} << 14;
/// A smaller gradient stays in the cache, where storing it costs less than the pass that bounds it.
constexpr int64_t kMinOnDemandBytes = int64_t{32} << 20;

/// One group takes a whole row, so a few rows that are longer would leave the device idle.
constexpr int64_t kMaxRowLength = int64_t{1} << 16;

absl::StatusOr<int64_t> read_blas_threshold(bool uses_tf32) {
  const char* const text = std::getenv("LAZULI_BLAS_THRESHOLD");
  int64_t threshold = uses_tf32 ? kBlasThresholdWithTf32 : kDefaultBlasThreshold;
  if (text == nullptr || (absl::SimpleAtoi(text, &threshold) && threshold >= 0)) return threshold;
  return invalid("$LAZULI_BLAS_THRESHOLD is \"%s\", but has to be a number of weights", text);
}

/// Runs `work`, and turns its failure into plugin.h's kind of error. The only exceptions are failed allocations.
lz_error reporting(absl::FunctionRef<absl::Status()> work) noexcept {
  thread_local std::string message;
  try {
    const absl::Status status = work();
    if (status.ok()) return nullptr;
    message = std::string(status.message());
    return message.c_str();
  } catch (const std::exception&) {
    return "the host is out of memory";
  }
}

lz_error on_device(void* device, absl::FunctionRef<absl::Status(Driver&)> work) {
  Driver& driver = *static_cast<OpenDevice*>(device)->driver;
  driver.enter();
  const lz_error failure = reporting([&] { return work(driver); });
  driver.leave();
  return failure;
}

int32_t on_supports(void* device, const lz_kernel* kernel) {
  const OpenDevice& open = *static_cast<OpenDevice*>(device);
  if (has_epilogue(*kernel) && open.trials.is_candidate(*kernel)) return 0;
  return should_generate(*kernel, open.driver->traits(), open.blas_threshold) ? 1 : 0;
}

bool has_type(const Traits& traits, DType dtype) { return dtype != DType::kF64 || !traits.f64_spellings.empty(); }

lz_device_info info_of(const Traits& traits) {
  uint64_t dtypes = 0;
  for (const DTypeTraits& row : kDTypes) {
    if (has_type(traits, row.dtype)) dtypes |= LZ_BIT(static_cast<int>(row.dtype));
  }

  // text.cc has a spelling for each, or it would not compile.
  uint64_t opcodes = 0;
  for (const OpcodeTraits& row : kOpcodes) opcodes |= LZ_BIT(static_cast<int>(row.opcode));

  return {.description = traits.description.c_str(),
          .dtypes = dtypes,
          .kernels = LZ_BIT(LZ_KERNEL_COUNT) - 1,
          .opcodes = opcodes,
          .layouts = LZ_BIT(LZ_STRIDED_MATMUL) | LZ_BIT(LZ_CHECK_LIMIT) | LZ_BIT(LZ_CONVOLUTION_EPILOGUE) |
                     LZ_BIT(LZ_NARROW_SOURCE) |
                     (traits.has_narrow_gemm ? LZ_BIT(LZ_F16_MATMUL) | LZ_BIT(LZ_BF16_MATMUL) : 0),
          .max_row_length = kMaxRowLength,
          .supports = on_supports,
          .declines_matmuls = 1,
          .runs_waves = 1,
          .max_chain_bytes = kMaxChainBytes,
          .min_on_demand_bytes = kMinOnDemandBytes,
          .joins_commit = 1};
}

KnownScalars& scalars_of(void* device) { return static_cast<OpenDevice*>(device)->shared.scalars(); }

lz_error on_count_devices(int32_t* count) {
  return reporting([&] {
    LZ_ASSIGN_OR_RETURN(*count, count_devices());
    return absl::OkStatus();
  });
}

lz_error on_open(const lz_options* options, lz_device_info* info, void** device) {
  return reporting([&] {
    LZ_ASSIGN_OR_RETURN(const int64_t blas_threshold, read_blas_threshold(options->allow_tf32 != 0));
    LZ_ASSIGN_OR_RETURN(std::unique_ptr<Driver> driver, options->index == LZ_ABSENT_DEVICE
                                                            ? make_absent_driver(typical_traits(*options))
                                                            : open_driver(*options));
    trim_cache(options->cache_folder);
    *info = info_of(driver->traits());
    *device = new OpenDevice(std::move(driver), options->cache_folder, blas_threshold);
    return absl::OkStatus();
  });
}

void on_close(void* device) { delete static_cast<OpenDevice*>(device); }

lz_error on_allocate(void* device, int64_t bytes, void** memory) {
  return on_device(device, [&](Driver& driver) {
    LZ_ASSIGN_OR_RETURN(*memory, driver.allocate(bytes));
    return absl::OkStatus();
  });
}

void on_release(void* device, void* memory) {
  scalars_of(device).forget();
  on_device(device, [&](Driver& driver) {
    driver.release(memory);
    return absl::OkStatus();
  });
}

lz_error on_upload(void* device, lz_address to, const void* from, int64_t bytes) {
  scalars_of(device).forget();
  return on_device(device, [&](Driver& driver) { return driver.upload(to, from, bytes); });
}

lz_error on_download(void* device, void* to, lz_address from, int64_t bytes) {
  if (scalars_of(device).read(to, from, bytes)) return nullptr;
  return on_device(device, [&](Driver& driver) { return driver.download(to, from, bytes); });
}

lz_error on_compile(void* device, const lz_kernel* const* kernels, int64_t count, void** program) {
  OpenDevice& open = *static_cast<OpenDevice*>(device);
  return on_device(device, [&](Driver& driver) {
    const std::span list(kernels, count);
    LZ_ASSIGN_OR_RETURN(std::unique_ptr<Program> compiled,
                        Program::compile(driver, open.shared, list, open.trials.choose(list)));
    *program = compiled.release();
    return absl::OkStatus();
  });
}

void on_discard(void* device, void* program) {
  on_device(device, [&](Driver&) {
    delete static_cast<Program*>(program);
    return absl::OkStatus();
  });
}

lz_error on_launch(void* device, void* program, const lz_launch* launch) {
  scalars_of(device).forget();
  return on_device(device, [&](Driver&) { return static_cast<Program*>(program)->launch(*launch); });
}

lz_error on_wait(void* device, void* program, lz_fault* fault) {
  return on_device(device, [&](Driver&) { return static_cast<Program*>(program)->wait(*fault); });
}

lz_error on_wait_for_milestone(void* device, void* program, int32_t milestone) {
  return on_device(device, [&](Driver&) { return static_cast<Program*>(program)->wait_for_milestone(milestone); });
}

lz_error on_describe(void* /*device*/, void* program, int64_t batch, lz_description* description) {
  return reporting([&] {
    LZ_ASSIGN_OR_RETURN(*description, static_cast<Program*>(program)->describe(batch));
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace lazuli::gpu

const lz_backend* lazuli_backend() {
  namespace gpu = lazuli::gpu;
  static const lz_backend table = {LZ_ABI,         LZ_REVISION,      gpu::backend_name(), gpu::on_count_devices,
                                   gpu::on_open,   gpu::on_close,    gpu::on_allocate,    gpu::on_release,
                                   gpu::on_upload, gpu::on_download, gpu::on_compile,     gpu::on_discard,
                                   gpu::on_launch, gpu::on_wait,     gpu::on_describe,    gpu::on_wait_for_milestone};
  return &table;
}
