#pragma once

#include <memory>
#include <type_traits>

namespace lazuli::gpu {

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};

/// The owner of a handle from a C interface.
template <typename Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

}  // namespace lazuli::gpu
