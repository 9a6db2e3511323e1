#include "lazuli/device/runtime/device.h"

#include "lazuli/base/status.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli {

const std::string& Device::name() const { return backend_->info().name; }
const std::string& Device::description() const { return backend_->info().description; }

absl::StatusOr<std::shared_ptr<void>> allocate_shared(const std::shared_ptr<Backend>& backend, int64_t bytes) {
  LZ_ASSIGN_OR_RETURN(void* const memory, backend->allocate(bytes));
  return std::shared_ptr<void>(memory, [backend](void* unused) { backend->release(unused); });
}

}  // namespace lazuli
