// Reads and builds StableHLO's collectives, and Shardy's manual computations.

#include "fp8/Host/Collectives.h"
#include "../Rebuild.h"
#include "StableHLO.h"
#include "fp8/Host/Placement.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using hlo::getName;
using hlo::quote;
using Values = SmallVector<Value>;

namespace mlir::fp8::hlo {
class Network final : public Collectives {
  std::optional<Collective> read(Operation *op) const override;
  Mesh getMesh(Operation *perDevice) const override;
  Spread getManualAxes(Operation *perDevice) const override;
  std::optional<Values> getTerms(Value value) const override;
  Value allGather(HostBuilder &b, Value x, int64_t axis,
                  const Collective &like) const override;
  Value allToAll(HostBuilder &b, Value x,
                 const Collective &like) const override;
  Value maxOverRanks(HostBuilder &b, Value x,
                     const Collective &like) const override;
  Value maxOverAxes(HostBuilder &b, Value x, const Mesh &mesh,
                    const Spread &axes) const override;
  ValueRange
  buildPerDevice(HostBuilder &b, const Mesh &mesh, ValueRange inputs,
                 TypeRange results,
                 function_ref<Values(ValueRange)> body) const override;
  Value addSpreadOperand(Operation *op, Value value) const override;
  Value addSpreadResult(HostBuilder &b, Operation *op,
                        function_ref<Value()> yield) const override;
  NamedAttribute getRowSharding(const Mesh &mesh, const Spread &axes,
                                int64_t rank) const override;

  static Builder &as(HostBuilder &b) { return static_cast<Builder &>(b); }
  static Value allReduceMax(HostBuilder &b, Value x,
                            ArrayRef<NamedAttribute> groups);
};
} // namespace mlir::fp8::hlo

using hlo::Network;

const Collectives *Collectives::get(const Host &host) {
  static const Network network;
  return &host == &hlo::getHost() ? &network : nullptr;
}

Mesh Network::getMesh(Operation *perDevice) const {
  Mesh mesh{hlo::findMesh(perDevice), {}, {}};
  for (auto &[name, size] : hlo::parseMeshAxes(hlo::getText(mesh.op, "mesh"))) {
    mesh.names.push_back(name);
    mesh.sizes.push_back(std::max<int64_t>(size, 1));
  }
  return mesh;
}

Spread Network::getManualAxes(Operation *perDevice) const {
  Mesh mesh = getMesh(perDevice);
  auto manual = hlo::parseMeshAxes(hlo::getText(perDevice, "manual_axes"));
  for (auto [name, size] : llvm::zip_equal(mesh.names, mesh.sizes))
    if (!llvm::is_contained(llvm::make_first_range(manual), name))
      size = 1;
  return mesh.sizes;
}

/// JAX 0.10 lists the devices of each group, numbered through the mesh in
/// row-major order. JAX 0.11 names the axes.
static LogicalResult readGroups(Collective &collective, const Mesh &mesh) {
  Operation *op = collective.op;
  StringRef key = collective.kind == Collective::Kind::Permute
                      ? "source_target_pairs"
                      : "replica_groups";
  if (auto groups = op->getAttrOfType<DenseIntElementsAttr>(key)) {
    if (groups.getType().getRank() != 2 || groups.empty())
      return failure();
    collective.ranks = groups.getType().getDimSize(1);
    Axes first = hlo::getIntegers(op, key);
    first.truncate(collective.ranks);
    Axes strides(computeStrides(mesh.sizes));
    for (size_t i : llvm::seq(strides.size()))
      if (!llvm::all_equal(llvm::map_range(first, [&](int64_t device) {
            return device / strides[i] % mesh.sizes[i];
          })))
        collective.meshAxes.push_back(mesh.names[i]);
    return success();
  }
  std::string text = hlo::getText(op, key);
  auto named = hlo::parseMeshAxes(StringRef(text).rsplit("axes =").second);
  if (!mesh.op || named.empty() || StringRef(text).contains("sub_axis_info"))
    return failure();
  for (auto [name, size] : llvm::zip_equal(mesh.names, mesh.sizes)) {
    if (size > 1 && llvm::is_contained(llvm::make_first_range(named), name)) {
      collective.meshAxes.push_back(name);
      collective.ranks *= size;
    }
  }
  return success();
}

static bool addsItsArguments(Operation *op) {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return false;
  Block &body = op->getRegion(0).front();
  return llvm::hasNItems(body, 2) && getName(&body.front()) == "add" &&
         llvm::equal(body.front().getOperands(), body.getArguments()) &&
         llvm::equal(body.back().getOperands(), body.front().getResults());
}

