// How ranks reach each other. Each transport is a module, built from a file NAME_transport.cc in this folder.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace lazuli {

/// The message of a failure, or an empty string after a success. It is not a Status because the transports do not link
/// Abseil.
using TransportFailure = std::string;

/// Every rank makes the same calls in the same order, and each returns when it is done.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Replaces each of the floats or doubles with its sum over the ranks, which all get the same bits.
  virtual TransportFailure sum(void* values, int count, bool is_f64) = 0;
};

struct Ranks {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
};

/// A transport for host memory, which also numbers the ranks.
class HostTransport : public Transport {
 public:
  virtual const Ranks& ranks() const = 0;
  virtual TransportFailure broadcast(void* bytes, int count, int from_rank) = 0;

  /// Tells the other ranks to stop waiting for this one in a device's transport. It is not collective.
  virtual TransportFailure raise_alarm() = 0;
  /// Whether another rank has raised an alarm. It is not collective, and does not wait.
  virtual bool has_alarm() = 0;
  /// Ends all ranks' alarms.
  virtual TransportFailure clear_alarms() = 0;
};

/// The symbol lazuli_mpi_2 of lazuli-mpi.so. `communicator` is as Group::join takes it.
using OpenMpi = TransportFailure (*)(std::optional<int> communicator, std::unique_ptr<HostTransport>& opened);
/// The symbol lazuli_nccl_2 of lazuli-nccl.so, for the memory of a CUDA device. Every rank of `host` calls it.
///
/// When one rank fails, the others would wait for it for ever. So this call and the transport's sums also return,
/// unfinished and with no failure, once `host` has an alarm: the ranks have to compare outcomes after each. All ranks
/// have to destroy the transport together, and before `host`.
using OpenNccl = TransportFailure (*)(HostTransport& host, int device, std::unique_ptr<Transport>& opened);

}  // namespace lazuli
