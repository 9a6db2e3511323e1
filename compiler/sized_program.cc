#include "lazuli/compiler/sized_program.h"

namespace lazuli {
namespace {

constexpr double kCacheBytes = 48e6;
/// However large they are, this many stay.
constexpr size_t kMinCachedPrograms = 16;

/// An estimate, from measuring the heap.
int64_t bytes_held_by(const SizedProgram& program) {
  constexpr int64_t kBytesOfRunner = 4096;
  constexpr int64_t kBytesOfStep = 1200;
  constexpr int64_t kBytesOfKernel = 4500;
  int64_t bytes = kBytesOfRunner + kBytesOfStep * std::ssize(program.runner->operations().steps);
  for (const Phase& phase : program.runner->plan().phases) bytes += kBytesOfKernel * std::ssize(phase.kernels);
  return bytes;
}

}  // namespace

SizedProgram* SizedProgramCache::find(std::span<const int64_t> sizes) {
  const auto found = by_sizes_.find(sizes);
  if (found == by_sizes_.end()) return nullptr;
  programs_.splice(programs_.begin(), programs_, found->second);
  return &programs_.front();
}

SizedProgram& SizedProgramCache::add(SizedProgram program) {
  bytes_ += bytes_held_by(program);
  programs_.push_front(std::move(program));
  by_sizes_.emplace(programs_.front().sizes, programs_.begin());

  while (static_cast<double>(bytes_) > share_ * kCacheBytes && programs_.size() > kMinCachedPrograms) {
    bytes_ -= bytes_held_by(programs_.back());
    by_sizes_.erase(programs_.back().sizes);
    programs_.pop_back();
  }
  return programs_.front();
}

}  // namespace lazuli
