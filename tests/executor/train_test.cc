#include <absl/strings/str_split.h>

#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

std::string train(const std::string& flags) { return "train line.json --data data.safetensors " + flags; }

std::vector<double> logged(const Workspace& workspace, const char* key) {
  std::vector<double> values;
  for (const auto line : absl::StrSplit(contents_of(workspace / "log.jsonl"), '\n', absl::SkipEmpty())) {
    const auto entry = nlohmann::json::parse(line);
    if (entry.contains(key)) values.push_back(entry[key]);
  }
  return values;
}

TEST_CASE("train writes a checkpoint that runs, and logs the objective before each update") {
  const Workspace workspace;
  const Outcome outcome = workspace.lazuli(
      train("--out t.safetensors --steps 1 --optimizer sgd --lr 0.03 --log log.jsonl --valid data.safetensors"));
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  check_text(outcome.err, {"step 1/1", "loss 1.667", "validation 1.477", "samples/s"});
  CHECK(logged(workspace, "loss").at(0) == doctest::Approx(5 / 3.0));
  // The gradients are -8/3 and -2/3.
  check_values(workspace.tensor("t.safetensors", "w", {}), {2.08});
  check_values(workspace.tensor("t.safetensors", "b", {}), {1.02});
  CHECK(logged(workspace, "validation_loss").at(0) == doctest::Approx((0.1 * 0.1 + 1.18 * 1.18 + 1.74 * 1.74) / 3));
  check_text(workspace.output_of("run t.safetensors --data data.safetensors"), {" 3.1 5.18 7.26\n"});
}

TEST_CASE("--metric reports a tensor's mean over the validation data") {
  const Workspace workspace;
  const Outcome outcome =
      workspace.lazuli(train("--out t.safetensors --lr 0 --log log.jsonl --valid data.safetensors --metric y"));
  check_text(outcome.err, {" y 5 "});
  check_text(contents_of(workspace / "log.jsonl"), {R"("metrics":{"y":5.0})"});
  workspace.check_fails(1, train("--out t.safetensors --valid data.safetensors --metric z"), {"the metrics", "\"z\""});
  workspace.check_fails(2, train("--out t.safetensors --metric y"), {"--valid"});
}

TEST_CASE("adamw takes its rate, decay and epsilon from the flags") {
  const Workspace workspace;
  workspace.output_of(train("--out t.safetensors --steps 1 --lr 0.1 --weight-decay 0.5 --epsilon 1"));
  check_values(workspace.tensor("t.safetensors", "w", {}), {2 * 0.95 + 0.1 * (8 / 3.0) / (8 / 3.0 + 1)});
}

TEST_CASE("flags set the treatment of each parameter, the clipping and the schedule") {
  const Workspace workspace;
  const auto check_step = [&](const std::string& flags, double w, double b) {
    workspace.output_of(train("--out t.safetensors --steps 1 --optimizer sgd --lr 0.3 " + flags));
    check_values(workspace.tensor("t.safetensors", "w", {}), {w});
    check_values(workspace.tensor("t.safetensors", "b", {}), {b});
  };
  check_step("--accumulate 2", 2.8, 1.2);
  check_step("--lr-factor w=0.5 --weight-decay b=1", 2.4, 0.9);
  check_step("--clamp 1.1 --clamp w=inf", 2.8, 1.1);
  check_step("--freeze 'w*' --clip-norm 0.1", 2, 1.03);
  check_step("--warmup 2", 2.4, 1.1);
  must(save_arrays(workspace / "w.safetensors", {{"w", filled({}, 5)}}));
  check_step("--init w.safetensors --freeze '*'", 5, 1);
  check_text(contents_of(workspace / ".err"), {"lacks", "\"b\""});

  workspace.output_of(
      train("--out t.safetensors --steps 3 --lr 1 --schedule step --decay-steps 2 --decay-factor 0.5 --log log.jsonl"));
  CHECK(logged(workspace, "rate") == std::vector<double>{1, 1, 0.5});

  workspace.check_fails(1, train("--out t.safetensors --freeze v"), {"\"v\""});
  workspace.check_fails(2, train("--out t.safetensors --lr-factor 2"), {"PATTERN=X"});
  workspace.check_fails(2, train("--out t.safetensors --final-lr 0"), {"--final-lr", "constant"});
  workspace.check_fails(2, train("--out t.safetensors --schedule step"), {"--decay-steps"});
}

TEST_CASE("--resume goes on to the same total, and the log has each step once") {
  const Workspace workspace;
  workspace.output_of(train("--out whole.safetensors --batch 2 --epochs 3"));
  const std::string resumed = train("--out resumed.safetensors --batch 2 --resume --log log.jsonl --steps ");
  workspace.output_of(resumed + "3");
  workspace.write("log.jsonl", contents_of(workspace / "log.jsonl") + "{\"step\":4}\n{\"st");  // As after a kill.
  workspace.output_of(resumed + "6");
  workspace.output_of(resumed + "6");
  CHECK(contents_of(workspace / "resumed.safetensors") == contents_of(workspace / "whole.safetensors"));
  CHECK(logged(workspace, "step") == std::vector<double>{1, 2, 3, 4, 5, 6});

  workspace.output_of(train("--out whole.safetensors --steps 5 --log log.jsonl --log-every 2"));
  CHECK(logged(workspace, "step") == std::vector<double>{2, 4, 5});
}

TEST_CASE("a run that diverges names the step, and its last checkpoint is finite") {
  const Workspace workspace;
  workspace.check_fails(1, train("--out t.safetensors --steps 9 --optimizer sgd --lr 1e15 --checkpoint-every 1"),
                        {"step 3", "not finite"});
  CHECK(std::isfinite(workspace.tensor("t.safetensors", "w", {}).values()[0]));
}

TEST_CASE("train finds a bad output before it starts") {
  const Workspace workspace;
  const std::string endless = " --steps 1000000000000";
  workspace.check_fails(1, train("--out nowhere/t.safetensors" + endless), {"nowhere"});
  workspace.check_fails(1, train("--out t.safetensors --log nowhere/log" + endless), {"nowhere/log"});
  workspace.check_fails(1, train("--out t.safetensors --trace nowhere/trace" + endless), {"nowhere/trace"});
  workspace.check_fails(1, train("--out " + std::string(300, 'n') + endless), {"name too long"});
  workspace.check_fails(1, train("--out tuned.onnx" + endless), {"tuned.onnx", "safetensors", "convert --original"});
  workspace.check_fails(1, train("--out t.safetensors --log log.csv" + endless), {"log.csv", "JSON"});
}

}  // namespace
}  // namespace lazuli::testing
