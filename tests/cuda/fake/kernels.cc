// Libraries and launches: CUDA source, compiled by the host's compiler and run one thread after another.
#include <absl/strings/str_format.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/tests/cuda/fake/block.h"
#include "lazuli/tests/cuda/fake/machine.h"

struct CUlib_st : lazuli::fake::Counted {  // NOLINT(readability-identifier-naming): the header's name.
  void* handle = nullptr;
};

namespace lazuli::fake {
namespace {

/// kPrelude has the same.
struct Entry {
  int parameters;
  void (*run)(const int64_t* arguments, unsigned block, unsigned thread, decltype(&barrier), decltype(&shuffle));
};

constexpr const char* kPrelude = R"(
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define MATH(name) static float name(float x) { return __builtin_##name##f(x); } \
                   static double name(double x) { return __builtin_##name(x); }
MATH(fabs) MATH(floor) MATH(rint) MATH(sqrt) MATH(exp) MATH(log) MATH(sin) MATH(cos) MATH(tanh) MATH(erf)
static float fmod(float a, float b) { return __builtin_fmodf(a, b); }
static double fmod(double a, double b) { return __builtin_fmod(a, b); }
static float pow(float a, float b) { return __builtin_powf(a, b); }
static double pow(double a, double b) { return __builtin_pow(a, b); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
static int __popc(unsigned bits) { int count = 0; for (; bits != 0; bits &= bits - 1) ++count; return count; }
static void atomicAdd(unsigned* target, unsigned value) { *target += value; }
static void atomicOr(unsigned* target, unsigned bits) { *target |= bits; }
template <class T> struct alignas(4 * sizeof(T)) Four { T x, y, z, w; };
using float4 = Four<float>;
using int4 = Four<int>;
using ushort4 = Four<unsigned short>;
using char4 = Four<signed char>;
using uchar4 = Four<unsigned char>;

using Barrier = void (*)();
using Shuffle = unsigned long (*)(unsigned long, unsigned);
static struct { unsigned x; } threadIdx, blockIdx;
static Barrier yield;
static Shuffle exchange;
static void __syncthreads() { const unsigned own = threadIdx.x; yield(); threadIdx.x = own; }
template <class T> static T __shfl_xor_sync(unsigned members, T value, int lane_mask) {
  if (members != 0xffffffffu) __builtin_trap();
  const unsigned own = threadIdx.x;
  union { T typed; unsigned long bits; } word = {value};
  word.bits = exchange(word.bits, lane_mask);
  threadIdx.x = own;
  return word.typed;
}

struct Entry { int parameters; void (*run)(const long*, unsigned, unsigned, Barrier, Shuffle); };
struct Call { template <class... P> Call(void (*kernel)(P...), P... values) { kernel(values...); } };
template <auto kernel, class... P> constexpr Entry entry_of(void (*)(P...)) {
  return {sizeof...(P), [](const long* next, unsigned block, unsigned thread, Barrier barrier, Shuffle shuffle) {
    blockIdx.x = block, threadIdx.x = thread, yield = barrier, exchange = shuffle;
    Call{kernel, __builtin_bit_cast(P, *next++)...};  // Braces go from left to right.
  }};
}
)";

void* compile_for_host(const std::string& source) {
  std::string text = kPrelude + source;
  for (int i = 0; source.find(absl::StrFormat(" kernel%d(", i)) != std::string::npos; ++i) {
    absl::StrAppendFormat(&text, "extern \"C\" const Entry kernel%d_entry = entry_of<kernel%d>(kernel%d);\n", i, i, i);
  }
  const auto file = std::filesystem::temp_directory_path() /
                    absl::StrFormat("lazuli-fake-%d-%d.so", getpid(), std::hash<std::string>()(text));
  // An access that is not aligned for its type traps, as it does on a card.
  const std::string command = absl::StrFormat(
      "'%s' -x c++ -std=c++20 -O1 -w -fno-builtin -ffp-contract=off -fno-strict-aliasing -fsanitize=alignment "
      "-fsanitize-undefined-trap-on-error -fPIC -shared -nostdlib -o '%s' -",
      LAZULI_COMPILER, file.string());
  FILE* const compiler = popen(command.c_str(), "w");
  require(compiler != nullptr && std::fputs(text.c_str(), compiler) >= 0 && pclose(compiler) == 0,
          "the host can compile a kernel");
  void* const handle = dlopen(file.c_str(), RTLD_NOW);
  std::filesystem::remove(file);
  return handle;
}

/// Machine code runs on its own generation of cards, from its own version on. PTX runs on every later card too.
bool suits_card(const char* image) {
  const int card = controls().architecture;
  int target = 0;
  controls().last_library_was_ptx = std::sscanf(image, kPtxHeader, &target) == 1;
  if (controls().last_library_was_ptx) return target <= card;
  return std::sscanf(image, kMachineCodeHeader, &target) == 1 && target <= card && target / 10 == card / 10;
}

}  // namespace

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  if (!suits_card(static_cast<const char*>(code))) return cudaErrorNoKernelImageForDevice;
  void* const handle = compile_for_host(static_cast<const char*>(code));
  if (handle == nullptr) return cudaErrorInvalidKernelImage;
  *library = new CUlib_st;
  (*library)->handle = handle;
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  dlclose(library->handle);
  delete library;
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  if (dlsym(library->handle, name) == nullptr) return cudaErrorSymbolNotFound;  // It was mangled.
  *kernel = static_cast<cudaKernel_t>(dlsym(library->handle, absl::StrFormat("%s_entry", name).c_str()));
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** pointers, size_t /*shared_bytes*/,
                             cudaStream_t stream) {
  if (grid.x < 1 || std::cmp_greater(grid.x, controls().max_grid) || block.x < 1 || block.x > 1024)
    return cudaErrorInvalidConfiguration;
  if (is_in_spoilt_capture(stream)) return cudaErrorStreamCaptureInvalidated;
  const Entry entry = *static_cast<const Entry*>(kernel);
  require(entry.parameters * sizeof(int64_t) <= 4096, "a kernel has at most 4 KiB of parameters");
  std::vector<int64_t> arguments(entry.parameters);
  for (size_t i = 0; i < arguments.size(); ++i) std::memcpy(&arguments[i], pointers[i], sizeof(int64_t));
  enqueue_kernel(stream, [=] {
    for (unsigned turn = 0; turn < grid.x; ++turn) {
      const unsigned index = controls().runs_last_block_first ? grid.x - 1 - turn : turn;
      run_block(block.x, [&](unsigned thread) { entry.run(arguments.data(), index, thread, barrier, shuffle); });
    }
  });
  return cudaSuccess;
}
}

}  // namespace lazuli::fake
