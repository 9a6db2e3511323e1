// The flags by which an example chooses its device.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "lazuli/lazuli.h"

class DeviceFlags {
 public:
  explicit DeviceFlags(CLI::App& app) {
    app.add_option("--device", name_, "As `lazuli devices` lists them")->capture_default_str();
    app.add_option("--plugin", plugin_, "The library of a back end");
    app.add_option("--threads", threads_, "Of the CPU; by default, one for each core")->check(CLI::PositiveNumber);
  }

  absl::StatusOr<lazuli::Device> open() const {
    if (!plugin_.empty()) LZ_RETURN_IF_ERROR(lazuli::load_plugin(plugin_).status());
    return lazuli::open_device(name_, {.threads = threads_});
  }

 private:
  std::string name_ = "cpu";
  std::string plugin_;
  int threads_ = 0;
};
