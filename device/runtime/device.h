#pragma once

#include <memory>
#include <string>
#include <utility>

namespace lazuli {

class Backend;
class Profile;

/// Where tensors live and kernels run; see open_device. Copies are the same device, which stays open while anything
/// uses it. Any number of threads may share one.
class Device {
 public:
  /// The name as open_device takes it, such as "cpu" or "cuda:0".
  const std::string& name() const;
  /// A description for people, such as "AVX-512, 2 threads".
  const std::string& description() const;
  /// Null unless the device was opened with DeviceOptions::profile.
  Profile* profile() const { return profile_.get(); }

  bool operator==(const Device& other) const = default;

  // The rest is internal.
  explicit Device(std::shared_ptr<Backend> backend, std::shared_ptr<Profile> profile = nullptr)
      : backend_(std::move(backend)), profile_(std::move(profile)) {}
  const std::shared_ptr<Backend>& backend() const { return backend_; }

 private:
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<Profile> profile_;
};

}  // namespace lazuli
