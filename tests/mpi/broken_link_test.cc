// A rank whose link to the others has failed. It needs no other rank, and no MPI.
#include "lazuli/tests/support/standard_error.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli::testing {
namespace {

class BrokenLink final : public HostTransport {
 public:
  explicit BrokenLink(int rank) : ranks_{.rank = rank, .size = 2} {}

  const Ranks& ranks() const override { return ranks_; }
  TransportFailure sum(void* /*values*/, int /*count*/, bool /*is_f64*/) override { return kFailure; }
  TransportFailure broadcast(void* /*bytes*/, int /*count*/, int /*from_rank*/) override { return kFailure; }
  TransportFailure raise_alarm() override { return kFailure; }
  bool has_alarm() override { return false; }
  TransportFailure clear_alarms() override { return kFailure; }

 private:
  static constexpr const char* kFailure = "the cable is out";
  Ranks ranks_;
};

TEST_CASE("a rank that cannot reach rank 0 reports that itself, once") {
  for (const int rank : {0, 1}) {
    const std::string said = standard_error_of([&] {
      Collectives all(std::make_unique<BrokenLink>(rank));
      for (int call = 0; call < 2; ++call) check_error(all.agree(absl::OkStatus()), {"the cable is out"});
    });
    CHECK(said == (rank == 0 ? "" : "lazuli: rank 1: the cable is out\n"));
  }
}

}  // namespace
}  // namespace lazuli::testing
