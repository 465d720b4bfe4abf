#include "Outputs.h"
#include "fp8/Support/System.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;

static bool isSafetensors(StringRef path) {
  return path.ends_with(".safetensors");
}

Error runner::checkWritable(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  std::error_code error = fs::is_directory(path)
                              ? std::make_error_code(std::errc::is_a_directory)
                              : fs::access(folder.empty() ? "." : folder + "/.",
                                           fs::AccessMode::Write);
  return error ? makeError("cannot write '{0}': {1}", path, error.message())
               : Error::success();
}

/// A result that is fed back has its argument's name, so that a file of
/// results is an input with which a later run goes on.
static Error addResult(Output &output, size_t index, const Step &step,
                       ArrayRef<Input> inputs) {
  SmallVector<StringRef> names;
  for (auto [input, argument] : llvm::zip_equal(inputs, step.arguments))
    if (input.result == index)
      names.push_back(argument.name);
  if (names.empty() || !isSafetensors(output.path))
    names = {step.results[index].name};
  for (StringRef name : names)
    if (!output.results.emplace(name, index).second)
      return makeError("two results have the name '{0}'", name);
  return Error::success();
}

/// `[result=]@path` or `[result=]-`. `next` is the result after the last one.
static Expected<Output> planOutput(const Step &step, ArrayRef<Input> inputs,
                                   StringRef flag, size_t &next) {
  auto [key, path] = flag.split('@');
  if (path.empty() && key.consume_back("-"))
    path = "-";
  if (path.empty() || !(key.empty() || key.consume_back("=")))
    return makeError("expected [RESULT=]@FILE or [RESULT=]-");
  size_t first = 0, end = step.results.size();
  if (!key.empty() || !isSafetensors(path)) {
    if (Error error =
            findParameter(step.results,
                          key.empty() ? std::to_string(next) : key.str(),
                          "result")
                .moveInto(first))
      return error;
    next = end = first + 1;
  }
  Output output{path, {}};
  for (size_t index : llvm::seq(first, end))
    if (Error error = addResult(output, index, step, inputs))
      return error;
  return output;
}

Expected<std::vector<Output>> runner::planOutputs(const Step &step,
                                                  ArrayRef<Input> inputs,
                                                  ArrayRef<std::string> flags) {
  std::vector<Output> outputs;
  size_t next = 0;
  for (StringRef flag : flags) {
    Expected<Output> output = planOutput(step, inputs, flag, next);
    if (!output)
      return makeError("--output={0}: {1}", flag, toString(output.takeError()));
    if (output->path != "-")
      if (Error error = checkWritable(output->path))
        return error;
    outputs.push_back(std::move(*output));
  }
  return outputs;
}

static void print(StringRef name, const ArrayView &array, size_t limit) {
  llvm::outs() << name << ": " << array.describe() << " = ";
  array.print(llvm::outs(), limit);
  llvm::outs() << "\n";
}

Error runner::writeOutputs(const Step &step, ArrayRef<Output> outputs) {
  HeldOutputs held;
  for (const Output &output : outputs) {
    std::map<std::string, ArrayView> arrays;
    for (const auto &[name, index] : output.results)
      arrays[name] = step.values[index];
    if (output.path == "-")
      print(arrays.begin()->first, arrays.begin()->second, SIZE_MAX);
    else
      cantFail(HeldOutputs::add(output.path,
                                isSafetensors(output.path)
                                    ? encodeSafetensors(arrays)
                                    : encodeNpy(arrays.begin()->second)));
  }
  return held.write();
}

void runner::printSummary(const Step &step) {
  for (auto [result, value] : llvm::zip_equal(step.results, step.values))
    print(result.name, value, 64);
}

static Error checkSame(ArrayRef<Parameter> ours, ArrayRef<Parameter> theirs,
                       StringRef kind) {
  if (ours.size() != theirs.size())
    return makeError("--compare: expected a module with {0} {1}s, but got {2}",
                     ours.size(), kind, theirs.size());
  for (size_t i : llvm::seq(ours.size()))
    if (ours[i].describe() != theirs[i].describe())
      return makeError("--compare: expected {0} {1} to be {2}, but got {3}",
                       kind, i, ours[i].describe(), theirs[i].describe());
  return Error::success();
}

Error runner::checkComparable(const Step &step, const Step &reference) {
  if (Error error = checkSame(step.arguments, reference.arguments, "argument"))
    return error;
  return checkSame(step.results, reference.results, "result");
}

namespace {
struct Difference {
  /// The norm of the difference over the norm of the reference.
  double relative = 0;
  double largest = 0;
};
} // namespace

/// A NaN or an infinity is an infinite error, unless both arrays have it.
static Difference measure(const ArrayView &got, const ArrayView &expected) {
  constexpr Difference kInfinite{INFINITY, INFINITY};
  if (got.shape != expected.shape)
    return kInfinite;
  long double error = 0, norm = 0;
  double largest = 0;
  for (size_t i : llvm::seq(got.getNumElements())) {
    double x = got.type->read(got.at(i)), y = got.type->read(expected.at(i));
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (x != y && !(std::isnan(x) && std::isnan(y)))
        return kInfinite;
      continue;
    }
    error += static_cast<long double>(x - y) * (x - y);
    norm += static_cast<long double>(y) * y;
    largest = std::max(largest, std::abs(x - y));
  }
  return {error == 0 ? 0 : static_cast<double>(std::sqrt(error / norm)),
          largest};
}

Error runner::compare(const Step &step, const Step &reference,
                      std::optional<double> tolerance) {
  double worst = 0;
  StringRef worstName;
  for (auto [result, got, expected] :
       llvm::zip_equal(step.results, step.values, reference.values)) {
    Difference difference = measure(got, expected);
    llvm::outs() << result.name
                 << llvm::format(
                        ": relative error %.3g, largest difference %.3g\n",
                        difference.relative, difference.largest);
    if (difference.relative > worst) {
      worst = difference.relative;
      worstName = result.name;
    }
  }
  if (!tolerance || worst <= *tolerance)
    return Error::success();
  return makeError("the relative error of '{0}' is above --tolerance",
                   worstName);
}
