#include "lazuli/backends/cuda/graph.h"

namespace lazuli::cuda {
namespace {

class Graph final : public gpu::Recording {
 public:
  Graph(cudaGraphExec_t executable, cudaStream_t stream) : executable_(executable), stream_(stream) {}

  absl::Status replay() override { return checked("cudaGraphLaunch", cudaGraphLaunch(executable_.get(), stream_)); }

 private:
  gpu::Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
  cudaStream_t stream_;
};

}  // namespace

std::unique_ptr<gpu::Recording> capture_graph(cudaStream_t stream, absl::FunctionRef<absl::Status()> enqueue) {
  // The default mode would forbid other threads to allocate meanwhile.
  if (cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) != cudaSuccess) return nullptr;
  const absl::Status enqueued = enqueue();
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) != cudaSuccess) return nullptr;
  const gpu::Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
  cudaGraphExec_t executable = nullptr;
  if (!enqueued.ok() || cudaGraphInstantiate(&executable, graph, 0) != cudaSuccess) return nullptr;
  return std::make_unique<Graph>(executable, stream);
}

}  // namespace lazuli::cuda
