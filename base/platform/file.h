// An open file of the operating system. Errors leave the path to the caller.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

namespace lazuli {

/// What errno says about the call that has just failed: "cannot `action`: ...".
absl::Status system_failure(const char* action);

class Descriptor {
 public:
  Descriptor() = default;
  /// With the `flags` of open(2). If that fails, errno says why.
  Descriptor(const std::filesystem::path& path, int flags);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

  /// Both move all of the bytes, or fail.
  absl::Status read_at(int64_t offset, std::span<char> bytes) const;
  absl::Status write_at(int64_t offset, std::string_view bytes) const;

 private:
  int number_ = -1;
};

}  // namespace lazuli
