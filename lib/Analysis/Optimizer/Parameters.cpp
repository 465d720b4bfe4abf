// Pairs the arguments and results of a step into parameters with their moments.

#include "../Names.h"
#include "Adam.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Support/Glob.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/SetOperations.h"
#include <deque>

using namespace mlir;
using namespace mlir::fp8;

/// Adam's three, a sum of gradients and a few masks.
constexpr size_t kMaxArguments = 8;

constexpr StringLiteral kAdvice =
    "msamp-level needs Adam or AdamW, without amsgrad. To store another "
    "optimizer's state in the same way, name its parts with the options "
    "parameters, first-moments and second-moments";

std::string fp8::getParameterName(BlockArgument argument) {
  ArgumentName name(argument.getLoc());
  return name.top.empty()    ? "arg" + std::to_string(argument.getArgNumber())
         : name.path.empty() ? name.top
                             : name.path;
}

/// A scalar would grow by its scale.
static bool canStore(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() > 0 && tensor.hasStaticShape() &&
         tensor.getNumElements() > 0 &&
         isa<Float32Type, BFloat16Type, Float16Type>(tensor.getElementType());
}

namespace {
class Matcher {
public:
  Matcher(func::FuncOp entry, const Host &host);

  LogicalResult addNamed(const Options &options);
  void addRecognized();
  void findSum(Parameter &parameter);
  LogicalResult refuseOthers();

  SmallVector<Parameter> parameters;

private:
  FailureOr<SmallVector<BlockArgument>>
  findNamed(const Options &options, StringRef option, StringRef mark);
  std::optional<Carried> findCarried(BlockArgument argument,
                                     ArrayRef<Value> without = {}) const;
  std::optional<Parameter> recognize(unsigned result) const;
  void take(const Carried &carried);
  bool dependsOnNorm(const Parameter &parameter, Value moment) const;
  std::string explain(BlockArgument weight, const Lineage &lineage) const;

  func::FuncOp entry;
  const Host &host;
  /// For each result; empty if it cannot be stored.
  std::deque<Lineage> lineages;
  /// The results whose lineages have an argument of their type, smallest first.
  DenseMap<Value, SmallVector<unsigned, 2>> results;
  DenseSet<Value> takenArguments;
  BitVector takenResults;
  /// Parameters that follow Adam but for a factor.
  DenseSet<Value> rescaled;
};
} // namespace

Matcher::Matcher(func::FuncOp entry, const Host &host)
    : entry(entry), host(host), takenResults(entry.getNumResults()) {
  for (auto [i, value] : llvm::enumerate(entry.front().back().getOperands())) {
    lineages.emplace_back(host, canStore(value.getType()) ? ValueRange(value)
                                                          : ValueRange());
    for (BlockArgument argument : lineages.back().arguments)
      if (argument.getType() == value.getType() && argument != value)
        results[argument].push_back(i);
  }
  for (auto &[argument, found] : results)
    llvm::sort(found, [&](unsigned a, unsigned b) {
      return std::tuple(lineages[a].arguments.size(), lineages[a].values.size(),
                        a) < std::tuple(lineages[b].arguments.size(),
                                        lineages[b].values.size(), b);
    });
}

/// The free result that is nearest to `argument`, and uses none of `without`.
std::optional<Carried> Matcher::findCarried(BlockArgument argument,
                                            ArrayRef<Value> without) const {
  if (takenArguments.contains(argument))
    return std::nullopt;
  for (unsigned result : results.lookup(argument))
    if (!takenResults[result] && llvm::none_of(without, [&](Value other) {
          return lineages[result].contains(other);
        }))
      return Carried{argument, result};
  return std::nullopt;
}

void Matcher::take(const Carried &carried) {
  takenArguments.insert(carried.argument);
  takenResults.set(carried.result);
}

