// The loop over steps.

#include "fp8/Runner/Runner.h"
#include "Lower.h"
#include "Outputs.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/TargetSelect.h"
#include <chrono>
#include <csignal>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Error;
using llvm::Expected;

static volatile std::sig_atomic_t isInterrupted = false;

/// The first signal lets the step finish, so that the work is kept.
static void catchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { isInterrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (int signal : {SIGINT, SIGTERM})
    sigaction(signal, &action, nullptr);
}

static std::string makeAbsolute(StringRef path) {
  SmallString<128> full(path);
  (void)llvm::sys::fs::make_absolute(full);
  llvm::sys::path::remove_dots(full, /*remove_dot_dot=*/true);
  return full.str().str();
}

static bool updatesState(const Fp8State *state) {
  llvm::json::Value layout =
      cantFail(llvm::json::parse(fp8StateGetLayout(state)));
  return layout.getAsObject()->getBoolean("updates").value_or(true);
}

namespace {
class Session {
public:
  explicit Session(const Request &request)
      : request(request), numSteps(request.steps.value_or(1)) {}

  Error prepare(MLIRContext &context) {
    if (Error error = Step::compile(context, request.module, request.entry)
                          .moveInto(step))
      return error;
    if (Error error =
            bindInputs(*step, request.inputs, request.feeds).moveInto(inputs))
      return error;
    if (Error error =
            planOutputs(*step, inputs, request.outputs).moveInto(outputs))
      return error;
    if (Error error = checkFilesDiffer())
      return error;
    if (Error error = loadState())
      return error;
    if (!request.report.empty())
      if (Error error = step->getReport().takeError())
        return error;
    if (request.compare.empty())
      return Error::success();
    if (Error error = Step::compile(context, request.compare, request.entry)
                          .moveInto(reference))
      return error;
    return checkComparable(*step, *reference);
  }

  Error run() {
    catchInterrupts();
    start = shown = Clock::now();
    do {
      for (Step *module : {step.get(), reference.get()})
        if (Error error = module ? advance(*module) : Error::success()) {
          llvm::errs() << (isLineOpen ? "\n" : "");
          return makeError("step {0} of '{1}' failed: {2}", done + 1,
                           module == step.get() ? request.module
                                                : request.compare,
                           toString(std::move(error)));
        }
      ++done;
      showProgress(done == numSteps || isInterrupted);
    } while (done < numSteps && !isInterrupted);
    return Error::success();
  }

  Error finish() {
    if (Error error = writeOutputs(*step, outputs))
      return error;
    if (!request.state.empty() && updatesState(step->getState()))
      if (Error error =
              toError(fp8StateSave(step->getState(), request.state.c_str())))
        return error;
    if (Error error = writeReport())
      return error;
    if (done < numSteps)
      return makeError("interrupted; the outputs and the state are those of "
                       "step {0}",
                       done);
    if (reference)
      return compare(*step, *reference, request.tolerance);
    if (outputs.empty())
      printSummary(*step);
    return Error::success();
  }

private:
  using Clock = std::chrono::steady_clock;

  Error checkFilesDiffer() const {
    llvm::StringSet<> paths;
    SmallVector<StringRef> written{request.state, request.report};
    for (const Output &output : outputs)
      written.push_back(output.path);
    for (StringRef path : written)
      if (!path.empty() && path != "-" &&
          !paths.insert(makeAbsolute(path)).second)
        return makeError("'{0}' would be written twice", path);
    return Error::success();
  }

  /// Statistics get a summary even without a file.
  Error writeReport() const {
    if (request.report.empty() && !step->hasStats)
      return Error::success();
    Expected<std::string> report = step->getReport();
    if (!report)
      return report.takeError();
    Expected<std::string> summary = takeText([&](char **text) {
      return fp8ReportSummarize(report->data(), report->size(), text);
    });
    if (!summary)
      return summary.takeError();
    llvm::errs() << *summary;
    return toError(request.report.empty()
                       ? nullptr
                       : fp8ReportSave(report->data(), report->size(),
                                       request.report.c_str()));
  }

