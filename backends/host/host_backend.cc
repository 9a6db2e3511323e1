#include "lazuli/backends/host/host_backend.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"

namespace lazuli {
namespace {

class HostQueue final : public Queue {
 public:
  absl::Status upload(Address to, std::span<const std::byte> from) override {
    std::ranges::copy(from, host_pointer(to));
    return absl::OkStatus();
  }

  absl::Status download(std::span<std::byte> to, Address from) override {
    std::copy_n(host_pointer(from), to.size(), to.begin());
    return absl::OkStatus();
  }

  absl::Status launch(Executable& executable, const Launch& launch) override {
    if (launch.commit && fault_) return absl::OkStatus();
    std::optional<Fault> found;
    LZ_RETURN_IF_ERROR(static_cast<HostExecutable&>(executable).run(launch, found));
    if (!fault_) fault_ = found;
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Fault>> wait() override { return std::exchange(fault_, std::nullopt); }

 private:
  std::optional<Fault> fault_;
};

}  // namespace

absl::StatusOr<void*> HostBackend::allocate(int64_t bytes) {
  LZ_ASSIGN_OR_RETURN(HostMemory memory, allocate_host_memory(bytes));
  return memory.release();
}

void HostBackend::release(void* memory) { FreeHostMemory()(memory); }

absl::StatusOr<std::unique_ptr<Queue>> HostBackend::make_queue() { return std::make_unique<HostQueue>(); }

}  // namespace lazuli
