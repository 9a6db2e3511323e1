// The example back end, with the fault or the peculiarity that $LAZULI_ALTERATION names.
#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/device/plugin.h"
#include "whole_kernels.h"

// What plug-ins of revision 1 were built with. Later fields go after these.
static_assert(LZ_ABI == 1 && LZ_WHERE == 32 && LZ_SAMPLED_PRODUCT == 10 && LZ_I32 == 1 && LZ_STRIDED_MATMUL == 0);
static_assert(sizeof(lz_instruction) == 32 && sizeof(lz_view) == 120 && sizeof(lz_address) == 16);
static_assert(offsetof(lz_gemm, c_leading) == 40 && offsetof(lz_kernel, gemm) == 192);
static_assert(offsetof(lz_launch, seconds) == 32 && offsetof(lz_fault, value) == 16);
static_assert(offsetof(lz_options, cache_folder) == 16 && offsetof(lz_device_info, max_row_length) == 48);
static_assert(offsetof(lz_backend, wait) == 96);
// What revision 4 added.
static_assert(LZ_CONVOLUTION == 11 && LZ_ATTENTION_BACKWARD == 15 && LZ_CONVOLUTION_EPILOGUE == 2);
static_assert(offsetof(lz_kernel, attention) == 208 && offsetof(lz_device_info, supports) == 56);
static_assert(sizeof(lz_spatial_axis) == 48 && offsetof(lz_convolution, axes) == 32 &&
              offsetof(lz_attention, scale) == 8);

