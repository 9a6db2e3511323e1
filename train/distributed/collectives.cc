#include "lazuli/train/distributed/collectives.h"

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "lazuli/base/modules.h"
#include "lazuli/base/status.h"
#include "lazuli/device/runtime/fault_status.h"

namespace lazuli {
namespace {

/// The health of a rank that has destroyed its group.
constexpr double kLeft = -1;
/// This payload marks an error that every rank has already.
constexpr const char* kAgreedPayload = "lazuli/agreed";
/// Messages of this size hide a network's latency, and the limit bounds the memory that MPI takes for a sum.
constexpr int64_t kMaxMessageBytes = int64_t{32} << 20;

absl::Status agreed(absl::Status status) {
  status.SetPayload(kAgreedPayload, {});
  return status;
}

/// An error as it is sent to other ranks: the row that it is about, if any, then a newline, then the message.
std::string text_of(const absl::Status& status) {
  return formatted("%s\n%s", status.GetPayload(kRowPayload).value_or(absl::Cord()), status.message());
}

template <typename Open>
absl::StatusOr<Open> find_transport(const std::string& name) {
  LZ_ASSIGN_OR_RETURN(const std::filesystem::path module, find_module(name));
  LZ_ASSIGN_OR_RETURN(void* const symbol, load_symbol(module, ("lazuli_" + name + "_2").c_str()));
  if (symbol == nullptr) return error(absl::StatusCode::kUnavailable, "%s is of another release", module.string());
  return *static_cast<Open*>(symbol);
}

/// Uses a communicator that the group owns, for as long as that exists.
class BorrowedTransport final : public Transport {
 public:
  explicit BorrowedTransport(std::weak_ptr<Transport> owned) : owned_(std::move(owned)) {}

  TransportFailure sum(void* values, int count, bool is_f64) override {
    const std::shared_ptr<Transport> transport = owned_.lock();
    if (transport == nullptr) return "NCCL was shut down after an earlier failure; a new trainer starts it again";
    return transport->sum(values, count, is_f64);
  }

 private:
  std::weak_ptr<Transport> owned_;
};

}  // namespace

absl::StatusOr<Group> Group::join() { return Collectives::join(std::nullopt); }
absl::StatusOr<Group> Group::join(int communicator) { return Collectives::join(communicator); }

absl::Status Group::agree(const absl::Status& own) const { return collectives_ ? collectives_->agree(own) : own; }

absl::StatusOr<Group> Collectives::join(std::optional<int> communicator) {
  LZ_ASSIGN_OR_RETURN(const OpenMpi open, within("several ranks need MPI", find_transport<OpenMpi>("mpi")));
  std::unique_ptr<HostTransport> host;
  if (const TransportFailure failure = open(communicator, host); !failure.empty())
    return absl::UnavailableError(failure);

  // A process on its own needs no transport.
  Group group;
  const Ranks ranks = host->ranks();
  if (ranks.size == 1) return group;

  group.collectives_ = std::make_shared<Collectives>(std::move(host));
  group.rank_ = ranks.rank;
  group.size_ = ranks.size;
  group.local_rank_ = ranks.local_rank;
  group.local_size_ = ranks.local_size;
  return group;
}

Collectives::Collectives(std::unique_ptr<HostTransport> host)
    : host_(std::move(host)), exchanged_(size_t{2} * ranks().size) {}

// The communicators end after the exchange, as they do on the ranks that learn from it that this one has left.
Collectives::~Collectives() { exchange(0, kLeft).IgnoreError(); }

absl::Status Collectives::exchange(double number, double health) {
  // Each rank puts its numbers among zeros, so a sum over the ranks gathers them.
  std::ranges::fill(exchanged_, 0);
  exchanged_[ranks().rank] = number;
  exchanged_[ranks().size + ranks().rank] = health;
  return sum(exchanged_.data(), std::ssize(exchanged_), DType::kF64);
}

absl::StatusOr<std::span<const double>> Collectives::gather(const absl::StatusOr<double>& own) {
  const absl::Status& status = own.status();

  // The others know of an agreed error already, and cannot be reached if the group is closed.
  if (status.GetPayload(kAgreedPayload) || (!status.ok() && !closed_.ok())) return status;

  LZ_RETURN_IF_ERROR(own.ok() ? exchange(*own, 0)
                              : exchange(status.raw_code(), static_cast<double>(text_of(status).size())));
  const std::span<const double> healths = std::span(exchanged_).last(ranks().size);

  if (const auto left = std::ranges::find(healths, kLeft); left != healths.end()) {
    closed_ = agreed(error(absl::StatusCode::kUnavailable, "rank %d has left the group", left - healths.begin()));
    communicators_.clear();
    return own.ok() ? closed_ : status;
  }

  const auto failed = std::ranges::find_if(healths, [](double health) { return health > 0; });
  if (failed == healths.end()) return std::span<const double>(exchanged_).first(ranks().size);

  // The lowest failed rank sends its error. The message names that rank unless all have failed.
  const int rank = static_cast<int>(failed - healths.begin());
  const absl::Status failure = agreed(failure_of(rank, status));
  return std::ranges::count(healths, 0) == 0 ? failure : within(formatted("rank %d", rank), failure);
}

absl::Status Collectives::failure_of(int rank, const absl::Status& own) {
  std::string text = text_of(own);
  text.resize(static_cast<size_t>(exchanged_[ranks().size + rank]));
  LZ_RETURN_IF_ERROR(send_from(rank, std::as_writable_bytes(std::span(text))));

  const size_t row_length = text.find('\n');
  absl::Status failure(static_cast<absl::StatusCode>(exchanged_[rank]), text.substr(row_length + 1));
  if (row_length > 0) set_row_payload(failure, text.substr(0, row_length));
  return failure;
}

absl::Status Collectives::agree(const absl::Status& own) {
  return gather(own.ok() ? absl::StatusOr<double>(0) : own).status();
}

absl::Status Collectives::broadcast(std::span<std::byte> bytes) {
  LZ_RETURN_IF_ERROR(agree(absl::OkStatus()));
  return send_from(0, bytes);
}

absl::Status Collectives::send_from(int rank, std::span<std::byte> bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += kMaxMessageBytes) {
    const auto count = static_cast<int>(std::min(kMaxMessageBytes, std::ssize(bytes) - done));
    LZ_RETURN_IF_ERROR(close_if_failed(host_->broadcast(&bytes[done], count, rank)));
  }
  return absl::OkStatus();
}

