// lazuli-nccl.so: the transport for the memory of CUDA devices. MPI introduces the ranks to each other.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include "lazuli/device/transport.h"

namespace lazuli {
namespace {

TransportFailure checked(const char* call, cudaError_t code) {
  return code == cudaSuccess ? "" : std::string(call) + " failed: " + cudaGetErrorString(code);
}

TransportFailure checked(const char* call, ncclResult_t code) {
  if (code == ncclSuccess) return {};
  return std::string(call) + " failed: " + ncclGetErrorString(code) + ". " + ncclGetLastError(nullptr);
}

/// The current device belongs to the calling thread, which gets its own back.
class OnDevice {
 public:
  explicit OnDevice(int device) : callers_(device) {
    cudaGetDevice(&callers_);
    cudaSetDevice(device);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { cudaSetDevice(callers_); }

 private:
  int callers_;
};

class Nccl final : public Transport {
 public:
  explicit Nccl(int device) : device_(device) {}
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;

  ~Nccl() override {
    const OnDevice current(device_);
    // No work is pending unless it has failed, and ncclCommDestroy could wait for a rank that is gone.
    if (all_ != nullptr) ncclCommAbort(all_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  /// A rank that fails before ncclCommInitRank keeps the others out of it, and it alone says why.
  TransportFailure start(HostTransport& host) {
    const OnDevice current(device_);
    const Ranks& ranks = host.ranks();
    ncclUniqueId id = {};
    TransportFailure failure = checked("cudaStreamCreate", cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    if (ranks.rank == 0) failure += checked("ncclGetUniqueId", ncclGetUniqueId(&id));
    double failures = failure.empty() ? 0 : 1;
    failure += host.sum(&failures, 1, /*is_f64=*/true);
    failure += host.broadcast(&id, sizeof id, 0);
    if (failures > 0 || !failure.empty()) return failure;
    return checked("ncclCommInitRank", ncclCommInitRank(&all_, ranks.size, id, ranks.rank));
  }

  TransportFailure sum(void* values, int count, bool is_f64) override {
    const OnDevice current(device_);
    ncclResult_t result = ncclAllReduce(values, values, count, is_f64 ? ncclDouble : ncclFloat, ncclSum, all_, stream_);
    // Waiting on the stream would never end after a fault of the network.
    while (result == ncclSuccess) {
      if (const cudaError_t state = cudaStreamQuery(stream_); state != cudaErrorNotReady)
        return checked("cudaStreamQuery", state);
      if (const ncclResult_t asked = ncclCommGetAsyncError(all_, &result); asked != ncclSuccess) result = asked;
    }
    return checked("ncclAllReduce", result);
  }

 private:
  int device_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t all_ = nullptr;
};

TransportFailure open_nccl(HostTransport& host, int device, std::unique_ptr<Transport>& opened) {
  auto transport = std::make_unique<Nccl>(device);
  TransportFailure failure = transport->start(host);
  opened = std::move(transport);
  return failure;
}

}  // namespace
}  // namespace lazuli

extern "C" [[gnu::visibility("default")]] const lazuli::OpenNccl lazuli_nccl_1 = lazuli::open_nccl;
