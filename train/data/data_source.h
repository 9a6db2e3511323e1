// Data that is too large for memory, or that is made as it is needed.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include <algorithm>
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Samples in numbered blocks, any of which can be read on its own. Write one by deriving from RecordSource.
/// Several threads call its functions at once, and the same arguments must always give the same result.
class DataSource {
 public:
  /// Internal: a block's records, which live as long as `owner`.
  struct Block {
    std::span<std::byte> bytes;
    std::shared_ptr<void> owner;
  };

  virtual ~DataSource() = default;

  /// The inputs that it can fill. All are batched.
  virtual std::vector<NamedType> inputs() const = 0;
  /// The number of blocks. A good block has thousands of samples, but a block may also be empty.
  virtual int64_t blocks() const = 0;
  /// A fingerprint of the records, as text. Resuming is refused if it has changed.
  virtual std::string identity() const = 0;

  /// The number of records, if it is known without reading them.
  virtual std::optional<int64_t> samples() const { return std::nullopt; }
  /// Named settings that decide how records become inputs. Resuming is refused if one of them has changed.
  virtual std::map<std::string, std::string> settings() const { return {}; }
  /// Whether the inputs depend on `progress`, and so on the length of the run.
  virtual bool follows_progress() const { return false; }
  /// Whether its blocks differ from epoch to epoch, and with the run's seed. See RecordSource::read_at_random.
  virtual bool is_random() const { return false; }

  // The rest is internal: RecordSource's functions without its type.
  virtual size_t record_size() const = 0;
  virtual absl::StatusOr<Block> read_block(int64_t block, uint64_t seed) const = 0;
  virtual int64_t largest_size(std::span<const std::byte> records, Dim dimension) const = 0;
  virtual absl::Status encode_bytes(std::span<const std::byte> records, double progress,
                                    const Arrays& inputs) const = 0;
};

/// A source whose samples are Records while they are shuffled, so a Record should be small. A sample is turned into
/// inputs only when its batch is made.
template <typename Record>
class RecordSource : public DataSource {
  static_assert(std::is_trivially_copyable_v<Record> && alignof(Record) <= alignof(std::max_align_t));

 public:
  virtual absl::StatusOr<std::vector<Record>> read(int64_t block) const = 0;
  /// What batches are made of. A source that skips samples at random overrides this, and is_random(). All blocks of an
  /// epoch get the same `seed`, which follows from the run's seed and the epoch's number.
  virtual absl::StatusOr<std::vector<Record>> read_at_random(int64_t block, uint64_t /*seed*/) const {
    return read(block);
  }
  /// Overwrites all of `inputs`, which are those of inputs() that are wanted, with a row for each record. `progress`
  /// goes from 0 at a run's first step to 1 at its last. Outside training it is 1.
  virtual absl::Status encode(std::span<const Record> records, double progress, const Arrays& inputs) const = 0;

  /// A source whose inputs have a free dimension beside the batch overrides this, with the size that a record needs. A
  /// batch has the largest among its records, and encode() pads the others.
  virtual int64_t size_along(const Record& /*record*/, Dim /*dimension*/) const { return -1; }

 private:
  static std::span<const Record> records_in(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const Record*>(bytes.data()), bytes.size() / sizeof(Record)};
  }

  size_t record_size() const final { return sizeof(Record); }

  int64_t largest_size(std::span<const std::byte> records, Dim dimension) const final {
    int64_t largest = -1;
    for (const Record& record : records_in(records)) largest = std::max(largest, size_along(record, dimension));
    return largest;
  }

  absl::StatusOr<Block> read_block(int64_t block, uint64_t seed) const final {
    absl::StatusOr<std::vector<Record>> records = read_at_random(block, seed);
    if (!records.ok()) return records.status();
    const auto owner = std::make_shared<std::vector<Record>>(*std::move(records));
    return Block{std::as_writable_bytes(std::span(*owner)), owner};
  }

  absl::Status encode_bytes(std::span<const std::byte> records, double progress, const Arrays& inputs) const final {
    return encode(records_in(records), progress, inputs);
  }
};

/// Samples in groups that differ in their free dimensions, such as sentences by their length. Each batch comes from one
/// group.
using ArrayGroups = std::vector<Arrays>;

/// Arrays in memory, with one for each input; or a source to stream; or groups of arrays.
using Data = std::variant<Arrays, std::shared_ptr<const DataSource>, ArrayGroups>;

}  // namespace lazuli
