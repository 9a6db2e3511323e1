#include "lazuli/device/runtime/group.h"

#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli {

Group::Group() = default;
Group::Group(std::shared_ptr<Collectives> collectives) : collectives_(std::move(collectives)) {}

absl::StatusOr<Group> Group::join() { return Collectives::join(std::nullopt); }
absl::StatusOr<Group> Group::join(int communicator) { return Collectives::join(communicator); }

int Group::rank() const { return collectives_ ? collectives_->ranks().rank : 0; }
int Group::size() const { return collectives_ ? collectives_->ranks().size : 1; }
int Group::local_rank() const { return collectives_ ? collectives_->ranks().local_rank : 0; }
int Group::local_size() const { return collectives_ ? collectives_->ranks().local_size : 1; }

absl::Status Group::agree(const absl::Status& own) const { return collectives_ ? collectives_->agree(own) : own; }

}  // namespace lazuli
