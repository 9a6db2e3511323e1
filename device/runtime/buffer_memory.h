// The memory behind a Buffer.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "lazuli/base/file_bytes.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli {

/// Memory of a device, or a part of a mapped file that stands in for it until someone has to write there. The mapping
/// stays, so an address that a reader has taken remains valid. Any thread may call this.
class BufferMemory {
 public:
  explicit BufferMemory(std::shared_ptr<void> own) : own_(std::move(own)), handle_(own_.get()) {}
  /// `owner` keeps the bytes alive, and leads to their read-only file.
  BufferMemory(std::span<const std::byte> mapped, std::shared_ptr<const void> owner)
      : mapped_(mapped), owner_(std::move(owner)), handle_(const_cast<std::byte*>(mapped.data())) {}

  void* handle() const { return handle_; }
  bool lies_in_file(const void* handle) const { return !mapped_.empty() && handle == mapped_.data(); }
  /// The file that the values are in. Null once they have been copied.
  const FileBytes* file() const { return lies_in_file(handle_) ? FileBytes::mapped_behind(owner_) : nullptr; }

  /// Copies the values out of their file, if they are still there.
  absl::Status make_own(const std::shared_ptr<Backend>& backend);

 private:
  std::span<const std::byte> mapped_;
  std::shared_ptr<const void> owner_;
  std::mutex copying_;
  std::shared_ptr<void> own_;
  std::atomic<void*> handle_;
};

/// Copies a part of a read-only mapping into new memory of a device, and leaves none of its pages resident.
absl::StatusOr<std::shared_ptr<void>> upload_mapped(const std::shared_ptr<Backend>& backend,
                                                    std::span<const std::byte> mapped);

}  // namespace lazuli
