// The command line of the `lazuli` executor. It exits with 0, with 1 for bad input or a failed run, or with 2 for wrong
// usage.
#include <cstdio>
#include <exception>

#include "lazuli/backends/device_list.h"
#include "lazuli/base/platform/signals.h"
#include "lazuli/executor/flags.h"
#include "lazuli/io/document.h"

namespace lazuli::executor {
namespace {

/// Returns the exit status. The other ranks of a distributed run may have parsed their flags, and are told of the
/// error.
int report_usage(const CLI::App& app, const CLI::ParseError& failure, const std::vector<std::string>& arguments) {
  if (failure.get_exit_code() == 0) return app.exit(failure);
  const Group group = std::ranges::count(arguments, kDistributedFlag) > 0 ? Group::join().value_or(Group()) : Group();
  group.agree(absl::InvalidArgumentError(failure.what())).IgnoreError();
  if (group.rank() == 0) app.exit(failure);
  return 2;
}

/// Returns the exit status. Of several ranks, only rank 0 prints the error.
int report(const absl::Status& own, const Group& group = {}) {
  const absl::Status status = group.agree(own);
  if (!status.ok() && group.rank() == 0)
    absl::FPrintF(stderr, "lazuli: %s\n", without_raw_bytes(std::string(status.message())));
  return status.ok() ? 0 : 1;
}

int execute(int argc, char** argv) {
  CLI::App app("Runs, trains and examines graph files and ONNX models. Defaults stand in [brackets].", "lazuli");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", absl::StrFormat("lazuli %s, graph format %d, %s", LAZULI_VERSION, kFormatVersion,
                                                    cpu_instruction_set()));
  app.footer(
      "`lazuli COMMAND --help` lists a command's options. For example:\n"
      "  lazuli train net.json --data train.npz --epochs 10 --out net.safetensors\n"
      "  lazuli run net.safetensors --data test.npz --out results.safetensors");

  DeviceFlags device_flags;
  CommonFlags common;
  RunFlags run_flags;
  TrainFlags train_flags;
  BenchFlags bench_flags;
  InspectFlags inspect_flags;
  ConvertFlags convert_flags;
  ExportCFlags export_c_flags;
  ConformanceFlags conformance_flags;
  PlotFlags plot_flags;
  ChessFlags chess_flags;

  const auto add_graph_command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    add_device_flags(command, device_flags);
    add_graph_flags(command, common);
    return command;
  };
  add_run_flags(add_graph_command("run", "Compute a graph's outputs or gradients"), run_flags);
  add_train_flags(add_graph_command("train", "Train a graph and write a checkpoint"), common, train_flags);
  add_bench_flags(add_graph_command("bench", "Time a training or inference step"), bench_flags);
  add_inspect_flags(add_graph_command("inspect", "Show shapes, memory, DeviceOperations and kernels"), inspect_flags);
  add_convert_flags(add_graph_command("convert", "Save an ONNX model as a graph file, or tuned weights as ONNX"),
                    convert_flags);
  add_export_c_flags(add_graph_command("export-c", "Write a network as one C file that needs only libm"),
                     export_c_flags);
  add_plot_flags(*app.add_subcommand("plot", "Draw training logs as SVG"), plot_flags);
  CLI::App& chess = *app.add_subcommand("chess", "Convert positions, score a FEN, and exchange networks with engines");
  add_chess_commands(chess, chess_flags);
  for (const char* name : {"eval", "export", "import"}) add_device_flags(*chess.get_subcommand(name), device_flags);
  add_plugin_flags(*app.add_subcommand("devices", "List the devices, and why a back end is missing"), device_flags);
  CLI::App& check = *app.add_subcommand("conformance", "Check a back end's kernels against the reference");
  add_device_flags(check, device_flags);
  check.add_option("--only", conformance_flags.only, "Run the cases with this in their names [all]")->type_name("TEXT");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    return report_usage(app, failure, {argv, argv + argc});
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }

  if (device_flags.options.threads == 1 && app.get_subcommand("train")->count("--decode-threads") == 0)
    train_flags.recipe.fit.decode_threads = 0;

  const absl::StatusOr<Group> group = train_flags.distributed ? Group::join() : Group();
  if (!group.ok()) return report(group.status());
  device_flags.options.group = train_flags.recipe.trainer.group = *group;

  device_flags.options.allow_absent = app.got_subcommand("inspect");

  const auto command = [&](const Device& device) {
    if (app.got_subcommand("run")) return run(device, common, run_flags);
    if (app.got_subcommand("train")) return train(device, common, train_flags);
    if (app.got_subcommand("bench")) return bench(device, common, bench_flags);
    if (app.got_subcommand("inspect")) return inspect(device, common, inspect_flags);
    if (app.got_subcommand("convert")) return convert(device, common, convert_flags);
    if (app.got_subcommand("export-c")) return export_as_c(device, common, export_c_flags);
    if (app.got_subcommand("plot")) return plot(plot_flags);
    if (chess.got_subcommand("features")) return chess_features(chess_flags);
    if (chess.got_subcommand("convert")) return chess_convert(chess_flags);
    if (chess.got_subcommand("eval")) return chess_eval(device, chess_flags);
    if (chess.got_subcommand("export")) return chess_export(device, chess_flags);
    if (chess.got_subcommand("import")) return chess_import(device, chess_flags);
    return conformance(device, conformance_flags);
  };

  absl::Status status = app.got_subcommand("devices") ? devices(device_flags) : with_device(device_flags, command);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    status.Update(absl::UnavailableError("cannot write to standard output"));
  return report(status, *group);
}

}  // namespace
}  // namespace lazuli::executor

int main(int argc, char** argv) {
  // A file past the size limit and a closed pipe are then errors like a full disk, and cost no training.
  lazuli::platform::ignore_write_signals();
  lazuli::platform::report_lost_pages("lazuli: a file that was in use has been cut off, or can no longer be read\n");
  try {
    return lazuli::executor::execute(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("lazuli: out of memory\n", stderr);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "lazuli: %s\n", failure.what());
  }
  return 1;
}
