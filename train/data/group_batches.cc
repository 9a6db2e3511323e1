// Batches of ArrayGroups. In each epoch every group is shuffled and cut into batches, and then the batches of all
// groups are shuffled. A Place counts the samples of the epoch that are done, as it does for plain arrays.
#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli {
namespace {

/// One batch: the samples [begin, end) of a group, in that group's order for the epoch.
struct GroupRange {
  size_t group = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

int64_t samples_of(const DataSet& group) { return group.samples().value_or(1); }

/// The batches of an epoch that follow `place`, with the next one last.
std::vector<GroupRange> ranges_after(const std::vector<DataSet>& groups, Place place, const BatchOptions& options) {
  std::vector<GroupRange> all;
  for (size_t group = 0; group < groups.size(); ++group) {
    const int64_t samples = samples_of(groups[group]);
    for (int64_t begin = 0; begin < samples; begin = all.back().end)
      all.push_back({group, begin, begin + std::min(options.batch, samples - begin)});
  }

  std::vector<GroupRange> left;
  int64_t to_skip = place.sample;
  for (const int64_t index : order_in_epoch(std::ssize(all), place.epoch, options)) {
    GroupRange range = all[index];
    const int64_t skipped = std::min(to_skip, range.end - range.begin);
    to_skip -= skipped;
    range.begin += skipped;
    if (range.begin < range.end) left.push_back(range);
  }
  std::ranges::reverse(left);
  return left;
}

class GroupBatches final : public Batches {
 public:
  GroupBatches(std::vector<DataSet> groups, const BatchOptions& options)
      : groups_(std::move(groups)), options_(options), place_(options.start) {}

  absl::StatusOr<Batch> next() override {
    if (place_.epoch >= options_.epochs) return absl::OutOfRangeError("the last epoch has ended");
    if (left_.empty()) plan_epoch();
    if (place_.block != 0 || left_.empty()) return invalid("the place to start from lies outside the data");

    const auto [group, begin, end] = left_.back();
    Batch batch = {
        .samples = end - begin,
        .begin = place_,
        .end = left_.size() == 1 ? Place{place_.epoch + 1} : Place{place_.epoch, 0, place_.sample + end - begin},
        .rows = {orders_[group].begin() + begin, orders_[group].begin() + end}};
    LZ_RETURN_IF_ERROR(fill_batch(batch, groups_[group], options_));

    // Messages count the rows through all groups.
    int64_t earlier = 0;
    for (const DataSet& other : std::span(groups_).first(group)) earlier += samples_of(other);
    for (int64_t& row : batch.rows) row += earlier;

    left_.pop_back();
    place_ = batch.end;
    return batch;
  }

 private:
  void plan_epoch() {
    left_ = ranges_after(groups_, place_, options_);
    orders_.clear();
    BatchOptions of_group = options_;
    for (const DataSet& group : groups_) {
      ++of_group.seed;
      orders_.push_back(order_in_epoch(samples_of(group), place_.epoch, of_group));
    }
  }

  std::vector<DataSet> groups_;
  BatchOptions options_;
  Place place_;
  std::vector<GroupRange> left_;
  std::vector<std::vector<int64_t>> orders_;
};

}  // namespace

absl::StatusOr<std::vector<DataSet>> data_sets_of(const ArrayGroups& groups, const std::vector<NamedType>& inputs) {
  if (groups.empty()) return invalid("there are no samples");
  std::vector<DataSet> sets;
  for (const Arrays& group : groups) {
    LZ_ASSIGN_OR_RETURN(sets.emplace_back(), within(formatted("group %d", &group - groups.data() + 1),
                                                    DataSet::create_nonempty(group, inputs)));
  }
  return sets;
}

absl::StatusOr<std::unique_ptr<Batches>> open_groups(const ArrayGroups& groups, const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options) {
  LZ_ASSIGN_OR_RETURN(std::vector<DataSet> sets, data_sets_of(groups, inputs));
  return std::make_unique<GroupBatches>(std::move(sets), options);
}

int64_t count_batches_after(Place place, const std::vector<DataSet>& groups, const BatchOptions& options) {
  return std::ssize(ranges_after(groups, place, options));
}

}  // namespace lazuli
