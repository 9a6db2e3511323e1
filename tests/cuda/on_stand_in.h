// What the tests of the CUDA back end share.
#pragma once

#include <cstdlib>

#include "lazuli/tests/cuda/stand_in/stand_in.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// Each test starts with a fresh stand-in, and has to leave nothing behind on it.
struct OnStandIn {
  OnStandIn() {
    setenv("LAZULI_MODULE_PATH", LAZULI_STAND_IN_FOLDER, 1);
    cuda = {};
  }

  ~OnStandIn() {
    CHECK(cuda.device_bytes == 0);
    CHECK(cuda.pinned_bytes == 0);
    CHECK(cuda.live_handles == 0);
  }

  Device open(const char* name = "cuda") const { return must(open_device(name, {.cache_folder = cache.path()})); }

  stand_in::Controls& cuda = stand_in::controls();
  Folder cache;
};

/// y = 2 x.
inline Graph doubling_graph() {
  Graph graph;
  graph.add_output("y", 2 * graph.input("x", {kBatch}));
  return graph;
}

}  // namespace lazuli::testing
