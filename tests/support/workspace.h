// Running the executor as a user does.
#pragma once

#include <string>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// A folder with line.json, whose output is y = x * w + b with w = 2 and b = 1, and whose loss is (y - target)².
/// Its data.safetensors has x = [1, 2, 3] and target = [3, 4, 9].
class Workspace : public Folder {
 public:
  Workspace();

  /// The shell's command that becomes `lazuli arguments` in the folder, and writes to .out and .err there.
  std::string command(const std::string& arguments) const;
  /// Runs it.
  Outcome lazuli(const std::string& arguments) const;
  /// The standard output of a run that has to succeed.
  std::string output_of(const std::string& arguments, Caller caller = Caller::current()) const;
  /// Checks that a run exits with `status`, prints no result, and has each of `parts` in its message.
  void check_fails(int status, const std::string& arguments, const std::vector<std::string>& parts,
                   Caller caller = Caller::current()) const;
  /// An f32 tensor of a file in the folder.
  Array tensor(const std::string& file, const std::string& name, const Shape& shape) const;
};

}  // namespace lazuli::testing