namespace {

const lz_backend* original = nullptr;

bool has(std::string_view alteration) {
  const char* const chosen = std::getenv("LAZULI_ALTERATION");
  return chosen != nullptr && chosen == alteration;
}

/// The revision that the alteration "revision N" claims, and otherwise the header's.
int32_t claimed_revision() {
  if (has("revision 1")) return 1;
  if (has("revision 2")) return 2;
  return has("revision 3") ? 3 : LZ_REVISION;
}

bool runs_whole_kernels() { return has("whole") || has("whole, but wrong") || has("one spatial axis"); }

int32_t supports_altered(void* /*device*/, const lz_kernel* kernel) {
  if (claimed_revision() < 4) std::abort();
  return has("one spatial axis") && kernel->convolution != nullptr && kernel->convolution->spatial_rank == 1;
}

lz_error open_altered(const lz_options* options, lz_device_info* info, void** device) {
  const lz_error failure = original->open(options, info, device);
  if (has("no tanh")) info->opcodes &= ~LZ_BIT(LZ_TANH);
  if (has("no integers")) info->dtypes = LZ_BIT(LZ_F32);
  if (has("no gather")) info->kernels &= ~LZ_BIT(LZ_GATHER);
  if (has("least")) {
    info->kernels = LZ_REQUIRED_KERNELS;
    info->max_instructions = 4;
    info->max_views = 3;
  }

  // An old back end may have set every bit, although it knows nothing of the later kernels.
  const bool declines_some = has("declines") || has("one spatial axis") || claimed_revision() < 4;
  if (runs_whole_kernels() || declines_some) info->kernels |= ~(LZ_BIT(LZ_CONVOLUTION) - 1);
  if (claimed_revision() < 3) info->layouts |= ~(LZ_BIT(LZ_CHECK_LIMIT) - 1);
  if (claimed_revision() < 2) info->dtypes |= ~(LZ_BIT(LZ_F64) - 1);
  if (declines_some) info->supports = supports_altered;
  return has("busy") ? "someone else has it" : failure;
}

/// Spoils the description that the example goes by, which is as good as spoiling its code.
void spoil(lz_kernel& kernel) {
  if (has("sums for maxima") && kernel.kind == LZ_REDUCE) kernel.combine = LZ_ADD;
  if (has("writes too far") && kernel.kind == LZ_MAP && kernel.rank == 1 && kernel.batched == 0) ++kernel.extents[0];
  if (has("stops short") && kernel.kind == LZ_GATHER) --kernel.extents[kernel.rank - 1];
  if (has("lax check") && kernel.kind == LZ_CHECK_INDICES) ++kernel.index_limit;
  if (has("whole, but wrong") && kernel.convolution != nullptr)
    --const_cast<lz_convolution*>(kernel.convolution)->axes[0].input_size;
  if (has("whole, but wrong") && kernel.attention != nullptr) const_cast<lz_attention*>(kernel.attention)->causal = 0;
}

lz_error compile_altered(void* device, const lz_kernel* const* kernels, int64_t count, void** program) {
  for (int64_t i = 0; i < count; ++i) {
    if (has("cannot scatter") && kernels[i]->kind == LZ_SCATTER) return "scatter is not written yet";
    if (has("least") && kernels[i]->kind >= LZ_ROW) return "it was given a kernel that it did not declare";
    if (kernels[i]->kind >= LZ_CONVOLUTION) return "it was given a convolution or attention kernel";
    spoil(*const_cast<lz_kernel*>(kernels[i]));
  }
  return original->compile(device, kernels, count, program);
}

lz_error launch_altered(void* device, void* program, const lz_launch* launch) {
  return has("skips batch 0") && launch->batch == 0 ? nullptr : original->launch(device, program, launch);
}

// ---- With convolution and attention kernels ----

/// Each of the other kernels is a program of the example's own.
struct WholeProgram {
  std::vector<std::pair<const lz_kernel*, void*>> kernels;
  lz_fault fault = {};
};

lz_error compile_whole(void* device, const lz_kernel* const* kernels, int64_t count, void** program) {
  auto whole = std::make_unique<WholeProgram>();
  for (int64_t i = 0; i < count; ++i) {
    const bool is_whole = kernels[i]->kind >= LZ_CONVOLUTION;
    if (is_whole && has("one spatial axis") && supports_altered(device, kernels[i]) == 0) return "it declined a kernel";
    spoil(*const_cast<lz_kernel*>(kernels[i]));

    void* part = nullptr;
    if (const lz_error failure = is_whole ? nullptr : original->compile(device, kernels + i, 1, &part)) return failure;
    whole->kernels.emplace_back(kernels[i], part);
  }
  *program = whole.release();
  return nullptr;
}

void discard_whole(void* device, void* program) {
  const std::unique_ptr<WholeProgram> whole(static_cast<WholeProgram*>(program));
  for (const auto& [kernel, part] : whole->kernels) original->discard(device, part);
}

lz_error launch_whole(void* device, void* program, const lz_launch* launch) {
  WholeProgram& whole = *static_cast<WholeProgram*>(program);
  if (launch->commit != 0 && whole.fault.raised != 0) return nullptr;

  for (const auto& [kernel, part] : whole.kernels) {
    if (kernel->commits != launch->commit) continue;
    if (kernel->convolution != nullptr) run_convolution(*kernel, *launch);
    if (kernel->attention != nullptr) run_attention(*kernel, *launch);
    if (part == nullptr) continue;

    lz_fault fault = {};
    if (const lz_error failure = original->launch(device, part, launch)) return failure;
    original->wait(device, part, &fault);
    if (fault.raised != 0 && (whole.fault.raised == 0 || fault.check < whole.fault.check)) whole.fault = fault;
  }
  return nullptr;
}

lz_error wait_whole(void* /*device*/, void* program, lz_fault* fault) {
  *fault = std::exchange(static_cast<WholeProgram*>(program)->fault, {});
  return nullptr;
}

}  // namespace

const lz_backend* lazuli_backend() {
  original =
      reinterpret_cast<decltype(&lazuli_backend)>(dlsym(dlopen(LAZULI_EXAMPLE_PLUGIN, RTLD_NOW), "lazuli_backend"))();
  static lz_backend table = *original;
  table.name = has("bad name") ? "My GPU" : has("taken name") ? "cuda" : "altered";
  table.open = open_altered;
  table.compile = compile_altered;
  table.launch = launch_altered;
  if (runs_whole_kernels()) {
    table.compile = compile_whole;
    table.discard = discard_whole;
    table.launch = launch_whole;
    table.wait = wait_whole;
  }
  table.revision = claimed_revision();
  if (has("other ABI")) ++table.abi;
  if (has("later revision")) ++table.revision;
  if (has("incomplete")) table.wait = nullptr;
  return has("no table") ? nullptr : &table;
}
