#pragma once

#include <memory>

#include "lazuli/device/runtime/backend.h"

namespace lazuli::reference {

/// The back end that the others are tested against, and the one to read first. It visits one element at a time, sums in
/// double, and shares no arithmetic with them.
std::shared_ptr<Backend> open_backend();

}  // namespace lazuli::reference