absl::Status Collectives::sum(void* values, int64_t count, DType dtype, Transport* through) {
  LZ_RETURN_IF_ERROR(closed_);
  Transport& transport = through != nullptr ? *through : *host_;
  const int64_t max_count = kMaxMessageBytes / size_of(dtype);
  for (int64_t done = 0; done < count; done += max_count) {
    const TransportFailure failure =
        transport.sum(static_cast<std::byte*>(values) + done * size_of(dtype),
                      static_cast<int>(std::min(max_count, count - done)), dtype == DType::kF64);
    LZ_RETURN_IF_ERROR(through != nullptr ? agree_on_device_call(failure) : close_if_failed(failure));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Transport>> Collectives::open_nccl(int device) {
  const absl::StatusOr<OpenNccl> open = within("ranks on CUDA need NCCL", find_transport<OpenNccl>("nccl"));
  LZ_RETURN_IF_ERROR(agree(open.status()));

  // The latest communicator serves again if every rank is still on the same device.
  const bool has_moved = communicators_.empty() || communicators_.back().device != device;
  LZ_ASSIGN_OR_RETURN(const std::span<const double> moved, gather(has_moved ? 1.0 : 0.0));
  if (std::ranges::count(moved, 1.0) > 0) {
    std::unique_ptr<Transport> transport;
    const TransportFailure failure = (*open)(*host_, device, transport);
    communicators_.push_back({device, std::move(transport)});
    LZ_RETURN_IF_ERROR(agree_on_device_call(failure));
  }
  return std::make_unique<BorrowedTransport>(communicators_.back().transport);
}

absl::Status Collectives::agree_on_device_call(const TransportFailure& failure) {
  if (!failure.empty()) LZ_RETURN_IF_ERROR(close_if_failed(host_->raise_alarm()));
  absl::Status outcome = agree(failure.empty() ? absl::OkStatus() : absl::UnavailableError(failure));

  if (outcome.ok() || !closed_.ok()) return outcome;
  communicators_.clear();
  outcome.Update(close_if_failed(host_->clear_alarms()));
  return outcome;
}

absl::Status Collectives::close_if_failed(const TransportFailure& failure) {
  if (failure.empty()) return closed_;
  closed_ = agreed(error(absl::StatusCode::kUnavailable, "rank %d: %s", ranks().rank, failure));

  // Normally only rank 0 prints errors, but it cannot be told of this one.
  if (ranks().rank != 0) std::fputs(formatted("lazuli: %s\n", closed_.message()).c_str(), stderr);

  // The others cannot be asked to end the communicators, and ending one alone might never return. So they are leaked on
  // purpose.
  if (!communicators_.empty()) new std::vector(std::exchange(communicators_, {}));
  return closed_;
}

absl::StatusOr<std::string> from_rank_0(const Group& group, absl::FunctionRef<absl::StatusOr<std::string>()> make) {
  if (group.size() == 1) return make();
  absl::StatusOr<std::string> text = group.rank() == 0 ? make() : std::string();
  Collectives& all = Collectives::of(group);
  LZ_RETURN_IF_ERROR(all.agree(text.status()));
  LZ_ASSIGN_OR_RETURN(const auto lengths, all.gather(static_cast<double>(text->size())));
  text->resize(static_cast<size_t>(lengths[0]));
  LZ_RETURN_IF_ERROR(all.broadcast(std::as_writable_bytes(std::span(*text))));
  return text;
}

absl::Status check_same_on_all(const Group& group, std::string_view subject, const std::string& text) {
  LZ_ASSIGN_OR_RETURN(const std::string first, from_rank_0(group, [&] { return text; }));
  if (first == text) return group.agree(absl::OkStatus());

  const std::vector<std::string> ours = absl::StrSplit(text, '\n');
  const std::vector<std::string> theirs = absl::StrSplit(first, '\n');
  const auto [our_line, their_line] = std::ranges::mismatch(ours, theirs);
  return group.agree(error(absl::StatusCode::kInvalidArgument,
                           "its %s differs from that of rank 0:\n  %s\nagainst\n  %s", subject,
                           our_line == ours.end() ? "" : absl::StripAsciiWhitespace(*our_line),
                           their_line == theirs.end() ? "" : absl::StripAsciiWhitespace(*their_line)));
}

absl::Status sum_on_all(const Group& group, std::span<double> values) {
  LZ_RETURN_IF_ERROR(group.agree(absl::OkStatus()));
  return group.size() > 1 ? Collectives::of(group).sum(values.data(), std::ssize(values), DType::kF64)
                          : absl::OkStatus();
}

}  // namespace lazuli
