// A fake for NCCL between two ranks, on the one for the CUDA runtime. MPI carries its messages.
//
// It keeps to NCCL's manual where that is inconvenient. A call returns before it has put its work on the stream. Work
// never ends if the other rank does not take part, and that rank's failure is not reported here. ncclCommAbort returns
// only when both ranks have called it.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

namespace lazuli::fake {
namespace {

/// What the real one would spend waiting for ever.
constexpr std::chrono::seconds kPatience{30};
constexpr int kValuesTag = 1;
constexpr int kFarewellTag = 2;

/// Messages to and from the other rank.
class Link {
 public:
  Link(int peer, MPI_Comm both) : peer_(peer), both_(both) {}

  bool is_closed() const { return both_ == MPI_COMM_NULL; }

  void send(int tag, const void* start, size_t bytes) {
    const auto* const first = static_cast<const std::byte*>(start);
    Sent& sent = sent_.emplace_back(Sent{{first, first + bytes}});
    MPI_Isend(sent.bytes.data(), static_cast<int>(bytes), MPI_BYTE, peer_, tag, both_, &sent.request);
    waiting_since_ = std::chrono::steady_clock::now();
  }

  /// Whether a message has come. If none has for long after the last one sent, the test ends with `rule`.
  bool has_message(int tag, const char* rule) const {
    int has_come = 0;
    MPI_Iprobe(peer_, tag, both_, &has_come, MPI_STATUS_IGNORE);
    require(has_come != 0 || std::chrono::steady_clock::now() - waiting_since_ < kPatience, rule);
    return has_come != 0;
  }

  /// The next message, and its tag.
  std::pair<int, std::vector<std::byte>> receive() {
    MPI_Status status;
    MPI_Probe(peer_, MPI_ANY_TAG, both_, &status);
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    std::vector<std::byte> bytes(size);
    MPI_Recv(bytes.data(), size, MPI_BYTE, peer_, status.MPI_TAG, both_, MPI_STATUS_IGNORE);
    return {status.MPI_TAG, std::move(bytes)};
  }

  void close() {
    send(kFarewellTag, nullptr, 0);
    while (!has_message(kFarewellTag, "all ranks call ncclCommAbort together")) continue;
    while (receive().first != kFarewellTag) continue;
    for (Sent& sent : sent_) MPI_Wait(&sent.request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&both_);
  }

 private:
  struct Sent {
    std::vector<std::byte> bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int peer_;
  MPI_Comm both_;
  std::list<Sent> sent_;
  std::chrono::steady_clock::time_point waiting_since_;
};

constexpr const char* kWaitingRule = "no rank goes on waiting for one that has failed";

bool strikes(NcclFault fault) {
  return controls().nccl_fault == fault && std::exchange(controls().nccl_fault, NcclFault::kNone) == fault;
}

template <typename T>
void add_to(void* values, const std::vector<std::byte>& theirs) {
  for (size_t i = 0; i < theirs.size() / sizeof(T); ++i) {
    static_cast<T*>(values)[i] += reinterpret_cast<const T*>(theirs.data())[i];
  }
}

/// The second half of a sum, as work that stays on the stream until the other rank's values have come.
void add_when_received(const std::shared_ptr<Link>& link, void* values, bool is_f64, cudaStream_t stream) {
  enqueue(stream, [=] {
    if (link->is_closed()) return;
    if (!link->has_message(kValuesTag, kWaitingRule)) return add_when_received(link, values, is_f64, stream);
    const std::vector<std::byte> theirs = link->receive().second;
    is_f64 ? add_to<double>(values, theirs) : add_to<float>(values, theirs);
  });
}

}  // namespace
}  // namespace lazuli::fake

// NOLINTNEXTLINE(readability-identifier-naming): NCCL's header names it.
struct ncclComm : lazuli::fake::Counted {
  int device = lazuli::fake::current_device();
  std::shared_ptr<lazuli::fake::Link> link;
  ncclResult_t state = ncclInProgress;
  /// Advances the call that is in progress, and returns the new state.
  std::function<ncclResult_t()> advance;
};

namespace lazuli::fake {

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::ranges::fill(id->internal, 'x');
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  require(std::ranges::count(id.internal, 'x') == NCCL_UNIQUE_ID_BYTES, "every rank has the id");
  require(size == 2, "each rank has a device of its own");
  require(config->blocking == 0, "a communicator that may be aborted is non-blocking");
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &both);
  ncclComm* const all = *made = new ncclComm;
  all->link = std::make_shared<Link>(1 - rank, both);
  if (strikes(NcclFault::kInitialization)) {
    all->advance = [] { return ncclSystemError; };
    return ncclInProgress;
  }
  all->link->send(kValuesTag, &all->device, sizeof all->device);
  all->advance = [all] {
    if (!all->link->has_message(kValuesTag, kWaitingRule)) return ncclInProgress;
    const bool shares_device = std::memcmp(all->link->receive().second.data(), &all->device, sizeof all->device) == 0;
    return shares_device ? ncclInvalidUsage : ncclSuccess;
  };
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t all, cudaStream_t stream) {
  const size_t bytes = count * (type == ncclDouble ? 8 : 4);
  require(all->state == ncclSuccess, "a communicator is used only when its last call has succeeded");
  require(all->device == current_device(), "a communicator is used with its device current");
  require(from == to && operation == ncclSum, "only sums in place are stood in for");
  require(is_on_device(to, bytes), "NCCL works on device memory");
  controls().kernels_before_sums.push_back(controls().kernels_run);
  if (strikes(NcclFault::kEnqueueing)) return all->state = ncclUnhandledCudaError;
  all->advance = [=, link = all->link] {
    if (strikes(NcclFault::kNetwork)) return ncclSystemError;
    enqueue(stream, [=] {
      if (!link->is_closed()) link->send(kValuesTag, to, bytes);
      add_when_received(link, to, type == ncclDouble, stream);
    });
    return ncclSuccess;
  };
  return all->state = ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t all, ncclResult_t* state) {
  *state = all->state;  // So the first answer after a call is always that it is in progress.
  if (all->state == ncclInProgress) all->state = all->advance();
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t all) {
  all->link->close();
  delete all;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclUnhandledCudaError) return "unhandled cuda error";
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled system error";
}

const char* ncclGetLastError(ncclComm_t /*all*/) { return "The fake has no details"; }
}

}  // namespace lazuli::fake
