// Runs a model that export.py wrote, on the tensor "image" of an .npz or .safetensors file.
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

absl::Status classify(const char* model, const char* data) {
  // The data's shapes give the model its height and width. The batch stays open.
  LZ_ASSIGN_OR_RETURN(const auto shapes, lz::load_shapes(data));
  LZ_ASSIGN_OR_RETURN(lz::Graph graph, lz::load_graph(model, {.shapes = shapes}));
  graph.name("class", lz::argmax(graph.find("logits")));
  graph.name("confidence", lz::max(lz::softmax(graph.find("logits")), {1}));

  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  LZ_ASSIGN_OR_RETURN(lz::Program program,
                      lz::Program::compile(graph, cpu, {.outputs = std::vector<std::string>{"class", "confidence"}}));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays images, lz::load_arrays(data, program.inputs()));
  LZ_RETURN_IF_ERROR(program.bind(images));
  LZ_RETURN_IF_ERROR(program.run());
  LZ_ASSIGN_OR_RETURN(const lz::Array classes, program.read("class"));
  LZ_ASSIGN_OR_RETURN(const lz::Array confidences, program.read("confidence"));
  for (int64_t i = 0; i < classes.shape()[0]; ++i)
    absl::PrintF("image %d: class %.0f, %.1f%%\n", i, classes.at(i), 100 * confidences.at(i));
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 3 ? classify(argv[1], argv[2]) : lz::invalid("Usage: classify MODEL.onnx DATA");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
