// What the tests of the CUDA back end share.
#pragma once

#include <cstdlib>

#include "lazuli/tests/cuda/fake/fake.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// Each test starts with a fresh fake, and has to leave nothing behind on it.
struct OnFake {
  OnFake() {
    setenv("LAZULI_MODULE_PATH", LAZULI_FAKE_FOLDER, 1);
    cuda = {};
  }

  ~OnFake() {
    CHECK(cuda.device_bytes == 0);
    CHECK(cuda.pinned_bytes == 0);
    CHECK(cuda.live_handles == 0);
  }

  Device open(const char* name = "cuda") const { return must(open_device(name, {.cache_folder = cache.path()})); }

  fake::Controls& cuda = fake::controls();
  Folder cache;
};

struct OnFakeLibraries : OnFake, PreferLibraries {};

/// y = 2 x.
inline Graph doubling_graph() {
  Graph graph;
  graph.add_output("y", 2 * graph.input("x", {kBatch}));
  return graph;
}

}  // namespace lazuli::testing
