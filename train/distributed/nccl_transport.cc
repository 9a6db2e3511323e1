// lazuli-nccl.so: the transport for the memory of CUDA devices. MPI introduces the ranks to each other.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <thread>

#include "lazuli/backends/cuda/device_guard.h"
#include "lazuli/train/distributed/transport.h"

namespace lazuli {
namespace {

TransportFailure checked(const char* call, cudaError_t code) {
  return code == cudaSuccess ? "" : std::string(call) + " failed: " + cudaGetErrorString(code);
}

TransportFailure checked(const char* call, ncclResult_t code) {
  if (code == ncclSuccess) return {};
  return std::string(call) + " failed: " + ncclGetErrorString(code) + ". " + ncclGetLastError(nullptr);
}

/// The communicator is non-blocking, since a rank that is stuck inside a call of NCCL could not notice an alarm.
class Nccl final : public Transport {
 public:
  Nccl(HostTransport& host, int device) : host_(host), device_(device) {}
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;

  ~Nccl() override {
    const cuda::DeviceGuard guard(device_);
    // No work is pending unless it has failed, and ncclCommDestroy would then wait for it.
    if (all_ != nullptr) ncclCommAbort(all_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  /// A rank that fails before ncclCommInitRankConfig keeps the others out of it, and it alone says why.
  TransportFailure start() {
    const cuda::DeviceGuard guard(device_);
    const Ranks& ranks = host_.ranks();
    ncclUniqueId id = {};
    TransportFailure failure = checked("cudaStreamCreate", cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    if (ranks.rank == 0) failure += checked("ncclGetUniqueId", ncclGetUniqueId(&id));
    double failures = failure.empty() ? 0 : 1;
    failure += host_.sum(&failures, 1, /*is_f64=*/true);
    failure += host_.broadcast(&id, sizeof id, 0);
    if (failures > 0 || !failure.empty()) return failure;

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return finish("ncclCommInitRankConfig", ncclCommInitRankConfig(&all_, ranks.size, id, ranks.rank, &config));
  }

  TransportFailure sum(void* values, int count, bool is_f64) override {
    const cuda::DeviceGuard guard(device_);
    const ncclDataType_t type = is_f64 ? ncclDouble : ncclFloat;
    return finish("ncclAllReduce", ncclAllReduce(values, values, count, type, ncclSum, all_, stream_));
  }

 private:
  /// Waits until the call that returned `state` has taken effect or failed, or until another rank raises the alarm.
  /// It polls, because work that has met a fault of the network never ends.
  TransportFailure finish(const char* call, ncclResult_t state) {
    while (state == ncclSuccess || state == ncclInProgress) {
      if (const ncclResult_t asked = ncclCommGetAsyncError(all_, &state); asked != ncclSuccess) state = asked;
      if (state == ncclSuccess) {  // Before that, the work is not on the stream yet.
        const cudaError_t progress = cudaStreamQuery(stream_);
        if (progress != cudaErrorNotReady) return checked("cudaStreamQuery", progress);
      } else if (state != ncclInProgress) {
        break;
      }
      if (host_.has_alarm()) return {};
      std::this_thread::yield();  // NCCL has threads of its own.
    }
    return checked(call, state);
  }

  HostTransport& host_;
  int device_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t all_ = nullptr;
};

TransportFailure open_nccl(HostTransport& host, int device, std::unique_ptr<Transport>& opened) {
  auto transport = std::make_unique<Nccl>(host, device);
  TransportFailure failure = transport->start();
  opened = std::move(transport);
  return failure;
}

}  // namespace
}  // namespace lazuli

extern "C" [[gnu::visibility("default")]] const lazuli::OpenNccl lazuli_nccl_2 = lazuli::open_nccl;
