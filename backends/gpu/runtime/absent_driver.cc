#include "lazuli/backends/gpu/runtime/absent_driver.h"

#include <utility>

namespace lazuli::gpu {
namespace {

absl::Status absence() {
  return absl::FailedPreconditionError("the device is not there, so it can only be planned for");
}

class AbsentLibrary final : public Library {
 public:
  absl::StatusOr<std::string> binary() const override { return absence(); }
  absl::StatusOr<void*> kernel(const std::string& /*name*/) override { return this; }
  absl::StatusOr<int64_t> max_group_size(void* /*kernel*/) const override { return kMaxGroupSize; }
};

class AbsentDriver final : public Driver {
 public:
  explicit AbsentDriver(Traits traits) : traits_(std::move(traits)) {}

  const Traits& traits() const override { return traits_; }

  /// Each allocation only needs an address of its own.
  absl::StatusOr<void*> allocate(int64_t /*bytes*/) override { return new std::byte; }
  void release(void* memory) override { delete static_cast<std::byte*>(memory); }
  absl::Status upload(lz_address /*to*/, const void* /*from*/, int64_t /*bytes*/) override { return absl::OkStatus(); }
  absl::Status clear(lz_address /*start*/, int64_t /*bytes*/) override { return absl::OkStatus(); }
  absl::Status finish() override { return absl::OkStatus(); }
  absl::StatusOr<std::unique_ptr<Library>> build(const std::string& /*source*/) override {
    return std::make_unique<AbsentLibrary>();
  }

  absl::StatusOr<std::unique_ptr<Library>> load(const std::string& /*binary*/) override { return absence(); }
  absl::Status download(void* /*to*/, lz_address /*from*/, int64_t /*bytes*/) override { return absence(); }
  absl::Status launch(void* /*kernel*/, int64_t /*groups*/, int64_t /*group_size*/,
                      std::span<Argument> /*arguments*/) override {
    return absence();
  }
  absl::Status gemm(const Gemm& /*gemm*/) override { return absence(); }
  absl::Status time(absl::FunctionRef<absl::Status(size_t)> /*enqueue*/, std::span<double> /*seconds*/) override {
    return absence();
  }

 private:
  Traits traits_;
};

}  // namespace

std::unique_ptr<Driver> make_absent_driver(Traits traits) { return std::make_unique<AbsentDriver>(std::move(traits)); }

}  // namespace lazuli::gpu
