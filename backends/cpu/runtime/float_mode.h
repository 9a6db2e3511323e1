#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lazuli::cpu {

/// While it lives, this thread rounds to nearest, traps nothing, and flushes denormals, which are many times slower on
/// most processors. The caller's mode comes back afterwards.
class KernelFloatMode {
 public:
  KernelFloatMode() : saved_(get()) { set(kKernelMode); }
  ~KernelFloatMode() { set(saved_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kKernelMode = 0x9FC0;  // MXCSR: flush to zero, all exceptions masked, denormals are zero.
  static uint64_t get() { return _mm_getcsr(); }
  static void set(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kKernelMode = uint64_t{1} << 24;  // FPCR: flush to zero.
  static uint64_t get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t kKernelMode = 0;
  static uint64_t get() { return 0; }
  static void set(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

}  // namespace lazuli::cpu
