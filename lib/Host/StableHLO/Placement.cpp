#include "fp8/Host/Placement.h"
#include "../Rebuild.h"
#include "StableHLO.h"
#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr StringLiteral kSharding = "sdy.sharding",
                        kAlias = "tf.aliasing_output",
                        kDonor = "jax.buffer_donor";

SmallVector<NamedMesh, 1> NamedMesh::findAll(ModuleOp module) {
  SmallVector<NamedMesh, 1> meshes;
  int64_t partitions = hlo::getHost().getDevices(module).partitions;
  for (Operation &op : *module.getBody()) {
    auto name = op.getAttrOfType<StringAttr>("sym_name");
    if (op.getName().getStringRef() != "sdy.mesh" || !name)
      continue;
    NamedMesh mesh{name.str(), hlo::parseMeshAxes(hlo::getText(&op, "mesh"))};
    if (!mesh.axes.empty() &&
        llvm::product_of(llvm::make_second_range(mesh.axes)) == partitions)
      meshes.push_back(std::move(mesh));
  }
  return meshes;
}

int64_t NamedMesh::getSize(StringRef axis) const {
  for (const auto &[name, size] : axes)
    if (name == axis)
      return size;
  return 0;
}

/// Takes what follows the axes of a sharding, up to its end.
static void consumeUnreduced(StringRef &text, Placement &placement) {
  for (bool isUnreduced = false; !text.empty() && !text.consume_front(">");) {
    if (text.consume_front("\"")) {
      std::string name = hlo::consumeName(text);
      if (isUnreduced)
        placement.unreduced.push_back(name);
      continue;
    }
    isUnreduced =
        text.starts_with("unreduced") || (isUnreduced && text.front() != '}');
    text = text.drop_front();
  }
}

/// Takes `<@mesh, [{"a", ?}, {}], unreduced={"b"}>`, with any text before it.
/// Nothing if it divides a mesh axis further.
static std::optional<Placement> consumePlacement(StringRef &text) {
  auto [mesh, rest] = text.split('@').second.split(',');
  Placement placement{mesh.trim().str(), {}};
  for (text = rest.split('[').second; !text.empty();) {
    char next = text.front();
    text = text.drop_front();
    if (next == ']') {
      consumeUnreduced(text, placement);
      return placement;
    }
    if (next == '{')
      placement.axes.emplace_back();
    if (next == ':' || (next == '"' && placement.axes.empty()))
      break;
    if (next == '?')
      placement.open.push_back(int64_t(placement.axes.size()) - 1);
    if (next == '"')
      placement.axes.back().push_back(hlo::consumeName(text));
  }
  return std::nullopt;
}

static std::optional<Placement> parsePlacement(StringRef text) {
  return consumePlacement(text);
}

static std::string printAxes(const Placement &placement) {
  SmallVector<std::string> axes;
  for (ArrayRef<std::string> names : placement.axes)
    axes.push_back(
        "{" + llvm::join(llvm::map_to_vector(names, hlo::quote), ", ") + "}");
  return llvm::join(axes, ", ");
}

static Attribute getAttribute(const Placement &placement,
                              MLIRContext *context) {
  return parseAttribute(llvm::formatv("#sdy.sharding<@{0}, [{1}]>",
                                      placement.mesh, printAxes(placement))
                            .str(),
                        context);
}

std::optional<Placement> Placement::get(DictionaryAttr attributes) {
  Attribute sharding = attributes ? attributes.get(kSharding) : nullptr;
  return sharding ? parsePlacement(llvm::formatv("{0}", sharding).str())
                  : std::nullopt;
}

std::optional<Placement> Placement::getDemanded(Operation *op) {
  if (!op || op->getNumOperands() != 1 || op->getNumResults() != 1 ||
      op->getOperand(0).getType() != op->getResult(0).getType() ||
      !llvm::is_contained({"sdy.sharding_constraint", "sdy.reshard"},
                          op->getName().getStringRef()))
    return std::nullopt;
  return parsePlacement(hlo::getText(op, "sharding"));
}

void Placement::attach(NamedAttrList &attributes, MLIRContext *context) const {
  attributes.set(kSharding, getAttribute(*this, context));
}

bool Placement::uses(StringRef axis) const {
  return llvm::any_of(axes, [&](ArrayRef<std::string> names) {
    return llvm::is_contained(names, axis);
  });
}

Value Placement::constrain(HostBuilder &b, Value value) const {
  OperationState state(
      b.getLoc(), "sdy.sharding_constraint", value, value.getType(),
      NamedAttribute("sharding", getAttribute(*this, b.getContext())));
  return static_cast<OpBuilder &>(b).create(state)->getResult(0);
}

static bool demandsUnreduced(Operation *op) {
  std::optional<Placement> placement = Placement::getDemanded(op);
  return placement && !placement->unreduced.empty();
}

