#include "lazuli/backends/cuda/graph.h"

#include "lazuli/base/status.h"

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

absl::StatusOr<std::unique_ptr<gpu::Recording>> capture_graph(cudaStream_t stream,
                                                              absl::FunctionRef<absl::Status()> enqueue) {
  // The default mode would forbid other threads to allocate meanwhile.
  LZ_RETURN_IF_ERROR(
      checked("cudaStreamBeginCapture", cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal)));

  // The capture has to be ended even if `enqueue` fails, or the stream would go on capturing.
  absl::Status captured = enqueue();
  cudaGraph_t graph = nullptr;
  captured.Update(checked("cudaStreamEndCapture", cudaStreamEndCapture(stream, &graph)));
  const gpu::Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
  LZ_RETURN_IF_ERROR(captured);

  cudaGraphExec_t executable = nullptr;
  LZ_RETURN_IF_ERROR(checked("cudaGraphInstantiate", cudaGraphInstantiate(&executable, graph, 0)));
  return std::make_unique<Graph>(executable, stream);
}

}  // namespace lazuli::cuda
