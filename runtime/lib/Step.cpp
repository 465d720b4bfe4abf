// A compiled step: its signature, its state, and the results of its last run.

#include "fp8rt/step.h"
#include "File.h"
#include "Json.h"
#include "Module.h"
#include "SharedObject.h"
#include "State.h"
#include "Stats.h"
#include "fp8/Files/Checksum.h"
#include <cstring>
#include <optional>

using namespace fp8rt;
using std::to_string;

struct Fp8StepCode {
  const char *description;
  ModuleEntry entry;
};

namespace {

struct Tensor {
  bool accepts(const Fp8Buffer &buffer) const {
    if (buffer.rank != shape.size() || (buffer.rank && !buffer.shape))
      return false;
    for (size_t i = 0; i < buffer.rank; ++i)
      if (buffer.shape[i] < 0 || (shape[i] >= 0 && shape[i] != buffer.shape[i]))
        return false;
    return true;
  }

  std::string name, type;
  std::vector<int64_t> shape;
};

} // namespace

/// A memref descriptor is two addresses, an offset, the sizes and the strides.
constexpr size_t kDataField = 1, kSizesField = 3;

struct Fp8Step {
  explicit Fp8Step(const Fp8StepCode &code);
  void run(std::vector<Fp8Buffer> inputs, Fp8Buffer *outResults);

  std::optional<SharedObject> library;
  ModuleEntry entry;
  std::vector<Tensor> arguments, results, stateTensors;
  std::optional<Fp8State> state;
  Json report;
  /// The result between the others and the state, if the module has it.
  std::vector<Tensor> statsTensors;
  std::string statsLayout;
  Fp8Stats stats;
  Heap heap;
  std::vector<int64_t> descriptors;
};

static std::vector<Tensor> readTensors(const JsonReader &reader,
                                       const Json &description,
                                       const char *key) {
  std::vector<Tensor> tensors;
  for (const Json &entry : reader.getList(description, key)) {
    tensors.push_back(
        {reader.getText(entry, "name"), reader.getText(entry, "type"), {}});
    for (const Json &size : reader.getList(entry, "shape"))
      tensors.back().shape.push_back(reader.toInteger(size, "a size", -1));
  }
  return tensors;
}

Fp8Step::Fp8Step(const Fp8StepCode &code) : entry(code.entry) {
  JsonReader reader("the step");
  Json description = reader.parse(code.description);
  reader.checkVersion(reader.getInteger(description, "version", 1), 1);
  arguments = readTensors(reader, description, "arguments");
  results = readTensors(reader, description, "results");
  stateTensors = readTensors(reader, description, "state");
  if (description.contains("report"))
    report = reader.parse(reader.getText(description, "report"));
  if (description.contains("stats_layout")) {
    statsLayout = reader.getText(description, "stats_layout");
    if (results.empty() || results.back().type != "f32" ||
        results.back().shape.size() != 2)
      reader.fail("its last result is not its statistics");
    statsTensors.push_back(results.back());
    results.pop_back();
    const std::vector<int64_t> &shape = statsTensors.back().shape;
    stats.check(statsLayout, size_t(shape[0]) * size_t(shape[1]));
  }
  if (stateTensors.empty())
    return;
  state.emplace(
      StateLayout::parse(reader, reader.getText(description, "state_layout")));
  bool fits = stateTensors.size() == fp8StateGetNumBuffers(&*state);
  for (size_t i = 0; fits && i < stateTensors.size(); ++i)
    fits = stateTensors[i].accepts(fp8StateGetBuffer(&*state, i)) &&
           (stateTensors[i].type == "f32" || stateTensors[i].type == "i32");
  if (!fits)
    reader.fail("its state arguments do not fit its state layout");
}

static size_t countElements(const Fp8Buffer &buffer) {
  size_t count = 1;
  for (size_t i = 0; i < buffer.rank; ++i)
    count *= buffer.shape[i];
  return count;
}

static std::string describeShape(const int64_t *shape, size_t rank) {
  std::string text = "[";
  for (size_t i = 0; shape && i < rank; ++i)
    text += (i ? ", " : "") + (shape[i] == -1 ? "?" : to_string(shape[i]));
  return text + "]";
}

static void checkArgument(const Tensor &tensor, const Fp8Buffer &buffer) {
  if (!tensor.accepts(buffer))
    throw Error(FP8_INVALID_ARGUMENT,
                "argument '" + tensor.name + "' must have the shape " +
                    describeShape(tensor.shape.data(), tensor.shape.size()) +
                    ", but has " + describeShape(buffer.shape, buffer.rank));
  if (!buffer.data && countElements(buffer) > 0)
    throw Error(FP8_INVALID_ARGUMENT,
                "argument '" + tensor.name + "' has no data");
}

static std::vector<int64_t> makeDescriptor(const Fp8Buffer &buffer) {
  auto address = reinterpret_cast<int64_t>(buffer.data);
  std::vector<int64_t> fields{address, address, 0};
  fields.resize(kSizesField + 2 * buffer.rank);
  uint64_t stride = 1;
  for (size_t i = buffer.rank; i-- > 0; stride *= buffer.shape[i]) {
    fields[kSizesField + i] = buffer.shape[i];
    fields[kSizesField + buffer.rank + i] = stride;
  }
  return fields;
}

