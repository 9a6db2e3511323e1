// A layer over the machine's OpenCL driver, which takes the liberties that drivers of GPUs take and PoCL does not.
//
// The test program defines some of OpenCL's functions itself, so that the back end and CLBlast call these. A buffer
// gets its memory at its first use, and starts full of NaN. A kernel may allow smaller groups than the device. Markers
// have no times.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lazuli::strict_driver {

/// What a test can set, and what it can see.
struct Controls {
  size_t memory_limit = SIZE_MAX;
  /// For generated kernels. CLBlast's are tuned for each device.
  size_t kernel_group_limit = SIZE_MAX;
  /// If so, the back end gives the device groups of many threads, with barriers.
  bool passes_for_gpu = false;

  int64_t launches = 0;
  int64_t buffers_created = 0;
  /// Launches of CLBlast's kernel for large GEMMs.
  int64_t large_gemms = 0;
};

Controls& controls();

/// The bytes of the buffers that have been used and not released.
size_t allocated_bytes();

}  // namespace lazuli::strict_driver
