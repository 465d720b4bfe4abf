#include "Inputs.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include <random>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Error;
using llvm::Expected;

ArrayView Input::at(int64_t step) const {
  ArrayView whole = array.view();
  if (!isPerStep)
    return whole;
  size_t count = whole.shape.front(), size = whole.data.size() / count;
  return {whole.type, whole.shape.drop_front(),
          whole.data.substr(step % count * size, size)};
}

namespace {
/// `[argument=][steps:]@path[:tensor]` or `[argument=][shape=]value`.
struct Flag {
  explicit Flag(StringRef text);
  /// Whether the file's own names say which arguments it holds.
  bool isWholeFile() const {
    return argument.empty() && tensor.empty() && path.ends_with(".safetensors");
  }

  StringRef text, argument, path, tensor, value;
  std::optional<Shape> shape;
  bool isPerStep = false;
};
} // namespace

/// `2x3`, or `5x` for one axis, which sets it apart from an argument's index.
static std::optional<Shape> parseShape(StringRef text) {
  Shape shape;
  if (!text.contains('x'))
    return std::nullopt;
  for (; !text.empty(); text.consume_front("x"))
    if (text.consumeInteger(10, shape.emplace_back()))
      return std::nullopt;
  return shape;
}

Flag::Flag(StringRef text) : text(text) {
  StringRef head;
  std::tie(head, path) = text.split('@');
  if (!path.empty()) {
    isPerStep = head.consume_back("steps:");
    head.consume_back("=");
    argument = head;
    if (size_t at = path.rfind(".safetensors:"); at != StringRef::npos) {
      tensor = path.substr(at).split(':').second;
      path = path.drop_back(tensor.size() + 1);
    }
    return;
  }
  value = text.substr(text.rfind('=') + 1);
  argument = text.drop_back(value.size()).rtrim('=');
  StringRef last = argument.substr(argument.rfind('=') + 1);
  if ((shape = parseShape(last)))
    argument = argument.drop_back(last.size()).rtrim('=');
}

/// The wanted tensors of a safetensors file, or a .npy file's one, with no
/// name.
static Expected<std::map<std::string, Array>>
readArrays(StringRef path, function_ref<bool(StringRef)> isWanted) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return llvm::errorCodeToError(file.getError());
  StringRef bytes = (*file)->getBuffer();
  if (bytes.starts_with("PK\3\4"))
    return makeError("it is a zip archive, as numpy.savez and torch.save "
                     "write; save it with numpy.save or safetensors");
  if (!bytes.starts_with("\x93NUMPY"))
    return decodeSafetensors(bytes, isWanted);
  std::map<std::string, Array> arrays;
  if (Error error = decodeNpy(bytes).moveInto(arrays[""]))
    return error;
  return arrays;
}

static Expected<Array> readArray(const Flag &flag) {
  auto arrays = readArrays(flag.path, [&](StringRef name) {
    return flag.tensor.empty() || name == flag.tensor;
  });
  if (!arrays)
    return arrays.takeError();
  if (arrays->size() == 1)
    return std::move(arrays->begin()->second);
  if (!flag.tensor.empty())
    return makeError("it has no tensor '{0}'", flag.tensor);
  return makeError("it has {0} tensors; choose one with FILE.safetensors:NAME",
                   arrays->size());
}

/// Normal values, by formulas that no standard library is free to change.
static void fillRandomly(Array &array, size_t seed) {
  std::mt19937 bits(seed);
  auto uniform = [&] { return (bits() + 0.5) / 0x1p32; };
  for (size_t at = 0; at < array.data.size(); at += array.type->size) {
    double radius = std::sqrt(-2 * std::log(uniform()));
    array.type->write(radius * std::cos(2 * llvm::numbers::pi * uniform()),
                      &array.data[at]);
  }
}

static Expected<Array> makeArray(const Flag &flag, const Parameter &argument,
                                 size_t index) {
  constexpr size_t kMaxBytes = size_t(1) << 32;
  const ElementType &type = *argument.type;
  char element[8];
  bool isRandom = flag.value == "random" && type.getSemantics;
  if (!isRandom && !type.parse(flag.value, element))
    return makeError("expected @FILE{0} or a value of the type {1} for '{2}'",
                     type.getSemantics ? ", random" : "", type.name,
                     argument.name);
  Array array{&type, flag.shape.value_or(Shape(argument.shape)), {}};
  if (llvm::any_of(array.shape, [](int64_t size) { return size < 0; }))
    return makeError("'{0}' is {1}; give its sizes, as in 8x16={2}",
                     argument.name, argument.describe(), flag.value);
  std::optional<size_t> size = countBytes(type, array.shape);
  if (!size || *size > kMaxBytes)
    return makeError("an input of more than 4 GiB must come from a file");
  array.data.resize(*size);
  if (isRandom)
    fillRandomly(array, index);
  else
    for (size_t at = 0; at < *size; at += type.size)
      std::memcpy(&array.data[at], element, type.size);
  return array;
}

namespace {
class Binder {
public:
  explicit Binder(const Step &step)
      : inputs(step.arguments.size()), arguments(step.arguments),
        results(step.results) {}

  Error bind(const Flag &flag) {
    if (flag.isWholeFile())
      return bindFile(flag);
    if (flag.argument.ends_with("*"))
      return bindAllThatStart(flag.argument.drop_back(), flag);
    Expected<size_t> index = findArgument(flag);
    return index ? bind(*index, flag) : index.takeError();
  }

