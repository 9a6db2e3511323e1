// All that differs between one GPU platform and another. A platform's module is backends/gpu and one Driver.
//
// A "group" is what CUDA calls a thread block and OpenCL a work-group. A "compute unit" is CUDA's multiprocessor.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lazuli/device/plugin.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli::gpu {

/// The sizes of a device that the generated kernels are fitted to.
struct Geometry {
  /// The threads of every group: a power of two, at most kMaxGroupSize.
  int64_t group_size = 0;
  /// The most groups in one launch.
  int64_t max_groups = 0;
  int64_t compute_units = 0;
  /// Of one function.
  int64_t max_parameters = 0;

  /// As many groups as keep the whole device busy.
  int64_t busy_groups() const { return 8 * compute_units; }
};

inline constexpr int64_t kMaxGroupSize = 256;

struct Traits {
  /// For people.
  std::string description;
  /// Everything but the source that a compiled library depends on.
  std::string identity;
  /// The language's tables of spellings; see source.h. The second is empty if the device has no doubles.
  std::string spellings;
  std::string f64_spellings;
  Geometry geometry;
  bool has_gemm = false;
  /// Whether a GEMM may have factors of f16 or bf16.
  bool has_narrow_gemm = false;
};

/// A stack of matrices, each row-major or, if `transposed`, column-major.
struct Matrices {
  lz_address start;
  bool transposed = false;
  /// In elements: the leading dimension, as in BLAS, and the distance from one matrix to the next.
  int64_t leading = 0;
  int64_t stride = 0;
};

/// A strided batched GEMM: c[m, n] = a[m, k] · b[k, n], for each of `stack` matrices. No size is 0.
struct Gemm {
  int64_t stack = 0, m = 0, n = 0, k = 0;
  Matrices a, b, c;
  bool accumulate = false;
  /// Of a and b. The sums and c are of its wide type.
  DType dtype = DType::kF32;
};

/// One of the three kernels of lz_convolution, in f32, with two spatial axes, one group and at least one image. The
/// tensors are dense. x and y are [images, rows, columns, channels], and w is [output channels, rows, columns, input
/// channels].
struct Convolution {
  int32_t kind = LZ_CONVOLUTION;
  lz_convolution geometry = {};
  int64_t images = 0;
  lz_address x = {}, w = {}, y = {};
  bool accumulate = false;
};

/// Every parameter of a generated kernel has eight bytes.
union Argument {
  int64_t number;
  void* memory;
};
static_assert(sizeof(void*) == sizeof(int64_t));

/// Compiled kernels. No work of theirs is pending when it is destroyed.
class Library {
 public:
  virtual ~Library() = default;

  /// For Driver::load.
  virtual absl::StatusOr<std::string> binary() const = 0;
  /// For Driver::launch, as long as the library lasts.
  virtual absl::StatusOr<void*> kernel(const std::string& name) = 0;
  /// The most threads that a group of one of those kernels can have. A kernel that needs many registers may allow fewer
  /// than the device does.
  virtual absl::StatusOr<int64_t> max_group_size(void* kernel) const = 0;
};

/// Launches that have been recorded, so that they can be repeated with one call, as a CUDA graph can.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual absl::Status replay() = 0;
};

/// One device, which does its work in order. A call that has the name of one in plugin.h has the same contract.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Traits& traits() const = 0;
  /// Each sequence of other calls comes between these two, on the same thread.
  virtual void enter() {}
  virtual void leave() {}

  /// The memory is really there when this succeeds, so no later call fails for the lack of it.
  virtual absl::StatusOr<void*> allocate(int64_t bytes) = 0;
  virtual void release(void* memory) = 0;
  virtual absl::Status upload(lz_address to, const void* from, int64_t bytes) = 0;
  virtual absl::Status download(void* to, lz_address from, int64_t bytes) = 0;

  virtual absl::StatusOr<std::unique_ptr<Library>> build(const std::string& source) = 0;
  virtual absl::StatusOr<std::unique_ptr<Library>> load(const std::string& binary) = 0;

  virtual absl::Status launch(void* kernel, int64_t groups, int64_t group_size, std::span<Argument> arguments) = 0;
  virtual absl::Status clear(lz_address start, int64_t bytes) = 0;
  /// It may add up all of k one term at a time, so blas_matmul.h keeps k short.
  virtual absl::Status gemm(const Gemm& gemm) = 0;
  virtual absl::Status finish() = 0;

  /// Notes the end of the work so far, which is not being recorded. The second call waits for the latest such mark.
  virtual absl::Status mark(int /*milestone*/) { return absl::OkStatus(); }
  virtual absl::Status wait_for_mark(int /*milestone*/) { return finish(); }

  /// Whether a library of convolutions is installed. The first call may load it.
  virtual bool has_convolution_library() { return false; }
  /// Has that library get ready for a convolution, whose addresses do not matter. It fails if the library declines.
  virtual absl::Status prepare_convolution(const Convolution& /*convolution*/) {
    return absl::UnimplementedError("there is no library");
  }
  /// For one that has been prepared.
  virtual absl::Status convolve(const Convolution& /*convolution*/) {
    return absl::UnimplementedError("there is no library");
  }

  /// Calls `enqueue` with each index of `seconds`, finishes the work, and stores its time on the device's clock.
  virtual absl::Status time(absl::FunctionRef<absl::Status(size_t)> enqueue, std::span<double> seconds) = 0;
  /// Records the launches, clears and GEMMs that `enqueue` asks for, without running them. It returns null on a
  /// platform that cannot record. An error leaves the device as it was.
  virtual absl::StatusOr<std::unique_ptr<Recording>> record(absl::FunctionRef<absl::Status()> /*enqueue*/) {
    return nullptr;
  }
};

// Each platform defines these.
const char* backend_name();
absl::StatusOr<int> count_devices();
/// For LZ_ABSENT_DEVICE.
Traits typical_traits(const lz_options& options);
absl::StatusOr<std::unique_ptr<Driver>> open_driver(const lz_options& options);

}  // namespace lazuli::gpu
