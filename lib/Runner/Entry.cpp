// The entry function's signature, as libfp8rt sees it.

#include "Lower.h"
#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Host/Entries.h"
#include "fp8/Host/Names.h"
#include "fp8/Runner/Array.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
namespace json = llvm::json;

/// Turns scalar arguments and results into tensors of rank 0.
static void boxScalars(func::FuncOp entry) {
  auto box = [](Type type) -> Type {
    return type.isIntOrIndexOrFloat() ? RankedTensorType::get({}, type) : type;
  };
  OpBuilder b(entry.getBody());
  for (BlockArgument argument : entry.getArguments()) {
    if (!argument.getType().isIntOrIndexOrFloat())
      continue;
    argument.setType(box(argument.getType()));
    auto scalar =
        tensor::ExtractOp::create(b, argument.getLoc(), argument, ValueRange());
    argument.replaceAllUsesExcept(scalar, scalar);
  }
  for (auto exit : entry.getOps<func::ReturnOp>()) {
    b.setInsertionPoint(exit);
    for (OpOperand &result : exit->getOpOperands())
      if (Type type = result.get().getType(); type.isIntOrIndexOrFloat())
        result.set(tensor::FromElementsOp::create(b, exit.getLoc(), box(type),
                                                  result.get()));
  }
  entry.setType(
      b.getFunctionType(entry.front().getArgumentTypes(),
                        llvm::map_to_vector(entry.getResultTypes(), box)));
}

/// Fails after a diagnostic if no file can hold a value of `type`.
static LogicalResult describe(func::FuncOp entry, Type type, std::string name,
                              json::Array &list) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::string element;
  if (tensor && !tensor.getEncoding())
    llvm::raw_string_ostream(element) << tensor.getElementType();
  if (!findType(&ElementType::name, element))
    return emitError(entry.getLoc())
           << "expected a ranked tensor of floats or integers, but '" << name
           << "' has the type " << type;
  json::Array shape;
  for (int64_t size : tensor.getShape())
    shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
  list.push_back(
      json::Object{{"name", json::isUTF8(name) ? name : json::fixUTF8(name)},
                   {"type", element},
                   {"shape", std::move(shape)}});
  return success();
}

static std::string getArgumentName(func::FuncOp entry, unsigned index) {
  if (auto name = entry.getArgAttrOfType<StringAttr>(index, kNameAttr))
    return name.str();
  if (auto named = dyn_cast<NameLoc>(entry.getArgument(index).getLoc()))
    return named.getName().str();
  return "arg" + std::to_string(index);
}

static std::string getResultName(func::FuncOp entry, unsigned index) {
  auto name = entry.getResultAttrOfType<StringAttr>(index, kNameAttr);
  return name ? name.str() : "result" + std::to_string(index);
}

/// The number of state arguments. Fails unless the results end as they do.
static FailureOr<unsigned> countState(func::FuncOp entry) {
  unsigned count = 0, total = entry.getNumArguments();
  while (count < total && entry.getArgAttr(total - 1 - count, kStateAttr))
    ++count;
  if (entry.getNumResults() < count ||
      entry.getResultTypes().take_back(count) !=
          entry.getArgumentTypes().take_back(count))
    return emitError(entry.getLoc())
           << "expected '" << entry.getName()
           << "' to return its state arguments as its last results";
  return count;
}

/// `@pack` only reads the state, and does not mark it. As a step, it takes and
/// returns the state as `@main` does.
static void passStateThrough(func::FuncOp pack, func::FuncOp main) {
  unsigned count = countState(main).value_or(0), total = pack.getNumArguments();
  if (count > total)
    return;
  auto state = pack.getArguments().take_back(count);
  for (BlockArgument argument : state)
    pack.setArgAttr(argument.getArgNumber(), kStateAttr,
                    UnitAttr::get(pack.getContext()));
  for (auto exit : pack.getOps<func::ReturnOp>())
    exit.getOperandsMutable().append(state);
  SmallVector<Type> results(pack.getResultTypes());
  llvm::append_range(results, pack.getArgumentTypes().take_back(count));
  pack.setType(
      FunctionType::get(pack.getContext(), pack.getArgumentTypes(), results));
}

static FailureOr<std::string> describe(ModuleOp module, func::FuncOp entry) {
  FailureOr<unsigned> numState = countState(entry);
  if (failed(numState))
    return failure();
  json::Array arguments, results, state;
  for (auto [i, type] : llvm::enumerate(entry.getArgumentTypes())) {
    bool isState = i + *numState >= entry.getNumArguments();
    if (failed(describe(entry, type, getArgumentName(entry, i),
                        isState ? state : arguments)))
      return failure();
  }
  for (auto [i, type] :
       llvm::enumerate(entry.getResultTypes().drop_back(*numState)))
    if (failed(describe(entry, type, getResultName(entry, i), results)))
      return failure();
  json::Object description{{"version", 1},
                           {"arguments", std::move(arguments)},
                           {"results", std::move(results)},
                           {"state", std::move(state)}};
  auto copy = [&](StringRef attribute, StringRef key) {
    auto text = module->getAttrOfType<StringAttr>(attribute);
    if (text && json::isUTF8(text))
      description[key] = text.getValue();
  };
  if (*numState > 0)
    copy(kStateLayoutAttr, "state_layout");
  copy(kReportAttr, "report");
  if (unsigned count = entry.getNumResults() - *numState;
      count > 0 && entry.getResultAttr(count - 1, kStatsAttr))
    copy(kStatsLayoutAttr, "stats_layout");
  return llvm::formatv("{0}", json::Value(std::move(description))).str();
}

FailureOr<std::string> runner::prepareEntry(ModuleOp module, StringRef name) {
  if (name.empty() && module.lookupSymbol<func::FuncOp>("main"))
    name = "main";
  func::FuncOp original = name.empty()
                              ? findEntry(module)
                              : module.lookupSymbol<func::FuncOp>(name);
  if (!original && name.empty())
    return failure();
  if (!original || original.isExternal())
    return emitError(module.getLoc())
           << "the module defines no function '" << name << "'";

  // A copy, since other functions may call this one.
  func::FuncOp entry = original.clone();
  if (name == "pack" && module->hasAttr(kPackingAttr))
    if (func::FuncOp main = findEntry(module))
      passStateThrough(entry, main);
  module.push_back(entry);
  boxScalars(entry);
  FailureOr<std::string> description = describe(module, entry);
  for (auto symbol : module.getOps<SymbolOpInterface>())
    symbol.setPrivate();
  entry.setName(kEntryName);
  entry.setPublic();
  entry.removeArgAttrsAttr();
  entry.removeResAttrsAttr();
  Builder b(module);
  entry->setDiscardableAttrs({{"llvm.emit_c_interface", b.getUnitAttr()}});
  for (unsigned i : llvm::seq(entry.getNumArguments()))
    entry.setArgAttr(i, "bufferization.writable", b.getBoolAttr(false));
  return description;
}
