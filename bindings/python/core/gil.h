// Letting go of the GIL. Once Python is exiting, it ends any daemon thread that asks for the GIL by unwinding its
// stack, which would abort the process in a destructor. Such a thread sleeps here instead, until the process has ended.
#pragma once

#include <absl/cleanup/cleanup.h>
#include <absl/functional/function_ref.h>

#include <exception>
#include <mutex>

namespace lazuli::python {

void release_gil();
void retake_gil() noexcept;

/// `work` must not touch Python's objects, other than through with_gil.
auto without_gil(const auto& work) {
  release_gil();
  const absl::Cleanup retake = [] { retake_gil(); };
  return work();
}

/// For a callback within without_gil, on the same thread. It returns what `python` has thrown, if anything.
std::exception_ptr with_gil(absl::FunctionRef<void()> python);

/// Waits for the mutex without the GIL, which its holder may need in order to finish.
std::unique_lock<std::recursive_mutex> take_turn(std::recursive_mutex& mutex);

}  // namespace lazuli::python
