// Optimisers, Trainer, and the part of fit() that is not in lazuli/training.py.
#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <chrono>

#include "lazuli/bindings/python/core/running.h"
#include "lazuli/recipe/data_opener.h"

namespace lazuli::python {
namespace {

using OnStep = nb::typed<nb::callable, void(Progress)>;

/// Passes the steps of fit() on to Python. Taking the GIL costs more than a small step, so unless the user has asked
/// for each step, that happens only a few times a second.
class StepRelay {
 public:
  StepRelay(std::optional<OnStep> on_step, std::optional<OnStep> show)
      : on_step_(std::move(on_step)), show_(std::move(show)) {}

  absl::Status after_step(const Progress& progress) {
    loss_sum_ += progress.loss;
    ++loss_count_;
    if (on_step_) call([&] { pass_on(*on_step_, progress); });
    if (show_ && (is_due(last_shown_) || progress.validation_loss || progress.step == progress.total_steps)) {
      Progress since_last = progress;
      since_last.loss = std::exchange(loss_sum_, 0) / std::exchange(loss_count_, 0);
      call([&] { pass_on(*show_, since_last); });
    }
    return raised_ ? absl::CancelledError() : absl::OkStatus();
  }

  /// Runs Python's signal handlers, of which that for Ctrl-C raises KeyboardInterrupt.
  bool should_stop() {
    if (is_due(last_asked_)) {
      call([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    }
    return raised_ != nullptr;
  }

  /// An exception ends the run as a cancellation does, which saves it. Only a failure to save is worth more.
  void finish(const absl::Status& status) const {
    if (raised_ && (status.ok() || absl::IsCancelled(status))) std::rethrow_exception(raised_);
    check(status, Names::kOfFiles);
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// It owns no reference during the call, so a thread that Python ends there has none to give up.
  static void pass_on(const OnStep& callback, const Progress& progress) {
    const nb::handle argument = nb::cast(progress, nb::rv_policy::copy).release();
    const nb::object result = nb::steal(PyObject_CallOneArg(callback.ptr(), argument.ptr()));
    argument.dec_ref();
    if (!result.is_valid()) throw nb::python_error();
  }

  static bool is_due(Clock::time_point& last) {
    const Clock::time_point now = Clock::now();
    if (now - last < std::chrono::milliseconds(100)) return false;
    last = now;
    return true;
  }

  void call(absl::FunctionRef<void()> python) {
    if (!raised_) raised_ = with_gil(python);
  }

  std::optional<OnStep> on_step_;
  std::optional<OnStep> show_;
  Clock::time_point last_shown_ = Clock::now();
  Clock::time_point last_asked_ = Clock::now();
  double loss_sum_ = 0;
  int loss_count_ = 0;
  std::exception_ptr raised_;
};

/// A Trainer that any of Python's threads may call. They take turns.
class SharedTrainer {
 public:
  SharedTrainer(const Graph& graph, const PlaceLike& place, const Optimizer& optimizer, const TrainerOptions& options)
      : trainer_(create(graph.clone(), parameters_at(place, graph, options.seed), optimizer, options)) {}

  /// Only what never changes may be read through this.
  const Trainer& constant_part() const { return trainer_; }

  /// For what a callback of fit() may do too.
  auto use(const auto& work) {
    const auto turn = take_turn(mutex_);
    return without_gil([&] { return work(trainer_); });
  }

  /// For what it may not.
  auto use_alone(const auto& work) {
    const auto turn = take_turn(mutex_);
    if (std::exchange(is_busy_, true)) throw std::runtime_error("the trainer is in the middle of fit()");
    const absl::Cleanup done = [&] { is_busy_ = false; };
    return without_gil([&] { return work(trainer_); });
  }

  double step(const ArraysLike& batch) {
    const Arrays inputs = to_arrays(batch.object, trainer_.program().inputs(), trainer_.graph().optional_inputs());
    const auto turn = take_turn(mutex_);
    // Binding gives up the last batch, which is Python's.
    if (!is_busy_) check(trainer_.bind(inputs));
    return check(use_alone([&](Trainer& trainer) -> absl::StatusOr<double> {
      LZ_RETURN_IF_ERROR(trainer.step());
      return trainer.loss();
    }));
  }

  void fit(const DataLike& data, const std::optional<DataLike>& validation, FitOptions options, StepRelay& relay) {
    for (const std::string& metric : options.metrics) {
      if (!trainer_.graph().find(metric).valid())
        check(error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(metric)));
    }
    DataOpener opener;
    const DataOpener::Opened training = open(data.object, opener);
    if (training.shuffle_buffer > 0) options.shuffle_buffer = training.shuffle_buffer;
    if (validation) options.validation = open(validation->object, opener).data;
    options.on_step = [&](const Progress& progress) { return relay.after_step(progress); };
    options.should_stop = [&] { return relay.should_stop(); };
    relay.finish(use_alone([&](Trainer& trainer) { return lazuli::fit(trainer, training.data, options); }));
  }

 private:
  static Trainer create(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                        const TrainerOptions& options) {
    return check(without_gil([&] { return Trainer::create(graph, parameters, optimizer, options); }));
  }

  /// A mapping of arrays, or a list of files.
  DataOpener::Opened open(nb::handle data, DataOpener& opener) const {
    const Graph& graph = trainer_.graph();
    const std::vector<NamedType>& required = trainer_.program().inputs();
    if (nb::hasattr(data, "keys")) {
      // A metric may read inputs that the loss does not.
      std::vector<NamedType> others = graph.optional_inputs();
      for (const TensorRef& input : graph.inputs()) {
        if (std::ranges::count(required, input.name(), &NamedType::name) == 0)
          others.push_back({input.name(), input.type()});
      }
      return {Data(to_arrays(data, required, others))};
    }

    std::vector<std::filesystem::path> files(1);
    if (!nb::try_cast(data, files[0]) && !nb::try_cast(data, files))
      raise_type_error("a dict of arrays, or paths", data);
    return check(without_gil([&] { return opener.open({{files}}, {}, graph, required); }), Names::kOfFiles);
  }

  Trainer trainer_;
  std::recursive_mutex mutex_;
  bool is_busy_ = false;
};

template <typename Settings>
void bind_adam(nb::module_& module, const char* name, const char* doc) {
  const Settings usual;
  module.def(
      name,
      [](double rate, double beta1, double beta2, double epsilon, double weight_decay) -> Optimizer {
        return Settings{rate, beta1, beta2, epsilon, weight_decay};
      },
      "rate"_a = usual.rate, nb::kw_only(), "beta1"_a = usual.beta1, "beta2"_a = usual.beta2,
      "epsilon"_a = usual.epsilon, "weight_decay"_a = usual.weight_decay, doc);
}

void bind_optimizers(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer", "What Sgd, AdamW and the others return.")
      .def_ro("name", &Optimizer::name)
      .def_rw("rate", &Optimizer::rate)
      .def_rw("weight_decay", &Optimizer::weight_decay)
      .def_rw("clamp", &Optimizer::clamp, "Each update is followed by clamping the weights to plus or minus this.");
  module.def(
      "Sgd",
      [](double rate, double momentum, double weight_decay) -> Optimizer { return Sgd{rate, momentum, weight_decay}; },
      "rate"_a = Sgd().rate, nb::kw_only(), "momentum"_a = Sgd().momentum, "weight_decay"_a = Sgd().weight_decay,
      "As PyTorch's.");
  bind_adam<Adam>(module, "Adam", "As PyTorch's, which adds weight_decay * weight to the gradient.");
  bind_adam<AdamW>(module, "AdamW", "As PyTorch's.");
  bind_adam<SparseAdam>(module, "SparseAdam", "Adam that leaves alone the rows of a table that are not in the batch.");
  bind_adam<RAdam>(module, "RAdam", "As PyTorch's rectified Adam.");
  bind_adam<Ranger>(module, "Ranger", "RAdam with AdamW's decay, and a lookahead every six steps.");
  bind_adam<BulletAdamW>(module, "BulletAdamW", "The AdamW of the chess trainer bullet, which clamps the weights.");

  nb::class_<Schedule>(module, "Schedule", "How the rate changes over a run.")
      .def(
          "__init__",
          [](Schedule* self, std::string_view kind, int64_t warmup, double final_rate, std::optional<int64_t> steps,
             double factor) {
            const auto* const found = std::ranges::find(Schedule::kNames, kind);
            if (found == Schedule::kNames.end())
              check(invalid("the kind must be one of %s", quoted_list(Schedule::kNames)));
            new (self) Schedule{static_cast<Schedule::Kind>(found - Schedule::kNames.begin()), warmup, final_rate,
                                steps, factor};
          },
          "kind"_a = "constant", nb::kw_only(), "warmup"_a = 0, "final_rate"_a = 0.0, "steps"_a = nb::none(),
          "factor"_a = Schedule().factor,
          "'linear', 'cosine' and 'exponential' end at `final_rate` after `steps` steps, by default the run's. 'step' "
          "multiplies\n"
          "the rate by `factor` after every `steps` steps.");

  using Number = std::optional<double>;
  nb::class_<ParameterSettings>(module, "ParameterSettings",
                                "Overrides the optimiser for the parameters that a pattern matches.")
      .def(
          "__init__",
          [](ParameterSettings* self, const std::string& pattern, Number rate_factor, Number weight_decay, Number clamp,
             std::optional<bool> frozen) {
            new (self) ParameterSettings{pattern, rate_factor, weight_decay, clamp, frozen};
          },
          "pattern"_a, nb::kw_only(), "rate_factor"_a = nb::none(), "weight_decay"_a = nb::none(),
          "clamp"_a = nb::none(), "frozen"_a = nb::none());
}

void bind_trainer(nb::module_& module) {
  using Strings = const std::vector<std::string>&;
  using File = const std::filesystem::path&;
  nb::class_<SharedTrainer>(module, "Trainer",
                            "The forward pass, the backward pass and the optimiser, compiled as one program.")
      .def(
          "__init__",
          [](SharedTrainer* self, const Graph& graph, const PlaceLike& place, const std::optional<Optimizer>& optimizer,
             Strings outputs, uint64_t seed, const std::string& loss, Strings parameters,
             const std::vector<ParameterSettings>& settings, std::optional<double> clip_norm, int64_t parts,
             const DTypeLike& precision) {
            const TrainerOptions options = {.outputs = outputs,
                                            .seed = seed,
                                            .loss = loss,
                                            .parameters = parameters,
                                            .settings = settings,
                                            .clip_norm = clip_norm,
                                            .parts = parts,
                                            .precision = to_dtype(precision.object)};
            new (self) SharedTrainer(graph, place, optimizer.value_or(AdamW()), options);
          },
          "graph"_a, "device"_a = "cpu", "optimizer"_a = nb::none(), nb::kw_only(), "outputs"_a = nb::tuple(),
          "seed"_a = 0, "loss"_a = "", "parameters"_a = nb::tuple(), "settings"_a = nb::tuple(),
          "clip_norm"_a = nb::none(), "parts"_a = 1, "precision"_a = "f32",
          "`device` may also be Parameters, which it then trains. The optimiser is AdamW by default. `outputs` are "
          "tensors to compute\n"
          "in each step too, `parameters` are patterns for the only ones to train, and `parts` cuts each batch to save "
          "memory.")
      .def("step", &SharedTrainer::step, "batch"_a,
           "Updates the parameters, and returns the loss before that. After an exception nothing has changed.")
      .def(
          "read",
          [](SharedTrainer& self, const std::string& output) {
            return to_numpy(check(self.use([&](Trainer& trainer) { return trainer.read(output); })));
          },
          "output"_a, "One of `outputs`, as the last step has computed it.")
      .def_prop_rw(
          "rate", [](SharedTrainer& self) { return self.use([](Trainer& trainer) { return trainer.rate(); }); },
          [](SharedTrainer& self, double rate) {
            check(self.use([&](Trainer& trainer) { return trainer.set_rate(rate); }));
          },
          "That of the next step.")
      .def_prop_ro("steps",
                   [](SharedTrainer& self) { return self.use([](Trainer& trainer) { return trainer.steps(); }); })
      .def_prop_ro("loss",
                   [](SharedTrainer& self) { return self.use([](Trainer& trainer) { return trainer.loss(); }); })
      .def_prop_ro("parameters", [](const SharedTrainer& self) { return self.constant_part().parameters(); })
      .def_prop_ro(
          "graph", [](const SharedTrainer& self) { return self.constant_part().graph().clone(); },
          "A copy of its graph.")
      .def(
          "save",
          [](SharedTrainer& self, File path) {
            check(self.use([&](Trainer& trainer) { return trainer.save(path); }), Names::kOfFiles);
          },
          "path"_a, "Writes a checkpoint, which is a graph file that also has the optimiser's state.")
      .def(
          "restore",
          [](SharedTrainer& self, File path) {
            check(self.use_alone([&](Trainer& trainer) { return trainer.restore(path); }), Names::kOfFiles);
          },
          "path"_a, "Continues from a checkpoint.");
}

void bind_fit(nb::module_& module) {
  nb::class_<Progress>(module, "Progress", "Where a run stands after a step.")
      .def_ro("step", &Progress::step)
      .def_ro("total_steps", &Progress::total_steps)
      .def_ro("epoch", &Progress::epoch)
      .def_ro("loss", &Progress::loss)
      .def_ro("rate", &Progress::rate)
      .def_ro("validation_loss", &Progress::validation_loss, "It is None unless validation followed this step.")
      .def_ro("metrics", &Progress::metrics)
      .def_ro("samples_per_second", &Progress::samples_per_second)
      .def_ro("seconds_left", &Progress::seconds_left);

  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("batch", &FitOptions::batch)
      .def_rw("epochs", &FitOptions::epochs)
      .def_rw("steps", &FitOptions::steps, nb::arg().none())
      .def_rw("schedule", &FitOptions::schedule, nb::arg().none())
      .def_rw("shuffle", &FitOptions::shuffle)
      .def_rw("seed", &FitOptions::seed)
      .def_rw("validate_every", &FitOptions::validate_every)
      .def_rw("metrics", &FitOptions::metrics)
      .def_rw("checkpoint", &FitOptions::checkpoint)
      .def_rw("checkpoint_every", &FitOptions::checkpoint_every)
      .def_rw("keep", &FitOptions::keep)
      .def_rw("best", &FitOptions::best)
      .def_rw("resume", &FitOptions::resume)
      .def_rw("allow_changes", &FitOptions::allow_changes)
      .def_rw("overwrite", &FitOptions::overwrite);
  module.def(
      "fit",
      [](SharedTrainer& trainer, const DataLike& data, const std::optional<DataLike>& validation,
         const FitOptions& options, const std::optional<OnStep>& on_step, const std::optional<OnStep>& show) {
        StepRelay relay(on_step, show);
        trainer.fit(data, validation, options, relay);
      },
      "trainer"_a, "data"_a, "validation"_a.none(), "options"_a, "on_step"_a.none(), "show"_a.none());
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_optimizers(module);
  bind_trainer(module);
  bind_fit(module);
}

}  // namespace lazuli::python
