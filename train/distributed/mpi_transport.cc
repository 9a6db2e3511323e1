// lazuli-mpi.so: the transport for host memory.
#include <mpi.h>

#include <atomic>
#include <cstdlib>
#include <vector>

#include "lazuli/train/distributed/transport.h"

namespace lazuli {
namespace {

/// Counts the transports that are open or broken. MPI_Finalize waits for all ranks, which may be waiting for this one
/// in such a transport. So the process then exits without finalising, which makes the launcher end the others.
std::atomic<int> open_transports = 0;

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

constexpr const char* kFinalized = "MPI has been finalised";
/// The tag of an alarm, which is an empty message. Two ranks send each other no other messages.
constexpr int kAlarmTag = 1;

class Mpi final : public HostTransport {
 public:
  Mpi() { ++open_transports; }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  ~Mpi() override {
    if (is_broken_ || is_finalized()) return;
    if (all_ != MPI_COMM_NULL) MPI_Comm_free(&all_);
    --open_transports;
  }

  TransportFailure start(MPI_Comm given) {
    // A handle is a pointer in Open MPI, which gives null for a number that it does not know, and an integer in MPICH.
    if (given == MPI_Comm{} || given == MPI_COMM_NULL) return "the communicator is not valid";
    if (const int code = MPI_Comm_dup(given, &all_); code != MPI_SUCCESS) return checked("MPI_Comm_dup", code);
    MPI_Comm_set_errhandler(all_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(all_, &ranks_.rank);
    MPI_Comm_size(all_, &ranks_.size);

    // The ranks that can share memory are those on this machine.
    MPI_Comm local = MPI_COMM_NULL;
    const int code = MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, ranks_.rank, MPI_INFO_NULL, &local);
    if (code != MPI_SUCCESS) return checked("MPI_Comm_split_type", code);
    MPI_Comm_rank(local, &ranks_.local_rank);
    MPI_Comm_size(local, &ranks_.local_size);
    return checked("MPI_Comm_free", MPI_Comm_free(&local));
  }

  const Ranks& ranks() const override { return ranks_; }

  TransportFailure sum(void* values, int count, bool is_f64) override {
    if (is_finalized()) return kFinalized;
    return checked("MPI_Allreduce",
                   MPI_Allreduce(MPI_IN_PLACE, values, count, is_f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, all_));
  }

  TransportFailure broadcast(void* bytes, int count, int from_rank) override {
    return checked("MPI_Bcast", MPI_Bcast(bytes, count, MPI_BYTE, from_rank, all_));
  }

  TransportFailure raise_alarm() override {
    for (int rank = 0; rank < ranks_.size; ++rank) {
      if (rank == ranks_.rank) continue;
      const int code = MPI_Isend(nullptr, 0, MPI_BYTE, rank, kAlarmTag, all_, &sent_alarms_.emplace_back());
      if (code != MPI_SUCCESS) return checked("MPI_Isend", code);
    }
    return {};
  }

  bool has_alarm() override {
    int has_message = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, kAlarmTag, all_, &has_message, MPI_STATUS_IGNORE);
    return has_message != 0;
  }

  TransportFailure clear_alarms() override {
    // Each rank that has raised an alarm has sent one message to every other. Count them, and receive them all.
    const int own = sent_alarms_.empty() ? 0 : 1;
    int raised = 0;
    int code = MPI_Allreduce(&own, &raised, 1, MPI_INT, MPI_SUM, all_);
    for (int i = own; i < raised && code == MPI_SUCCESS; ++i) {
      code = MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, kAlarmTag, all_, MPI_STATUS_IGNORE);
    }
    for (MPI_Request& request : sent_alarms_) {
      if (code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    sent_alarms_.clear();
    return checked("clearing alarms", code);
  }

 private:
  TransportFailure checked(const char* call, int code) {
    if (code == MPI_SUCCESS) return {};
    is_broken_ = true;
    std::string reason(MPI_MAX_ERROR_STRING, ' ');
    int length = 0;
    MPI_Error_string(code, reason.data(), &length);
    return std::string(call) + " failed: " + reason.substr(0, length);
  }

  MPI_Comm all_ = MPI_COMM_NULL;
  Ranks ranks_;
  std::vector<MPI_Request> sent_alarms_;
  bool is_broken_ = false;
};

void finalize() {
  if (open_transports == 0 && !is_finalized()) MPI_Finalize();
}

TransportFailure open_mpi(std::optional<int> communicator, std::unique_ptr<HostTransport>& opened) {
  if (is_finalized()) return kFinalized;
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0) {
    if (communicator) return "a communicator is given, but MPI has not been initialised";
    int provided = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS) return "MPI_Init failed";
    std::atexit(finalize);
  }

  auto transport = std::make_unique<Mpi>();
  TransportFailure failure = transport->start(communicator ? MPI_Comm_f2c(*communicator) : MPI_COMM_WORLD);
  opened = std::move(transport);
  return failure;
}

}  // namespace
}  // namespace lazuli

extern "C" [[gnu::visibility("default")]] const lazuli::OpenMpi lazuli_mpi_2 = lazuli::open_mpi;
