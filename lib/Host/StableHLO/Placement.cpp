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

/// Reads `<@mesh, [{"a", "b"}, {}]>`, with any text before it. Nothing if it
/// divides a mesh axis further.
static std::optional<Placement> parsePlacement(StringRef text) {
  auto [mesh, rest] = text.split('@').second.split(',');
  Placement placement{mesh.trim().str(), {}};
  for (rest = rest.split('[').second; !rest.empty();) {
    char next = rest.front();
    rest = rest.drop_front();
    if (next == ']')
      return placement;
    if (next == '{')
      placement.axes.emplace_back();
    if (next == ':' || (next == '"' && placement.axes.empty()))
      break;
    if (next == '"')
      placement.axes.back().push_back(hlo::consumeName(rest));
  }
  return std::nullopt;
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
