// The command line of the `lazuli` executor. It exits with 0, with 1 for bad input or a failed run, or with 2 for wrong
// usage.
#include <absl/strings/numbers.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <exception>

#include "lazuli/executor/commands.h"

namespace lazuli::executor {
namespace {

/// Decimal, where CLI11 on its own would read 010 as octal, wrap a negative seed and cap a number that is too long.
template <typename T>
CLI::Validator at_least(T least) {
  const auto normalize = [least](std::string& text) {
    T value = 0;
    if (!absl::SimpleAtoi(text, &value) || value < least)
      return absl::StrFormat("%s is not a whole number from %d", text, least);
    text = std::to_string(value);
    return std::string();
  };
  return {normalize, ""};
}

template <typename Target, typename T = int64_t>
CLI::Option* add_count(CLI::App& command, const char* name, Target& target, std::type_identity_t<T> least,
                       const char* help) {
  return command.add_option(name, target, help)->transform(at_least<T>(least))->type_name("N");
}

template <typename Path>
CLI::Option* add_file(CLI::App& command, const char* name, Path& target, const char* help) {
  const auto set = [&target](const std::string& path) { target = path; };
  const auto refuse_empty = [](const std::string& path) { return path.empty() ? "the file name is empty" : ""; };
  return command.add_option_function<std::string>(name, set, help)->check(refuse_empty)->type_name("FILE");
}

constexpr const char* kCommonGroup = "Common options";

/// A command that looks at back ends.
CLI::App& add_command(CLI::App& app, const char* name, const char* help, DeviceFlags& flags) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("--plugin", flags.plugins, "Load a back end from a shared library; may repeat")
      ->type_name("LIBRARY")
      ->allow_extra_args(false)
      ->group(kCommonGroup);
  add_count<int, int>(command, "--threads", flags.options.threads, 1, "CPU threads [all that the process may use]")
      ->group(kCommonGroup);
  return command;
}

void add_device_flags(CLI::App& command, DeviceFlags& flags) {
  for (CLI::Option* option : {
           command.add_option("--device", flags.name, "One of `lazuli devices` [cpu]")->type_name("NAME"),
           command.add_flag("--tf32", flags.options.allow_tf32, "Let CUDA's matrix products round inputs to 10 bits"),
           command.add_flag("--profile", flags.options.profile, "Print each kernel's time, bytes and FLOP/s"),
           add_file(command, "--trace", flags.trace, "Write the kernels' runs as JSON that Perfetto opens"),
       }) {
    option->group(kCommonGroup);
  }
}

void add_graph_flags(CLI::App& command, CommonFlags& flags) {
  add_file(command, "GRAPH", flags.graph, "A graph file, .json or .safetensors, or a checkpoint")->required();
  add_count<uint64_t, uint64_t>(command, "--seed", flags.seed, 0, "For initial parameters and shuffling [0]")
      ->group(kCommonGroup);
  command
      .add_option("-O", flags.optimization,
                  "-O0 runs the DeviceOperations one by one, with no rewriting, fusion or reuse")
      ->check(CLI::Range(0, 1).description(""))
      ->type_name("0|1")
      ->group(kCommonGroup);
}

void add_run_flags(CLI::App& command, RunFlags& flags) {
  add_file(command, "--data", flags.data, "A .safetensors or .npz file with a tensor for each input");
  const auto check_assignment = [](const std::string& text) {
    return text.find('=') == std::string::npos ? "expected NAME=FILE.npy" : "";
  };
  command.add_option("--input", flags.inputs, "One input, in place of the data's; may repeat")
      ->check(check_assignment)
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  add_file(command, "--out", flags.out, "Write the results as safetensors [print a summary]");
  command.add_option("--output", flags.outputs, "A tensor to compute; may repeat [the graph's outputs]")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_flag("--grads", flags.grads, "Add the objective's gradient, as NAME.grad, for each trainable parameter");
  add_count(command, "--batch", flags.batch, 1, "Take this many samples at a time, to save memory [all]");
}

void add_train_flags(CLI::App& command, TrainFlags& flags) {
  add_file(command, "--data", flags.data, "A .safetensors or .npz file with a tensor for each input")->required();
  add_file(command, "--out", flags.fit.checkpoint, "The checkpoint to write, which is also a graph file")->required();
  CLI::Option* const valid = add_file(command, "--valid", flags.valid, "Data whose loss is reported after each epoch");
  command.add_option("--metric", flags.fit.metrics, "A tensor whose mean over --valid is reported too; may repeat")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->needs(valid);
  CLI::Option* const epochs = add_count(command, "--epochs", flags.fit.epochs, 0, "Passes over the data [1]");
  add_count(command, "--steps", flags.fit.steps, 0, "The total of steps, in place of --epochs")->excludes(epochs);
  add_count(command, "--batch", flags.fit.batch, 1, "Samples a step; an epoch's last batch may be short [128]");
  command.add_option("--optimizer", flags.optimizer, "[adamw]")
      ->check(CLI::IsMember({"adamw", "sgd"}))
      ->type_name("NAME");
  command.add_option("--lr", flags.rate, "The learning rate [adamw 0.001, sgd 0.01]")->type_name("X");
  command.add_option("--weight-decay", flags.weight_decay, "[adamw 0.01, sgd 0]")->type_name("X");
  command.add_option("--epsilon", flags.epsilon, "For adamw [1e-8]")->type_name("X");
  command.add_option("--momentum", flags.momentum, "For sgd [0.9]")->type_name("X");
  command.add_flag_callback("--no-shuffle", [&flags] { flags.fit.shuffle = false; }, "Follow the file's order");
  add_file(command, "--log", flags.log, "Write the step, loss and more as a line of JSON each step");
  add_count(command, "--log-every", flags.log_every, 1, "Log only every Nth step [1]");
  add_count(command, "--checkpoint-every", flags.fit.checkpoint_every, 1, "Also write --out every N steps");
  command.add_flag("--resume", flags.fit.resume, "Go on from --out if it exists, up to the same total of steps");
  command.callback([&flags] {
    const bool is_sgd = flags.optimizer == "sgd";
    if (is_sgd ? flags.epsilon : flags.momentum) {
      throw CLI::ValidationError(is_sgd ? "--epsilon" : "--momentum", flags.optimizer + " has no such setting");
    }
  });
}

void add_mode(CLI::App& command, std::string& mode, const char* help) {
  command.add_option("--mode", mode, help)->check(CLI::IsMember({"train", "infer"}))->type_name("MODE");
}

void add_bench_flags(CLI::App& command, BenchFlags& flags) {
  add_file(command, "--data", flags.data, "A data file, whose first samples make the batch")->required();
  add_mode(command, flags.mode, "The loss, backward and AdamW; or the outputs [train]");
  add_count(command, "--batch", flags.batch, 1, "Samples a step; the data repeats if it has fewer [all]");
  command.add_flag("--json", flags.json, "Print a line of JSON, with seconds_per_step");
}

void add_inspect_flags(CLI::App& command, InspectFlags& flags) {
  add_mode(command, flags.mode, "Which program to show [infer]");
  add_count(command, "--batch", flags.batch, 0, "The batch size to give the memory for [128]");
  CLI::Option* const graphviz =
      command.add_flag("--graphviz", flags.graphviz, "Print only the graph, in the DOT language");
  command.add_flag("--operations", flags.operations, "Also list the DeviceOperations")->excludes(graphviz);
  command.add_flag("--kernels", flags.kernels, "Also list the fused kernels")->excludes(graphviz);
}

int execute(int argc, char** argv) {
  CLI::App app("Runs, trains and examines Lazuli graph files. Defaults stand in [brackets].", "lazuli");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", "lazuli " LAZULI_VERSION);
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
  ConformanceFlags conformance_flags;
  const auto add_graph_command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = add_command(app, name, help, device_flags);
    add_device_flags(command, device_flags);
    add_graph_flags(command, common);
    return command;
  };
  add_run_flags(add_graph_command("run", "Compute a graph's outputs or gradients"), run_flags);
  add_train_flags(add_graph_command("train", "Train a graph and write a checkpoint"), train_flags);
  add_bench_flags(add_graph_command("bench", "Time a training or inference step"), bench_flags);
  add_inspect_flags(add_graph_command("inspect", "Show shapes, memory, DeviceOperations and kernels"), inspect_flags);
  add_command(app, "devices", "List the devices, and why a back end is missing", device_flags);
  CLI::App& check = add_command(app, "conformance", "Check a back end's kernels against the reference", device_flags);
  add_device_flags(check, device_flags);
  check.add_option("--only", conformance_flags.only, "Run the cases with this in their names [all]")->type_name("TEXT");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    return app.exit(failure) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }

  const auto command = [&](const Device& device) {
    if (app.got_subcommand("run")) return run(device, common, run_flags);
    if (app.got_subcommand("train")) return train(device, common, train_flags);
    if (app.got_subcommand("bench")) return bench(device, common, bench_flags);
    if (app.got_subcommand("inspect")) return inspect(device, common, inspect_flags);
    return conformance(device, conformance_flags);
  };
  absl::Status status = app.got_subcommand("devices") ? devices(device_flags) : with_device(device_flags, command);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    status.Update(absl::UnavailableError("cannot write to standard output"));
  if (!status.ok()) absl::FPrintF(stderr, "lazuli: %s\n", status.message());
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace lazuli::executor

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file past the size limit is then an error like a full disk.
  try {
    return lazuli::executor::execute(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("lazuli: out of memory\n", stderr);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "lazuli: %s\n", failure.what());
  }
  return 1;
}
