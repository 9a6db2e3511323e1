// Files of the operating system, for what <filesystem> and <fstream> cannot do.
//
// This folder holds every call that Lazuli makes to the operating system, so a port replaces its sources and nothing
// else. It depends only on the standard library, which lets the GPU and transport modules link it too.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace lazuli::platform {

struct FileInfo {
  bool is_regular = false;
  bool is_pipe = false;
  /// Whether the file has lost its last name since it was opened.
  bool is_removed = false;
  int64_t size = 0;
  /// Tells the file from every other that exists at the same time, whatever their names.
  std::pair<uint64_t, uint64_t> id;
  /// When its contents were last written, in seconds and nanoseconds.
  std::pair<int64_t, int64_t> modified;
};

/// An open file, which child processes do not inherit. A call that a signal interrupts is made again.
class File {
 public:
  enum class Mode : uint8_t {
    kRead,
    /// Like kRead, but opening a pipe does not wait for its writer.
    kReadWithoutWaiting,
    /// Creates the file for writing, and fails if it exists.
    kCreate,
    /// Creates a file without a name in the folder that is given. Not every file system can do that.
    kCreateUnnamed,
    /// Opens an existing file only to lock it, without following a symbolic link.
    kLock,
  };

  File() = default;
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kClosed)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~File();

  std::error_code open(const std::filesystem::path& path, Mode mode);
  /// Creates a file that only this user can read. `path` ends in XXXXXX, which is replaced to make the name unique.
  std::error_code create_unique(std::string& path);
  bool is_open() const { return handle_ != kClosed; }
  std::error_code get_info(FileInfo& info) const;

  /// Reads the next bytes, and sets `count` to how many there were. That is 0 at the end of the file.
  std::error_code read(std::span<char> bytes, int64_t& count) const;
  /// Fills `bytes` from `offset` on. `count` is less than their number only if the file ends first.
  std::error_code read_at(int64_t offset, std::span<char> bytes, int64_t& count) const;
  std::error_code write_at(int64_t offset, std::string_view bytes) const;

  /// Allocates room on the disk for the first `bytes` of the file.
  std::error_code reserve(int64_t bytes) const;
  /// Returns once the contents are on the disk.
  std::error_code sync() const;
  void set_permissions(std::filesystem::perms permissions) const;
  /// Gives a file of kCreateUnnamed a name, which must be free.
  std::error_code link_as(const std::filesystem::path& path) const;

  /// Takes an exclusive advisory lock, if the file system has locks. It lasts until the file is closed, even if that
  /// happens because the process is killed.
  void lock() const;
  /// Takes that lock and returns true only if nobody else holds it.
  bool try_lock() const;

 private:
  friend class Mapping;

  static constexpr int kClosed = -1;

  std::error_code adopt(int handle);

  int handle_ = kClosed;
};

/// Describes the file that `path` leads to, without opening it.
std::error_code get_info(const std::filesystem::path& path, FileInfo& info);
/// Says why this process may not write to the existing file at `path`, if it may not.
std::error_code check_writable(const std::filesystem::path& path);
/// Writes a folder's list of names to the disk, where the file system allows that.
void sync_folder(const std::filesystem::path& folder);
/// Sets a file's time of modification to the present, if that is allowed.
void touch(const std::filesystem::path& path);

/// Whether `path` is a device or a pipe, or stands for an open file, as /dev/stdout does.
bool is_stream(const std::filesystem::path& path);
/// A path that opens the standard input.
std::filesystem::path standard_input_path();
bool is_terminal(std::FILE* stream);

/// The folder in which this user's programs keep their caches, or an empty path if there is none.
std::filesystem::path user_cache_folder();

/// Whether `name` matches a pattern with the wildcards of a POSIX shell: *, ? and [...].
bool matches_wildcards(const std::string& pattern, const std::string& name);

}  // namespace lazuli::platform
