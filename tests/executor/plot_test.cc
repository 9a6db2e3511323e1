#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("plot draws each log's losses, rate and throughput, and keeps its name as text") {
  const Workspace workspace;
  workspace.output_of(
      "train line.json --data data.safetensors --valid data.safetensors --steps 900 --valid-every 100 "
      "--out t.safetensors --log '<a&b>'");
  // Still being written, and saved on Windows.
  workspace.write("b", "\xEF\xBB\xBF{\"step\": 1, \"loss\": 2}\r\n\r\n{\"step\": 900, \"loss\": 2}\r\n{\"step\": 9");
  const std::string svg = workspace.output_of("plot '<a&b>' b");
  check_text(svg, {"<svg ", "&lt;a&amp;b&gt;", ">800</text>", "</svg>"});
  CHECK(count_of("<polyline", svg) == 5);
  CHECK(count_of("dasharray", svg) == 1);
  CHECK(count_of("nan", svg) == 0);
  workspace.output_of("plot '<a&b>' b --out runs.svg");
  CHECK(contents_of(workspace / "runs.svg") == svg);
}

TEST_CASE("a point lies where its step and value say") {
  const Workspace workspace;
  workspace.write("log", "{\"step\": 0, \"loss\": 0}\n{\"step\": 5, \"loss\": 1.3}\n{\"step\": 10, \"loss\": 5}\n");
  // The chart spans 80 to 820, and 380 up to 60 for 0 to 5.2.
  check_text(workspace.output_of("plot log"), {"points='80.0,380.0 450.0,300.0 820.0,72.3 '"});
}

TEST_CASE("what is no log is refused with its line") {
  const Workspace workspace;
  workspace.write("log", "{\"step\": 1, \"loss\": 2}\nstep 2\n");
  workspace.check_fails(1, "plot log", {"log: line 2"});
  workspace.check_fails(1, "plot line.json", {"line.json: line 1"});
  workspace.check_fails(1, "plot missing", {"missing", "No such file"});
  workspace.check_fails(1, "plot log --out log", {"overwrite"});
}

}  // namespace
}  // namespace lazuli::testing