FailureOr<SmallVector<BlockArgument>>
Matcher::findNamed(const Options &options, StringRef option, StringRef mark) {
  llvm::Expected<Globs> globs = Globs::get(options, option);
  if (!globs)
    return emitError(entry.getLoc(), toString(globs.takeError()));
  SmallVector<BlockArgument> named;
  for (BlockArgument argument : entry.getArguments()) {
    unsigned i = argument.getArgNumber();
    if (!canStore(argument.getType()))
      continue;
    ArgumentName name(argument.getLoc());
    std::string index = std::to_string(i),
                whole = name.top.empty()    ? "arg" + index
                        : name.path.empty() ? name.top
                                            : name.top + "/" + name.path;
    auto attribute = entry.getArgAttrOfType<StringAttr>(i, kOptimizerAttr);
    if (globs->match({whole, name.top, index, "arg" + index}, {}) ||
        (attribute && attribute == mark) ||
        (attribute && attribute == "weight" && mark == "parameter"))
      named.push_back(argument);
  }
  if (llvm::Error error = globs->checkAllMatched("float tensor argument"))
    return emitError(entry.getLoc(), toString(std::move(error)));
  return named;
}

LogicalResult Matcher::addNamed(const Options &options) {
  constexpr StringLiteral marks[] = {"parameter", "first_moment",
                                     "second_moment", "weight"};
  for (unsigned i : llvm::seq(entry.getNumArguments())) {
    Attribute attribute = entry.getArgAttr(i, kOptimizerAttr);
    auto mark = dyn_cast_if_present<StringAttr>(attribute);
    if (attribute && (!mark || !llvm::is_contained(marks, mark.strref())))
      return emitError(entry.getLoc())
             << "expected '" << kOptimizerAttr << "' to be \"parameter\", "
             << "\"weight\", \"first_moment\" or \"second_moment\", but "
             << "argument " << i << " has " << attribute;
  }
  auto weights = findNamed(options, "parameters", marks[0]),
       firsts = findNamed(options, "first-moments", marks[1]),
       seconds = findNamed(options, "second-moments", marks[2]);
  if (failed(weights) || failed(firsts) || failed(seconds))
    return failure();
  if (firsts->size() != weights->size() || seconds->size() != weights->size())
    return emitError(entry.getLoc())
           << "expected two moments to be named for each parameter, but got "
           << weights->size() << " parameters, " << firsts->size()
           << " first moments and " << seconds->size() << " second moments";

  for (auto [p, m, v] : llvm::zip_equal(*weights, *firsts, *seconds)) {
    Parameter &parameter = parameters.emplace_back();
    for (auto [argument, part] :
         {std::pair(m, &parameter.first), std::pair(v, &parameter.second),
          std::pair(p, &parameter.weight)}) {
      auto refuse = [&, named = argument] {
        return emitError(entry.getLoc())
               << "argument " << named.getArgNumber() << " ('"
               << getParameterName(named) << "') ";
      };
      if (typeOf(argument).getShape() != typeOf(p).getShape())
        return refuse() << "is named as a moment of '" << getParameterName(p)
                        << "', but has another shape; name the parts in the "
                           "same order";
      if (takenArguments.contains(argument))
        return refuse() << "is named as two parts of the optimizer";
      std::optional<Carried> carried = findCarried(argument);
      if (!carried)
        return refuse() << "is named as a part of the optimizer, but no result "
                           "of its type updates it element by element";
      take(*part = *carried);
    }
  }
  return success();
}

std::optional<Parameter> Matcher::recognize(unsigned result) const {
  ArrayRef<BlockArgument> arguments = lineages[result].arguments;
  if (takenResults[result] || arguments.size() > kMaxArguments)
    return std::nullopt;
  for (BlockArgument m : arguments) {
    for (BlockArgument v : arguments) {
      std::optional<Carried> first = findCarried(m, v),
                             second = findCarried(v, m);
      if (!first || !second)
        continue;
      for (BlockArgument p : arguments) {
        Parameter parameter{{p, result}, *first, *second};
        if (p != m && p != v && !takenArguments.contains(p) &&
            llvm::is_contained(results.lookup(p), result) &&
            typeOf(m).getShape() == typeOf(p).getShape() &&
            typeOf(v).getShape() == typeOf(p).getShape() &&
            followsAdam(host, parameter))
          return parameter;
      }
    }
  }
  return std::nullopt;
}