void Fp8Step::run(std::vector<Fp8Buffer> inputs, Fp8Buffer *outResults) {
  for (size_t i = 0; i < arguments.size(); ++i)
    checkArgument(arguments[i], inputs[i]);
  for (size_t i = 0; i < stateTensors.size(); ++i)
    inputs.push_back(fp8StateGetBuffer(&*state, i));
  std::vector<std::vector<int64_t>> described;
  std::vector<const int64_t *> pointers;
  for (const Fp8Buffer &input : inputs)
    pointers.push_back(described.emplace_back(makeDescriptor(input)).data());

  size_t numFields = 0;
  for (const std::vector<Tensor> *list :
       {&results, &statsTensors, &stateTensors})
    for (const Tensor &tensor : *list)
      numFields += kSizesField + 2 * tensor.shape.size();
  std::vector<int64_t> written(numFields);
  Heap allocated;
  runModule(entry, pointers.data(), written.data(), allocated);

  const int64_t *next = written.data();
  auto take = [&](const Tensor &tensor) {
    Fp8Buffer buffer{reinterpret_cast<void *>(next[kDataField]),
                     next + kSizesField, tensor.shape.size()};
    next += kSizesField + 2 * buffer.rank;
    return buffer;
  };
  for (const Tensor &result : results)
    *outResults++ = take(result);
  for (const Tensor &tensor : statsTensors) {
    Fp8Buffer figures = take(tensor);
    stats.add(statsLayout, static_cast<const float *>(figures.data),
              countElements(figures));
  }
  for (size_t i = 0; i < stateTensors.size(); ++i) {
    const Fp8Buffer &kept = inputs[arguments.size() + i];
    std::copy_n(static_cast<const char *>(take(stateTensors[i]).data),
                sizeof(float) * countElements(kept),
                static_cast<char *>(kept.data));
  }
  heap.swap(allocated);
  descriptors.swap(written);
}

Fp8Status *fp8StepCreate(const Fp8StepCode *code, Fp8Step **outStep) {
  return guarded([&] {
    *notNull(outStep, "outStep") = nullptr;
    *outStep = new Fp8Step(*notNull(code, "code"));
  });
}

Fp8Status *fp8StepLoad(const char *path, Fp8Step **outStep) {
  return guarded([&] {
    *notNull(outStep, "outStep") = nullptr;
    // Each step gets a copy of its own: so two steps share no global, and a
    // file that was written anew is not taken for the one loaded before.
    std::string binary = readFile(notNull(path, "path"));
    std::string name = "'" + std::string(path) + "'";
    Error notAStep(FP8_INVALID_ARGUMENT,
                   name + " is not a whole library from fp8-run --emit-shared");
    if (!SharedObject::isWhole(binary))
      throw notAStep;
    if (mlir::fp8::files::isDamaged(binary))
      throw Error(FP8_INVALID_ARGUMENT,
                  name +
                      " is damaged: its checksum does not match its contents");
    SharedObject library(binary, name);
    const auto *code = static_cast<Fp8StepCode *>(library.find("fp8_step"));
    if (!code)
      throw notAStep;
    *outStep = new Fp8Step(*code);
    (*outStep)->library.emplace(std::move(library));
  });
}

void fp8StepDestroy(Fp8Step *step) { delete step; }

static Fp8TensorInfo describe(const std::vector<Tensor> &tensors, size_t i) {
  if (i >= tensors.size())
    return {};
  return {tensors[i].name.c_str(), tensors[i].type.c_str(),
          tensors[i].shape.data(), tensors[i].shape.size()};
}

size_t fp8StepGetNumArguments(const Fp8Step *step) {
  return step ? step->arguments.size() : 0;
}

Fp8TensorInfo fp8StepGetArgument(const Fp8Step *step, size_t index) {
  return step ? describe(step->arguments, index) : Fp8TensorInfo{};
}

size_t fp8StepGetNumResults(const Fp8Step *step) {
  return step ? step->results.size() : 0;
}

Fp8TensorInfo fp8StepGetResult(const Fp8Step *step, size_t index) {
  return step ? describe(step->results, index) : Fp8TensorInfo{};
}

Fp8State *fp8StepGetState(Fp8Step *step) {
  return step && step->state ? &*step->state : nullptr;
}

Fp8Status *fp8StepGetReport(const Fp8Step *step, char **outText) {
  return guarded([&] {
    *notNull(outText, "outText") = nullptr;
    Json report = notNull(step, "step")->report;
    if (!report.is_object())
      throw Error(FP8_INVALID_ARGUMENT,
                  "the module has no report; compile it with fp8-opt "
                  "--fp8-pipeline first");
    if (!step->statsTensors.empty())
      report["stats"] = step->stats.describe();
    *outText = copyText(report.dump(1) + "\n");
  });
}

Fp8Status *fp8StepRun(Fp8Step *step, const Fp8Buffer *arguments,
                      size_t numArguments, Fp8Buffer *outResults,
                      size_t numResults) {
  return guarded([&] {
    if (numArguments != notNull(step, "step")->arguments.size() ||
        numResults != step->results.size())
      throw Error(FP8_INVALID_ARGUMENT,
                  "the step has " + to_string(step->arguments.size()) +
                      " arguments and " + to_string(step->results.size()) +
                      " results, but got " + to_string(numArguments) + " and " +
                      to_string(numResults));
    if (numArguments)
      notNull(arguments, "arguments");
    if (numResults)
      notNull(outResults, "outResults");
    step->run({arguments, arguments + numArguments}, outResults);
  });
}