  Error loadState() {
    const std::string &path = request.state;
    Fp8State *state = step->getState();
    if (path.empty())
      return Error::success();
    if (!state)
      return makeError("--state: the module has no scaling state; only "
                       "delayed scaling and calibration keep one");
    if (updatesState(state)) {
      if (Error error = checkWritable(path))
        return error;
      if (!llvm::sys::fs::exists(path)) {
        llvm::errs() << "starting a new state in '" << path << "'\n";
        return Error::success();
      }
    }
    return toError(fp8StateLoad(state, path.c_str()));
  }

  /// Each module is fed its own results.
  Error advance(Step &module) const {
    SmallVector<ArrayView> arguments;
    for (const Input &input : inputs)
      arguments.push_back(done > 0 && input.result
                              ? module.values[*input.result]
                              : input.at(done));
    return module.run(arguments);
  }

  /// The first result that is one float is most likely the loss.
  void showLoss(raw_ostream &os) const {
    auto *loss = llvm::find_if(step->values, [](const ArrayView &value) {
      return value.type->getSemantics && value.getNumElements() == 1;
    });
    if (loss == step->values.end())
      return;
    size_t index = loss - step->values.begin();
    os << ", " << step->results[index].name
       << llvm::format(" = %.6g", loss->type->read(loss->at(0)));
    if (reference && reference->values[index].getNumElements() == 1)
      os << llvm::format(" against %.6g",
                         loss->type->read(reference->values[index].at(0)));
  }

  /// A terminal gets one line that changes, and a log a line now and then.
  void showProgress(bool isLast) {
    using namespace std::chrono_literals;
    raw_ostream &os = llvm::errs();
    Clock::time_point now = Clock::now();
    bool isTerminal = os.is_displayed();
    if (numSteps == 1 ||
        (done > 1 && !isLast && now - shown < (isTerminal ? 100ms : 5000ms)))
      return;
    shown = now;
    std::chrono::duration<double, std::milli> elapsed = now - start;
    os << (isTerminal ? "\r\33[K" : "") << "step " << done << "/" << numSteps
       << llvm::format(", %.1f ms each", elapsed.count() / done);
    showLoss(os);
    isLineOpen = isTerminal && !isLast;
    os << (isLineOpen ? "" : "\n");
  }

  const Request &request;
  std::unique_ptr<Step> step, reference;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  int64_t numSteps, done = 0;
  Clock::time_point start, shown;
  bool isLineOpen = false;
};
} // namespace

static Error checkFlags(const Request &request) {
  if (request.steps.value_or(1) < 1)
    return makeError("--steps must be at least 1, but is {0}", *request.steps);
  if (request.tolerance && request.compare.empty())
    return makeError("--tolerance needs --compare");
  if (request.tolerance && !(*request.tolerance >= 0))
    return makeError("--tolerance must be at least 0");
  if (!request.sharedLibrary.empty() &&
      (request.steps || !request.inputs.empty() || !request.outputs.empty() ||
       !request.feeds.empty() || !request.state.empty() ||
       !request.compare.empty() || !request.report.empty()))
    return makeError("--emit-shared runs nothing, so it takes no other flag "
                     "than --entry");
  StringRef report = request.report;
  if (report.empty())
    return Error::success();
  if (!report.ends_with_insensitive(".html") &&
      !report.ends_with_insensitive(".json"))
    return makeError("--report takes a .html or .json file, but got '{0}'",
                     report);
  return checkWritable(report);
}

Error runner::printState(const std::string &path) {
  Fp8State *state;
  if (Error error = toError(fp8StateCreateFromFile(path.c_str(), &state)))
    return error;
  Expected<std::string> table =
      takeText([&](char **text) { return fp8StateSummarize(state, text); });
  fp8StateDestroy(state);
  if (table)
    llvm::outs() << *table;
  return table.takeError();
}

static Error emitShared(MLIRContext &context, const Request &request) {
  if (Error error = checkWritable(request.sharedLibrary))
    return error;
  Expected<Lowered> lowered = lowerFile(context, request.module, request.entry);
  return lowered ? emitSharedLibrary(*lowered, request.sharedLibrary)
                 : lowered.takeError();
}

Error runner::run(MLIRContext &context, const Request &request) {
  if (Error error = checkFlags(request))
    return error;
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  if (!request.sharedLibrary.empty())
    return emitShared(context, request);
  Session session(request);
  if (Error error = session.prepare(context))
    return error;
  if (Error error = session.run())
    return error;
  return session.finish();
}
