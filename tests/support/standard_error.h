#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <functional>
#include <string>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// What this process writes to the standard error stream during `work`.
inline std::string standard_error_of(const std::function<void()>& work) {
  const Folder folder;
  const int original = dup(STDERR_FILENO);
  const int file = creat((folder / "err").c_str(), 0600);
  dup2(file, STDERR_FILENO);
  work();
  dup2(original, STDERR_FILENO);
  close(file);
  close(original);
  return contents_of(folder / "err");
}

}  // namespace lazuli::testing