/// Whether a coefficient in the update of `parameter` comes from `moment`.
bool Matcher::dependsOnNorm(const Parameter &parameter, Value moment) const {
  const Lineage &lineage = lineages[parameter.weight.result];
  bool depends = false;
  walkForward(host, moment, [&](OpOperand &use) {
    depends = !lineage.contains(use.get()) &&
              use.getOwner()->getNumResults() == 1 &&
              lineage.contains(use.getOwner()->getResult(0));
    return depends ? WalkResult::interrupt() : WalkResult::advance();
  });
  return depends;
}

void Matcher::addRecognized() {
  // Largest first: a step may also return the update that it adds to a weight.
  auto order = llvm::to_vector(llvm::seq(entry.getNumResults()));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(lineages[b].values.size(), a) <
           std::pair(lineages[a].values.size(), b);
  });
  SmallVector<Parameter> found;
  for (unsigned result : order) {
    if (std::optional<Parameter> parameter = recognize(result)) {
      for (Carried part :
           {parameter->weight, parameter->first, parameter->second})
        take(part);
      found.push_back(*parameter);
    }
  }
  // Clipping all updates by one norm leaves Adam's direction, unlike a factor
  // from each tensor's own.
  for (auto [i, parameter] : llvm::enumerate(found)) {
    const Parameter &other = found[(i + 1) % found.size()];
    if (dependsOnNorm(parameter, parameter.first.argument) &&
        (found.size() == 1 || !dependsOnNorm(parameter, other.first.argument)))
      rescaled.insert(parameter.weight.argument);
    else
      parameters.push_back(parameter);
  }
}

void Matcher::findSum(Parameter &parameter) {
  for (BlockArgument argument : lineages[parameter.first.result].arguments) {
    std::optional<Carried> sum = findCarried(
        argument, {parameter.first.argument, parameter.second.argument});
    if (sum && !lineages[sum->result].sources.empty() &&
        typeOf(argument).getShape() ==
            typeOf(parameter.weight.argument).getShape()) {
      take(*sum);
      parameter.sum = sum;
      return;
    }
  }
}

std::string Matcher::explain(BlockArgument weight,
                             const Lineage &lineage) const {
  if (rescaled.contains(weight))
    return "its update is rescaled by its own norm, as under LAMB";
  size_t states =
      llvm::count_if(lineage.arguments, [&](BlockArgument argument) {
        return argument != weight && results.contains(argument);
      });
  switch (states) {
  case 0:
    return "its update reads no moment element by element, as under SGD, "
           "Adafactor or Muon";
  case 1:
    return "its update reads one moment, as under momentum, Lion or RMSprop";
  case 2:
    return "its two moments do not follow Adam's formulas, or its update is "
           "changed afterwards";
  default:
    return llvm::formatv("its update reads {0} tensors of state, as under "
                         "amsgrad",
                         states);
  }
}

LogicalResult Matcher::refuseOthers() {
  DenseSet<Value> gradients;
  for (const Parameter &parameter : parameters)
    gradients.insert_range(lineages[parameter.weight.result].sources);
  for (BlockArgument weight : entry.getArguments()) {
    if (takenArguments.contains(weight) && !rescaled.contains(weight))
      continue;
    for (unsigned result : results.lookup(weight)) {
      // Neither a frozen weight nor an average of trained ones, such as a
      // target network, has a gradient of its own.
      const Lineage &lineage = lineages[result];
      if (llvm::set_is_subset(lineage.sources, gradients) ||
          !WeightUses::find(host, weight).isCast)
        continue;
      return emitError(entry.getLoc())
             << "the optimizer of '" << getParameterName(weight)
             << "' is not recognized: " << explain(weight, lineage) << ". "
             << kAdvice;
    }
  }
  return success();
}

FailureOr<SmallVector<Parameter>> fp8::findParameters(func::FuncOp entry,
                                                      const Host &host,
                                                      const Options &options) {
  Matcher matcher(entry, host);
  if (failed(matcher.addNamed(options)))
    return failure();
  matcher.addRecognized();
  for (Parameter &parameter : matcher.parameters)
    matcher.findSum(parameter);
  if (failed(matcher.refuseOthers()))
    return failure();
  llvm::sort(matcher.parameters, [](const Parameter &a, const Parameter &b) {
    return a.weight.argument.getArgNumber() < b.weight.argument.getArgNumber();
  });
  return std::move(matcher.parameters);
}