  /// `result:argument`, or `first-last:argument` for consecutive ones.
  Error feed(StringRef text) {
    auto [source, target] = text.split(':');
    if (target.empty())
      return makeError("expected RESULT:ARGUMENT or FIRST-LAST:ARGUMENT");
    auto [from, to] = source.split('-');
    size_t first, last, index;
    if (Error error = findParameter(results, from, "result").moveInto(first))
      return error;
    if (Error error = findParameter(results, to.empty() ? from : to, "result")
                          .moveInto(last))
      return error;
    if (Error error =
            findParameter(arguments, target, "argument").moveInto(index))
      return error;
    if (last < first || index + last - first >= arguments.size())
      return makeError("the range is empty, or goes beyond the last argument");
    for (; first <= last; ++first, ++index)
      if (Error error = feed(first, index))
        return error;
    return Error::success();
  }

  /// The first argument that has no input yet.
  size_t getNext() const {
    auto isFree = [](const Input &input) { return !input.array.type; };
    return llvm::find_if(inputs, isFree) - inputs.begin();
  }

  std::vector<Input> inputs;

private:
  Error bind(size_t index, const Flag &flag) {
    Expected<Array> array = flag.path.empty()
                                ? makeArray(flag, arguments[index], index)
                                : readArray(flag);
    return array ? set(index, std::move(*array), flag) : array.takeError();
  }

  Error bindAllThatStart(StringRef prefix, const Flag &flag) {
    bool isFound = false;
    for (auto [index, argument] : llvm::enumerate(arguments))
      if (argument.name.starts_with(prefix) && !inputs[index].array.type) {
        isFound = true;
        if (Error error = bind(index, flag))
          return error;
      }
    return isFound
               ? Error::success()
               : makeError("no argument that lacks an input starts with '{0}'",
                           prefix);
  }

  Expected<size_t> findArgument(const Flag &flag) const {
    if (!flag.argument.empty())
      return findParameter(arguments, flag.argument, "argument");
    if (size_t next = getNext(); next < arguments.size())
      return next;
    return makeError("all {0} arguments have an input already",
                     arguments.size());
  }

  /// A checkpoint's names lack the top-level argument's, such as `params.`.
  Error bindFile(const Flag &flag) {
    llvm::StringMap<SmallVector<size_t, 1>> byName, byPath;
    for (auto [index, argument] : llvm::enumerate(arguments)) {
      byName[argument.name].push_back(index);
      byPath[argument.name.split('.').second].push_back(index);
    }
    auto match = [&](StringRef name) {
      return (byName.contains(name) ? byName : byPath).lookup(name);
    };
    auto arrays = readArrays(
        flag.path, [&](StringRef name) { return !match(name).empty(); });
    if (!arrays)
      return arrays.takeError();
    if (arrays->empty() || arrays->count(""))
      return makeError("none of its tensors has the name of an argument; "
                       "choose one with FILE.safetensors:NAME");
    for (auto &[name, array] : *arrays) {
      SmallVector<size_t, 1> found = match(name);
      if (found.size() > 1)
        return makeError("'{0}' may be '{1}' or '{2}'; use the whole name",
                         name, arguments[found[0]].name,
                         arguments[found[1]].name);
      if (Error error = set(found[0], std::move(array), flag))
        return error;
    }
    return Error::success();
  }

  Error set(size_t index, Array array, const Flag &flag) {
    const Parameter &argument = arguments[index];
    if (flag.isPerStep && (array.shape.empty() || array.shape.front() == 0))
      return makeError("expected a first axis with an entry for each step, but "
                       "got {0}",
                       array.view().describe());
    inputs[index] = {std::move(array), flag.isPerStep, std::nullopt};
    ArrayView given = inputs[index].at(0);
    if (argument.accepts(given))
      return Error::success();
    return makeError("argument {0} ('{1}') must be {2}, but got {3}{4}", index,
                     argument.name, argument.describe(), given.describe(),
                     given.type->fits(*argument.type)
                         ? ""
                         : "; convert the array with astype");
  }

  Error feed(size_t from, size_t to) {
    const Parameter &result = results[from], &argument = arguments[to];
    if (inputs[to].result || inputs[to].isPerStep)
      return makeError("'{0}' already changes with each step", argument.name);
    if (!argument.accepts({result.type, result.shape, {}}))
      return makeError("result {0} is {1}, but argument {2} ('{3}') is {4}",
                       from, result.describe(), to, argument.name,
                       argument.describe());
    inputs[to].result = from;
    return Error::success();
  }

  ArrayRef<Parameter> arguments, results;
};
} // namespace

Expected<std::vector<Input>> runner::bindInputs(const Step &step,
                                                ArrayRef<std::string> inputs,
                                                ArrayRef<std::string> feeds) {
  SmallVector<Flag, 0> flags(inputs.begin(), inputs.end());
  // The inputs that name no argument take those that the others leave.
  auto getTurn = [](const Flag &flag) {
    return flag.isWholeFile() ? 0 : flag.argument.empty() ? 2 : 1;
  };
  Binder binder(step);
  for (int turn : {0, 1, 2})
    for (const Flag &flag : flags)
      if (Error error =
              getTurn(flag) == turn ? binder.bind(flag) : Error::success())
        return makeError("--input={0}: {1}", flag.text,
                         toString(std::move(error)));
  if (size_t next = binder.getNext(); next < step.arguments.size())
    return makeError("argument {0} ('{1}', {2}) has no --input", next,
                     step.arguments[next].name,
                     step.arguments[next].describe());
  for (StringRef feed : feeds)
    if (Error error = binder.feed(feed))
      return makeError("--feed={0}: {1}", feed, toString(std::move(error)));
  return std::move(binder.inputs);
}
