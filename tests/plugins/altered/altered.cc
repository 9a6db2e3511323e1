// The example back end, with the fault or the peculiarity that $LAZULI_ALTERATION names.
#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "lazuli/device/plugin.h"

// What plug-ins of revision 1 were built with. Later fields go after these.
static_assert(LZ_ABI == 1 && LZ_WHERE == 32 && LZ_SAMPLED_PRODUCT == 10 && LZ_I32 == 1 && LZ_STRIDED_MATMUL == 0);
static_assert(sizeof(lz_instruction) == 32 && sizeof(lz_view) == 120 && sizeof(lz_address) == 16);
static_assert(offsetof(lz_gemm, c_leading) == 40 && offsetof(lz_kernel, gemm) == 192);
static_assert(offsetof(lz_launch, seconds) == 32 && offsetof(lz_fault, value) == 16);
static_assert(offsetof(lz_options, cache_folder) == 16 && offsetof(lz_device_info, max_row_length) == 48);
static_assert(offsetof(lz_backend, wait) == 96);

namespace {

const lz_backend* original = nullptr;

bool has(std::string_view alteration) {
  const char* const chosen = std::getenv("LAZULI_ALTERATION");
  return chosen != nullptr && chosen == alteration;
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
  return has("busy") ? "someone else has it" : failure;
}

/// Spoils the description that the example goes by, which is as good as spoiling its code.
void spoil(lz_kernel& kernel) {
  if (has("sums for maxima") && kernel.kind == LZ_REDUCE) kernel.combine = LZ_ADD;
  if (has("writes too far") && kernel.kind == LZ_MAP && kernel.rank == 1 && kernel.batched == 0) ++kernel.extents[0];
  if (has("stops short") && kernel.kind == LZ_GATHER) --kernel.extents[kernel.rank - 1];
  if (has("lax check") && kernel.kind == LZ_CHECK_INDICES) ++kernel.index_limit;
}

lz_error compile_altered(void* device, const lz_kernel* const* kernels, int64_t count, void** program) {
  for (int64_t i = 0; i < count; ++i) {
    if (has("cannot scatter") && kernels[i]->kind == LZ_SCATTER) return "scatter is not written yet";
    if (has("least") && kernels[i]->kind >= LZ_ROW) return "it was given a kernel that it did not declare";
    spoil(*const_cast<lz_kernel*>(kernels[i]));
  }
  return original->compile(device, kernels, count, program);
}

lz_error launch_altered(void* device, void* program, const lz_launch* launch) {
  return has("skips batch 0") && launch->batch == 0 ? nullptr : original->launch(device, program, launch);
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
  if (has("other ABI")) ++table.abi;
  if (has("later revision")) ++table.revision;
  if (has("incomplete")) table.wait = nullptr;
  return has("no table") ? nullptr : &table;
}
