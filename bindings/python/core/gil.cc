#include "lazuli/bindings/python/core/gil.h"

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace lazuli::python {
namespace {

thread_local PyThreadState* released_state = nullptr;

[[noreturn]] void sleep_for_ever() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace

void release_gil() { released_state = PyEval_SaveThread(); }

void retake_gil() noexcept {
  try {
    PyEval_RestoreThread(released_state);
  } catch (...) {
    sleep_for_ever();
  }
}

std::exception_ptr with_gil(absl::FunctionRef<void()> python) {
  retake_gil();
  std::exception_ptr raised;
  try {
    python();
  } catch (const abi::__forced_unwind&) {
    sleep_for_ever();
  } catch (...) {
    raised = std::current_exception();
  }
  release_gil();
  return raised;
}

std::unique_lock<std::recursive_mutex> take_turn(std::recursive_mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock.owns_lock()) without_gil([&] { lock.lock(); });
  return lock;
}

}  // namespace lazuli::python
