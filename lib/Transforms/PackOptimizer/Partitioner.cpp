#include "Signature.h"

using namespace mlir;
using namespace mlir::fp8;

static std::optional<Placement> readPlacement(func::FuncOp entry,
                                              BlockArgument argument) {
  std::optional<Placement> placement =
      Placement::get(entry.getArgAttrDict(argument.getArgNumber()));
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (placement && type && int64_t(placement->axes.size()) == type.getRank())
    return placement;
  return std::nullopt;
}

/// The data axis divides the batch, and unlike a model axis, it need not divide
/// the parameters.
static SmallVector<std::string> inferAxes(func::FuncOp entry,
                                          SmallVector<std::string> axes,
                                          ArrayRef<Parameter> parameters) {
  DenseSet<Value> trained;
  for (const Parameter &parameter : parameters)
    trained.insert_range(std::array{parameter.weight.argument,
                                    parameter.first.argument,
                                    parameter.second.argument});
  for (bool ofParameters : {false, true}) {
    SmallVector<std::string> left = axes;
    llvm::erase_if(left, [&](StringRef axis) {
      return ofParameters ==
             llvm::any_of(entry.getArguments(), [&](BlockArgument argument) {
               std::optional<Placement> placement =
                   readPlacement(entry, argument);
               return trained.contains(argument) == ofParameters && placement &&
                      placement->uses(axis);
             });
    });
    if (!left.empty())
      axes = left;
  }
  return axes;
}

FailureOr<Partitioner> Partitioner::get(func::FuncOp entry, const Host &host,
                                        const ModuleOptions &options,
                                        ArrayRef<Parameter> parameters) {
  auto module = cast<ModuleOp>(entry->getParentOp());
  Devices devices = host.getDevices(module);
  Partitioner partitioner;
  partitioner.entry = entry;
  partitioner.meshes = NamedMesh::findAll(module);
  StringRef named = options.dataAxis;
  if (!named.empty() && !llvm::is_contained(devices.meshAxes, named))
    return emitError(entry.getLoc())
           << "option 'data-axis' names '" << named
           << "', but the mesh axes are: "
           << (devices.meshAxes.empty() ? "none"
                                        : llvm::join(devices.meshAxes, ", "));
  if (options.zeroStage == 0 || devices.partitions * devices.replicas == 1)
    return partitioner;

  llvm::erase_if(partitioner.meshes, [&](const NamedMesh &mesh) {
    return !named.empty() && mesh.getSize(named) == 0;
  });
  if (partitioner.meshes.empty() || devices.replicas > 1)
    return emitError(entry.getLoc(),
                     "zero-stage needs a mesh with named axes, as Shardy "
                     "exports it; give the step's arguments a NamedSharding");
  SmallVector<std::string> axes;
  for (const auto &[name, size] : partitioner.meshes.front().axes)
    if (named.empty() ? size > 1 : name == named)
      axes.push_back(name);
  axes = inferAxes(entry, axes, parameters);
  if (axes.size() != 1)
    return emitError(entry.getLoc())
           << "cannot tell which mesh axis ZeRO should partition over; set "
              "data-axis to one of "
           << llvm::join(axes, ", ");
  partitioner.axis = axes.front();
  return partitioner;
}

std::optional<Placement> Partitioner::getWhole(BlockArgument argument) const {
  if (std::optional<Placement> placement = readPlacement(entry, argument))
    return placement;
  if (axis.empty())
    return std::nullopt;
  Placement replicated{meshes.front().name, {}};
  replicated.axes.resize(typeOf(argument).getRank());
  return replicated;
}

static int64_t countAlong(ArrayRef<NamedMesh> meshes, StringRef name,
                          ArrayRef<std::string> axes) {
  for (const NamedMesh &mesh : meshes)
    if (mesh.name == name)
      return llvm::product_of(llvm::map_range(
          axes, [&](StringRef axis) { return mesh.getSize(axis); }));
  return 0;
}

std::optional<Placement> Partitioner::getPart(BlockArgument argument) const {
  std::optional<Placement> placement = getWhole(argument);
  if (axis.empty() || placement->uses(axis))
    return placement;
  for (auto [names, size] :
       llvm::zip_equal(placement->axes, typeOf(argument).getShape())) {
    names.push_back(axis);
    int64_t shards = countAlong(meshes, placement->mesh, names);
    if (shards > 0 && size % shards == 0)
      break;
    names.pop_back();
  }
  return placement;
}

int64_t
Partitioner::countShards(const std::optional<Placement> &placement) const {
  int64_t shards = 1;
  if (placement)
    for (ArrayRef<std::string> names : placement->axes)
      shards *=
          std::max<int64_t>(countAlong(meshes, placement->mesh, names), 1);
  return shards;
}