/// Whether `value` is unreduced where it comes from.
static bool comesUnreduced(Value value) {
  const Host &host = hlo::getHost();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *op = argument.getOwner()->getParentOp();
    unsigned i = argument.getArgNumber();
    if (host.getKind(op) == OpKind::Loop)
      return comesUnreduced(op->getOperand(i));
    auto function = dyn_cast<func::FuncOp>(op);
    auto placement =
        Placement::get(function ? function.getArgAttrDict(i) : nullptr);
    return placement && !placement->unreduced.empty();
  }
  Operation *op = value.getDefiningOp();
  unsigned i = cast<OpResult>(value).getResultNumber();
  switch (host.getKind(op)) {
  case OpKind::Barrier:
    return comesUnreduced(op->getOperand(i));
  case OpKind::Loop:
  case OpKind::Branch:
    return comesUnreduced(op->getRegions().back().front().back().getOperand(i));
  case OpKind::PerDevice: {
    std::optional<Boundary> boundary = Boundary::get(op);
    return boundary && !boundary->results[i].unreduced.empty();
  }
  default:
    return demandsUnreduced(op);
  }
}

bool fp8::isUnreduced(Value value) {
  return llvm::any_of(value.getUsers(), demandsUnreduced) ||
         comesUnreduced(value);
}

std::optional<Boundary> Boundary::get(Operation *perDevice) {
  auto read = [&](StringRef name, size_t count, auto &placements) {
    std::string text = hlo::getText(perDevice, name);
    for (StringRef rest = text; placements.size() < count;) {
      std::optional<Placement> next = consumePlacement(rest);
      if (!next)
        return false;
      placements.push_back(*next);
    }
    return true;
  };
  Boundary boundary;
  for (auto &axis : hlo::parseMeshAxes(hlo::getText(perDevice, "manual_axes")))
    boundary.manualAxes.push_back(axis.first);
  if (read("in_shardings", perDevice->getNumOperands(), boundary.inputs) &&
      read("out_shardings", perDevice->getNumResults(), boundary.results))
    return boundary;
  return std::nullopt;
}

ValueRange
Boundary::build(HostBuilder &b, ValueRange operands, TypeRange parts,
                TypeRange resultTypes,
                function_ref<SmallVector<Value>(ValueRange)> body) const {
  auto describe = [&](ArrayRef<Placement> placements) {
    auto each = llvm::map_to_vector(placements, [](const Placement &one) {
      return llvm::formatv("<@{0}, [{1}]>", one.mesh, printAxes(one)).str();
    });
    return parseAttribute("#sdy.sharding_per_value<[" + llvm::join(each, ", ") +
                              "]>",
                          b.getContext());
  };
  std::string axes =
      llvm::join(llvm::map_to_vector(manualAxes, hlo::quote), ", ");
  OperationState state(
      b.getLoc(), hlo::kManualComputation, operands, resultTypes,
      {{"in_shardings", describe(inputs)},
       {"out_shardings", describe(results)},
       {"manual_axes",
        parseAttribute("#sdy<manual_axes{" + axes + "}>", b.getContext())}});
  state.addRegion();
  Operation *op = b.OpBuilder::create(state);

  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&op->getRegion(0), {}, parts,
                               SmallVector<Location>(parts.size(), b.getLoc()));
  SmallVector<Value> yielded = body(block->getArguments());
  b.OpBuilder::create(OperationState(b.getLoc(), "sdy.return", yielded, {}));
  return op->getResults();
}

std::optional<unsigned> fp8::getHeir(DictionaryAttr attributes) {
  auto alias = attributes ? attributes.getAs<IntegerAttr>(kAlias) : nullptr;
  return alias ? std::optional<unsigned>(alias.getValue().getZExtValue())
               : std::nullopt;
}

void fp8::setHeir(NamedAttrList &attributes, MLIRContext *context,
                  std::optional<unsigned> result) {
  Builder b(context);
  attributes.erase(kAlias);
  if (result)
    attributes.set(kAlias, b.getI32IntegerAttr(*result));
  else
    attributes.set(kDonor, b.getBoolAttr(true));
}

NamedAttrList fp8::getDonation(DictionaryAttr attributes) {
  NamedAttrList donation;
  for (StringRef name : {kAlias, kDonor})
    if (Attribute value = attributes ? attributes.get(name) : nullptr)
      donation.set(name, value);
  return donation;
}

ValueRange hlo::Builder::addResultsLike(Operation *op, ValueRange inner,
                                        ArrayRef<unsigned> like) {
  std::string text = getText(op, "out_shardings");
  SmallVector<StringRef> shardings = splitShardings(text);
  SmallVector<Type> types;
  for (auto [value, result] : llvm::zip_equal(inner, like)) {
    RankedTensorType type = typeOf(value);
    StringRef axes;
    if (type.getRank() > 0) {
      axes = shardings[result];
      type = typeOf(op->getResult(result)).clone(type.getElementType());
    }
    appendSharding(op, "out_shardings", axes);
    types.push_back(type);
  }
  Operation &terminator = op->getRegion(0).front().back();
  terminator.insertOperands(terminator.getNumOperands(), inner);
  return appendResults(*this, op, types);
}
