// plugin.h's table of functions, over a Driver.
#include <exception>
#include <filesystem>
#include <string>

#include "lazuli/backends/gpu/codegen/plugin_enums.h"
#include "lazuli/backends/gpu/program.h"
#include "lazuli/backends/gpu/runtime/cache_folder.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

struct OpenDevice {
  std::unique_ptr<Driver> driver;
  std::filesystem::path cache_folder;
  SharedParts shared;
};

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

/// The kernels that have a skeleton. Lazuli decomposes the others for this back end.
constexpr uint64_t kGeneratedKernels = LZ_REQUIRED_KERNELS | LZ_BIT(LZ_ROW) | LZ_BIT(LZ_SPARSE_PRODUCT) |
                                       LZ_BIT(LZ_SPARSE_TRANSPOSED) | LZ_BIT(LZ_SAMPLED_PRODUCT);

bool has_type(const Traits& traits, DType dtype) { return dtype != DType::kF64 || !traits.f64_spellings.empty(); }

lz_device_info info_of(const Traits& traits) {
  uint64_t dtypes = 0;
  for (const DTypeTraits& row : kDTypes) {
    if (has_type(traits, row.dtype)) dtypes |= LZ_BIT(static_cast<int>(row.dtype));
  }

  // kernel_text.cc has a spelling for each, or it would not compile.
  uint64_t opcodes = 0;
  for (const OpcodeTraits& row : kOpcodes) opcodes |= LZ_BIT(static_cast<int>(row.opcode));

  return {.description = traits.description.c_str(),
          .dtypes = dtypes,
          .kernels = kGeneratedKernels | (traits.has_gemm ? LZ_BIT(LZ_MATMUL) : 0),
          .opcodes = opcodes,
          .layouts = LZ_BIT(LZ_CHECK_LIMIT) | LZ_BIT(LZ_NARROW_SOURCE) |
                     (traits.has_narrow_gemm ? LZ_BIT(LZ_F16_MATMUL) | LZ_BIT(LZ_BF16_MATMUL) : 0),
          .max_row_length = kMaxSerialTerms * traits.geometry.group_size};
}

lz_error on_count_devices(int32_t* count) {
  return reporting([&] {
    LZ_ASSIGN_OR_RETURN(*count, count_devices());
    return absl::OkStatus();
  });
}

lz_error on_open(const lz_options* options, lz_device_info* info, void** device) {
  return reporting([&] {
    LZ_ASSIGN_OR_RETURN(std::unique_ptr<Driver> driver, open_driver(*options));
    trim_cache(options->cache_folder);
    *info = info_of(driver->traits());
    *device = new OpenDevice{std::move(driver), options->cache_folder};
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
  on_device(device, [&](Driver& driver) {
    driver.release(memory);
    return absl::OkStatus();
  });
}

lz_error on_upload(void* device, lz_address to, const void* from, int64_t bytes) {
  return on_device(device, [&](Driver& driver) { return driver.upload(to, from, bytes); });
}

lz_error on_download(void* device, void* to, lz_address from, int64_t bytes) {
  return on_device(device, [&](Driver& driver) { return driver.download(to, from, bytes); });
}

lz_error on_compile(void* device, const lz_kernel* const* kernels, int64_t count, void** program) {
  OpenDevice& open = *static_cast<OpenDevice*>(device);
  return on_device(device, [&](Driver& driver) {
    LZ_ASSIGN_OR_RETURN(std::unique_ptr<Program> compiled,
                        Program::compile(driver, open.shared, std::span(kernels, count), open.cache_folder));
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
  return on_device(device, [&](Driver&) { return static_cast<Program*>(program)->launch(*launch); });
}

lz_error on_wait(void* device, void* program, lz_fault* fault) {
  return on_device(device, [&](Driver&) { return static_cast<Program*>(program)->wait(*fault); });
}

}  // namespace
}  // namespace lazuli::gpu

const lz_backend* lazuli_backend() {
  namespace gpu = lazuli::gpu;
  static const lz_backend table = {LZ_ABI,         LZ_REVISION,      gpu::backend_name(), gpu::on_count_devices,
                                   gpu::on_open,   gpu::on_close,    gpu::on_allocate,    gpu::on_release,
                                   gpu::on_upload, gpu::on_download, gpu::on_compile,     gpu::on_discard,
                                   gpu::on_launch, gpu::on_wait};
  return &table;
}