std::optional<Collective> Network::read(Operation *op) const {
  using Kind = Collective::Kind;
  auto kind = llvm::StringSwitch<std::optional<Kind>>(getName(op))
                  .Case("all_gather", Kind::AllGather)
                  .Case("all_reduce", Kind::AllReduce)
                  .Case("reduce_scatter", Kind::ReduceScatter)
                  .Case("all_to_all", Kind::AllToAll)
                  .Case("collective_permute", Kind::Permute)
                  .Default(std::nullopt);
  if (!kind ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return std::nullopt;
  Mesh mesh;
  for (Operation *outer = op; outer && !mesh.op; outer = outer->getParentOp())
    if (hlo::getHost().getKind(outer) == OpKind::PerDevice)
      mesh = getMesh(outer);
  Collective collective{op, *kind};
  if (failed(readGroups(collective, mesh)))
    return std::nullopt;
  collective.isSum = addsItsArguments(op);
  for (StringRef name : {"all_gather_dim", "scatter_dimension"})
    if (auto axis = op->getAttrOfType<IntegerAttr>(name))
      collective.axis = axis.getValue().getSExtValue();
  return collective;
}

/// The scalar or the constant that `value` repeats; null if there is none.
static Value findRepeated(Value value) {
  const Host &host = hlo::getHost();
  DenseElementsAttr constant = host.getConstant(value);
  Operation *op = value.getDefiningOp();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (op && op->getNumOperands() > 0 &&
      (host.getKind(op) == OpKind::Broadcast || getName(op) == "convert"))
    return findRepeated(op->getOperand(0));
  return (constant && constant.isSplat()) || (type && type.getRank() == 0)
             ? value
             : nullptr;
}

static bool isZero(Value value) {
  Value repeated = findRepeated(value);
  auto constant = dyn_cast_if_present<DenseFPElementsAttr>(
      repeated ? hlo::getHost().getConstant(repeated) : nullptr);
  return constant && constant.getSplatValue<APFloat>().isZero();
}

std::optional<Values> Network::getTerms(Value value) const {
  if (isZero(value))
    return Values();
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || op->getNumResults() != 1)
    return std::nullopt;
  StringRef name = getName(op);
  Values operands(op->getOperands());
  // A vector that joins tensors is a bucket of gradients, of unlike sizes.
  if (llvm::is_contained({"add", "subtract", "negate", "pad"}, name) ||
      (name == "concatenate" && typeOf(value).getRank() > 1))
    return operands;
  if (name == "dynamic_update_slice")
    return Values(ArrayRef(operands).take_front(2));
  // What a scatter adds is the gradient of a lookup in the same weight.
  std::optional<Collective> collective = read(op);
  if (name == "slice" || (collective && collective->isSum) ||
      (name == "scatter" && addsItsArguments(op)))
    return Values{operands.front()};
  if (name == "multiply" && findRepeated(operands.front()))
    return Values{operands.back()};
  if ((name == "multiply" || name == "divide") && findRepeated(operands.back()))
    return Values{operands.front()};
  return std::nullopt;
}

static NamedAttrList copyGroups(const Collective &like) {
  NamedAttrList attributes;
  for (StringRef name :
       {"replica_groups", "channel_handle", "use_global_device_ids"})
    if (Attribute value = like.op->getAttr(name))
      attributes.set(name, value);
  return attributes;
}

Value Network::allGather(HostBuilder &b, Value x, int64_t axis,
                         const Collective &like) const {
  Axes shape(typeOf(x).getShape());
  shape[axis] *= like.ranks;
  NamedAttrList attributes = copyGroups(like);
  attributes.set("all_gather_dim", b.getI64IntegerAttr(axis));
  return as(b).makeValue("all_gather", typeOf(x).clone(shape), x, attributes);
}

Value Network::allToAll(HostBuilder &b, Value x, const Collective &like) const {
  // With a channel, its groups are of devices without that attribute.
  NamedAttrList attributes = copyGroups(like);
  attributes.erase("use_global_device_ids");
  attributes.set("split_count", b.getI64IntegerAttr(like.ranks));
  for (StringRef name : {"split_dimension", "concat_dimension"})
    attributes.set(name, b.getI64IntegerAttr(0));
  return as(b).makeValue("all_to_all", x.getType(), x, attributes);
}

Value Network::allReduceMax(HostBuilder &b, Value x,
                            ArrayRef<NamedAttribute> groups) {
  Operation *op =
      as(b).make("all_reduce", x.getType(), x, groups, /*regions=*/1);
  as(b).fillWith(op->getRegion(0), "maximum", getElementTypeOrSelf(x));
  return op->getResult(0);
}

Value Network::maxOverRanks(HostBuilder &b, Value x,
                            const Collective &like) const {
  return allReduceMax(b, x, copyGroups(like));
}

