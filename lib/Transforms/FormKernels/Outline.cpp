// Turns groups into kernels, and leaves the host what it still has to do.

#include "Cone.h"
#include "Partition.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
class Outliner {
public:
  explicit Outliner(Groups &groups) : groups(groups), graph(groups.graph) {}

  void run() {
    for (Group &group : groups.all) {
      for (Value input : group.body.inputs)
        readers[input].push_back(&group);
      for (Term term : group.terms)
        layouts[term.first] = term.second;
    }
    for (Operation *op : llvm::reverse(groups.ops))
      if (groups.owners.contains(op) || isReplaced(op))
        dead.insert(op);

    SmallVector<Group *> order(llvm::make_pointer_range(groups.all));
    llvm::sort(order,
               [](Group *a, Group *b) { return a->position < b->position; });
    // The kernels go before these, which stay where they are until the end.
    for (Group *group : order)
      markers.push_back(makeMarker(groups.ops[group->position.first]));
    for (auto [group, marker] : llvm::zip_equal(order, markers))
      outline(*group, marker);

    for (auto [value, replacement] : replacements)
      value.replaceAllUsesWith(replacement);
    for (Operation *op : dead)
      op->erase();
    for (Operation *marker : markers)
      marker->erase();
  }

private:
  static Operation *makeMarker(Operation *before) {
    OpBuilder b(before);
    return UnrealizedConversionCastOp::create(b, before->getLoc(),
                                              b.getNoneType(), ValueRange());
  }

  SmallVector<Operation *> getLiveUsers(Value value) const {
    return llvm::filter_to_vector<6>(value.getUsers(), [&](Operation *user) {
      return !dead.contains(graph.block.findAncestorOpInBlock(*user));
    });
  }

  /// Whether the host need not run `op`, given what it does after it.
  bool isReplaced(Operation *op) {
    if (op->getNumResults() != 1)
      return false;
    Value value = op->getResult(0);
    Group *maker = groups.makers.lookup(value);
    SmallVector<Operation *> users = getLiveUsers(value);
    if (users.empty())
      return maker ||
             (!readers.contains(value) && !value.use_empty() && isPure(value));
    if (!maker || llvm::any_of(users, [&](Operation *user) {
          return groups.getPosition(user) <= maker->position;
        }))
      return false;
    if (!graph.needsMemory(value) &&
        !paysToStore(groups, maker->domain, {value, layouts.at(value)}))
      return false;
    forHost.insert(value);
    return true;
  }

  bool isPure(Value value) const {
    const Node &node = graph.getNode(value);
    return node.map || node.reduction || graph.getReshaped(value);
  }

  Value getInput(HostBuilder &b, Value value, Type type) {
    if (Value result = results.lookup(value))
      value = result;
    auto tensor = cast<RankedTensorType>(type);
    return reshapeTo(b, b.convert(value, tensor.getElementType()),
                     tensor.getShape());
  }

  /// The host's values that `group` must give, with their copies in its body.
  llvm::MapVector<Value, Value> findOutputs(Group &group) {
    llvm::MapVector<Value, Value> outputs;
    for (Operation *op : group.ops)
      for (Value result : op->getResults())
        if (readers.contains(result) || !getLiveUsers(result).empty())
          outputs[result] = group.body.getResult(result);
    for (Term term : group.terms)
      if (readers.contains(term.first) || forHost.contains(term.first))
        outputs[term.first] = group.body.getStored(term);
    for (auto [result, partial] : group.sums)
      outputs[result] = partial;
    // A second run reads these where the first one left them.
    for (Value amax : group.awaited)
      outputs[amax] = group.body.getResult(amax);
    return outputs;
  }

  /// A sum into a buffer that is passed on, such as an accumulated gradient,
  /// can be done in place. Otherwise the host would copy the result there.
  bool canOverwrite(Value input, Value output) const {
    auto argument = dyn_cast<BlockArgument>(input);
    if (!argument || argument.getOwner() != &graph.block ||
        readers.at(input).size() > 1 || !getLiveUsers(input).empty())
      return false;
    Operation *parent = graph.block.getParentOp();
    for (OpOperand &use : graph.block.back().getOpOperands())
      if (graph.getRoot(use.get()) == output &&
          use.get().getType() == input.getType() &&
          (graph.host.getKind(parent) != OpKind::Loop ||
           graph.host.getCarried(parent)[use.getOperandNumber()] == argument))
        return true;
    return false;
  }

  void outline(Group &group, Operation *marker) {
    for (Operation *op : group.hoisted)
      if (groups.getPosition(op) == group.position)
        op->moveBefore(marker);
    llvm::MapVector<Value, Value> outputs = findOutputs(group);
    if (outputs.empty())
      return;
    llvm::SetVector<Value> yielded(llvm::from_range,
                                   llvm::make_second_range(outputs));
    auto indexOf = [&](Value inner) -> int64_t {
      return llvm::find(yielded, inner) - yielded.begin();
    };
    Body &body = group.body;
    body.finish(yielded.getArrayRef());

    std::unique_ptr<HostBuilder> b = graph.host.makeBuilder(marker);
    b->setLoc(group.loc);
    SmallVector<Value> operands;
    SmallVector<int64_t> inPlace;
    for (auto [input, type] :
         llvm::zip_equal(body.inputs, body.block->getArgumentTypes())) {
      for (auto [output, inner] : outputs)
        if (group.isProduct && group.awaited.empty() && inPlace.empty() &&
            inner.getType() == type && layouts.contains(output) &&
            group.domain.isWhole({output, layouts.at(output)}) &&
            canOverwrite(input, output))
          inPlace = {indexOf(inner), int64_t(operands.size())};
      operands.push_back(getInput(*b, input, type));
    }
    auto kernel = KernelOp::create(
        *b, ValueRange(yielded.getArrayRef()).getTypes(), operands);
    kernel.getRegion().push_back(body.block.release());
    graph.partition.adopt(kernel, group.ops);
    if (!inPlace.empty())
      kernel->setAttr(kInPlaceAttr, b->getDenseI64ArrayAttr(inPlace));

    for (auto [output, inner] : outputs)
      results[output] = kernel.getResult(indexOf(inner));
    for (auto [sum, partial] : group.sums)
      results[sum] =
          b->convert(b->reduceSum(results[sum], typeOf(partial).getRank() - 2),
                     getElementTypeOrSelf(sum));
    for (Value output : llvm::make_first_range(outputs))
      if (!layouts.contains(output) || forHost.contains(output))
        replacements.emplace_back(
            output, reshapeTo(*b, results[output], typeOf(output).getShape()));
  }

  Groups &groups;
  Graph &graph;
  /// The kernels that take a value as an input.
  DenseMap<Value, SmallVector<Group *, 1>> readers;
  DenseMap<Value, RankedTensorType> layouts;
  /// Values that the host takes from a kernel, rather than computing them.
  DenseSet<Value> forHost;
  llvm::SetVector<Operation *> dead;
  SmallVector<Operation *> markers;
  /// What the kernels yield for the host's values.
  DenseMap<Value, Value> results;
  /// These wait until all kernels have looked at the old uses.
  SmallVector<std::pair<Value, Value>> replacements;
};
} // namespace

void fp8::outline(Groups &groups) { Outliner(groups).run(); }
