// A stand-in for NCCL, on the one for the CUDA runtime. MPI does its sums, once the stream gets to them.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <array>

#include "lazuli/tests/cuda/stand_in/machine.h"

// NOLINTNEXTLINE(readability-identifier-naming): NCCL's header names it.
struct ncclComm : lazuli::stand_in::Counted {
  int device = lazuli::stand_in::current_device();
};

namespace lazuli::stand_in {

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::ranges::fill(id->internal, 'x');
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* all, int size, ncclUniqueId id, int rank) {
  require(std::ranges::count(id.internal, 'x') == NCCL_UNIQUE_ID_BYTES, "every rank has the id");
  require(size == 2, "each rank has a device of its own");
  std::array<int, 2> devices = {};
  devices.at(rank) = current_device();
  MPI_Allreduce(MPI_IN_PLACE, devices.data(), size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (devices[0] == devices[1]) return ncclInvalidUsage;
  *all = new ncclComm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t all, cudaStream_t stream) {
  require(all->device == current_device(), "a communicator is used with its device current");
  require(from == to && operation == ncclSum, "only sums in place are stood in for");
  require(is_on_device(to, count * (type == ncclDouble ? 8 : 4)), "NCCL works on device memory");
  enqueue(stream, [=] {
    MPI_Allreduce(MPI_IN_PLACE, to, static_cast<int>(count), type == ncclDouble ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  });
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*all*/, ncclResult_t* error) { return *error = ncclSuccess; }

ncclResult_t ncclCommAbort(ncclComm_t all) {
  delete all;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "invalid usage"; }
const char* ncclGetLastError(ncclComm_t /*all*/) { return "Duplicate GPU detected"; }
}

}  // namespace lazuli::stand_in