Value Network::maxOverAxes(HostBuilder &b, Value x, const Mesh &mesh,
                           const Spread &axes) const {
  Spread others;
  for (auto [size, part] : llvm::zip_equal(mesh.sizes, axes))
    others.push_back(size / part);
  int64_t count = llvm::product_of(others), ranks = llvm::product_of(axes);
  SmallVector<int64_t> devices, strides = computeStrides(mesh.sizes);
  auto getOffset = [&](int64_t index, const Spread &among) {
    return linearize(delinearize(index, computeStrides(among)), strides);
  };
  for (int64_t group : llvm::seq(count))
    for (int64_t rank : llvm::seq(ranks))
      devices.push_back(getOffset(group, others) + getOffset(rank, axes));
  auto type = RankedTensorType::get({count, ranks}, b.getI64Type());
  return allReduceMax(
      b, x,
      {{"replica_groups", DenseElementsAttr::get(type, ArrayRef(devices))},
       {"use_global_device_ids", b.getUnitAttr()},
       // JAX gives this handle to all its collectives.
       as(b).parsed("channel_handle",
                    "#stablehlo.channel_handle<handle = 1, type = 1>")});
}

static StringRef getSymbol(const Mesh &mesh) {
  return mesh.op->getAttrOfType<StringAttr>("sym_name");
}

/// The sharding of each axis of a spread tensor.
static std::string describeSpread(const Mesh &mesh, Type type) {
  SmallVector<std::string> axes;
  for (auto [i, size] : llvm::enumerate(cast<ShapedType>(type).getShape()))
    axes.push_back(i < mesh.names.size() && size > 1
                       ? "{" + quote(mesh.names[i]) + "}"
                       : "{}");
  return llvm::join(axes, ", ");
}

/// The part of a spread tensor that a device has once `manual` is.
static Type getLocalType(Type type, const Spread &manual) {
  Axes shape(cast<ShapedType>(type).getShape());
  for (auto [size, parts] : llvm::zip(shape, manual))
    size = llvm::divideCeil(size, parts);
  return cast<ShapedType>(type).clone(shape);
}

ValueRange
Network::buildPerDevice(HostBuilder &b, const Mesh &mesh, ValueRange inputs,
                        TypeRange results,
                        function_ref<Values(ValueRange)> body) const {
  auto place = [&](Type type) {
    Placement placement{getSymbol(mesh).str(), {}};
    for (auto [i, size] : llvm::enumerate(cast<ShapedType>(type).getShape()))
      if (auto &names = placement.axes.emplace_back();
          i < mesh.names.size() && size > 1)
        names.push_back(mesh.names[i]);
    return placement;
  };
  auto parts = llvm::map_to_vector(inputs.getTypes(), [&](Type type) {
    return getLocalType(type, mesh.sizes);
  });
  Boundary boundary{mesh.names,
                    llvm::map_to_vector<0>(inputs.getTypes(), place),
                    llvm::map_to_vector<0>(results, place)};
  return boundary.build(b, inputs, parts, results, body);
}

Value Network::addSpreadOperand(Operation *op, Value value) const {
  hlo::Builder(op).appendSharding(op, "in_shardings",
                                  describeSpread(getMesh(op), value.getType()));
  op->insertOperands(op->getNumOperands(), value);
  return op->getRegion(0).addArgument(
      getLocalType(value.getType(), getManualAxes(op)), op->getLoc());
}

Value Network::addSpreadResult(HostBuilder &b, Operation *op,
                               function_ref<Value()> yield) const {
  Operation *terminator = &op->getRegion(0).front().back();
  b.setInsertionPoint(terminator);
  Value local = yield();
  terminator->insertOperands(terminator->getNumOperands(), local);
  Axes shape(typeOf(local).getShape());
  for (auto [size, parts] : llvm::zip(shape, getManualAxes(op)))
    size *= parts;
  Type type = typeOf(local).clone(shape);
  as(b).appendSharding(op, "out_shardings", describeSpread(getMesh(op), type));
  return appendResults(b, op, type).front();
}

NamedAttribute Network::getRowSharding(const Mesh &mesh, const Spread &axes,
                                       int64_t rank) const {
  SmallVector<std::string> names;
  for (auto [name, size] : llvm::zip_equal(mesh.names, axes))
    if (size > 1)
      names.push_back(quote(name));
  SmallVector<std::string> each(rank, "{}");
  each.front() = "{" + llvm::join(names, ", ") + "}";
  std::string text = llvm::formatv("#sdy.sharding<@{0}, [{1}]>",
                                   getSymbol(mesh), llvm::join(each, ", "));
  return {"sdy.sharding", parseAttribute(text, mesh.op->getContext())};
}
