#include "Grouper.h"
#include "Partition.h"

using namespace mlir;
using namespace mlir::fp8;

// A product's accumulators leave few registers for more matrices.
constexpr unsigned kMaxProductMatrices = 3, kMaxCastMatrices = 8;
constexpr size_t kMaxBodyOps = 600;
/// A GPU's tensor cores wait while an epilogue runs. Past this many values,
/// that costs more than the launch and the traffic of a second kernel.
constexpr int64_t kMostBusyEpilogue = 1 << 21;
constexpr BlockShape kRow{1, BlockShape::kWhole},
    kColumn{BlockShape::kWhole, 1};

static bool isPerTensor(DotOp dot) {
  return !dot.getGroups() &&
         BlockShape::get(dot.getLhsBlockAttr()).isPerTensor() &&
         BlockShape::get(dot.getRhsBlockAttr()).isPerTensor();
}

static BlockShape getBlock(Operation *op) {
  return BlockShape::get(op->getAttrOfType<DenseI64ArrayAttr>("block"));
}

namespace {
/// What adding a term to a group takes.
struct Plan {
  Cone cone;
  llvm::SetVector<Operation *> moves;
};

class Grouper {
public:
  Grouper(Groups &groups, const ModuleOptions &options)
      : groups(groups), graph(groups.graph), fuse(options.fuse),
        hostMultiplies(options.gemm == Multiplier::Host && !options.gpu),
        isGpu(options.target->isGpu()) {}

  void run() {
    for (auto [index, op] : llvm::enumerate(groups.ops)) {
      if (graph.isLeftOut(op))
        continue;
      auto dot = dyn_cast<DotOp>(op);
      if (isa<AmaxOp, QuantizeOp>(op))
        addReader(op, index);
      else if (auto transpose = dyn_cast<TransposeOp>(op))
        addTranspose(transpose);
      else if (auto pad = dyn_cast<PadOp>(op))
        addPad(pad);
      else if (isa<UpdateScaleOp>(op))
        addUpdate(op, index);
      else if (dot && !(hostMultiplies && isPerTensor(dot)))
        addProduct(dot, index);
    }
    for (Operation *op : groups.ops)
      if (fuse && op->getNumResults() == 1)
        addColumnSum(op->getResult(0));
  }

private:
  bool canFuse(const Domain &domain) const {
    return fuse && domain.allowsFusion();
  }

  /// Whether `group` is a product that takes only light arithmetic.
  bool isSparing(const Group &group) const {
    int64_t count = 1;
    for (int64_t size : group.domain.getSizes())
      count *= ShapedType::isDynamic(size) ? 4096 : size;
    return isGpu && group.isProduct && count > kMostBusyEpilogue;
  }

  void join(Group &group, Operation *op, Term matrix = {}) {
    group.body.addOp(op, matrix);
    group.ops.push_back(op);
    groups.own(group, op);
  }

  void hold(Group &group, Term term) {
    if (group.domain.isWhole(term))
      groups.holders[term.first].push_back(&group);
  }

  /// The host can restore one dynamic size from a matrix, but not two.
  static bool canYield(const Domain &domain, Term term) {
    return domain.hasRows(term) && !term.second.getElementType().isInteger(1) &&
           typeOf(term.first).getNumDynamicDims() <= 1;
  }

  static unsigned countMatrices(const Domain &domain, const Cone &cone) {
    return llvm::count_if(cone.inputs,
                          [&](Term input) { return domain.isWhole(input); });
  }

  std::optional<Plan> plan(const Group &group, Term term) {
    Plan plan{planCone(groups, group.domain, term, &group), {}};
    unsigned matrices =
        group.numMatrices + countMatrices(group.domain, plan.cone);
    bool fits = group.isProduct
                    ? matrices <= kMaxProductMatrices && !plan.cone.reducesRows
                    : matrices <= kMaxCastMatrices;
    auto isCostly = [&](const Cone::Step &step) {
      return graph.getNode(step.term.first).isCostly;
    };
    if (isSparing(group) && llvm::any_of(plan.cone.steps, isCostly))
      return std::nullopt;
    if (!fits || !plan.cone.sharesMatrix ||
        (!plan.cone.steps.empty() &&
         group.body.block->getOperations().size() > kMaxBodyOps) ||
        !llvm::all_of(plan.cone.inputs, [&](Term input) {
          return groups.isReady(input.first, group, plan.moves);
        }))
      return std::nullopt;
    return plan;
  }

  void commit(Group &group, const Plan &plan) {
    groups.hoist(plan.moves.getArrayRef(), group);
    group.numMatrices += countMatrices(group.domain, plan.cone);
    group.reducesRows |= plan.cone.reducesRows;
    for (Term input : plan.cone.inputs) {
      group.body.addInput(input, group.domain);
      groups.stored.insert(input.first);
      hold(group, input);
    }
    for (auto &[term, operands] : plan.cone.steps) {
      group.body.addStep(term, graph.getNode(term.first), operands);
      if (!group.body.computes(term))
        continue;
      hold(group, term);
      // What a kernel takes from the host, in any layout, stays the host's.
      if (canYield(group.domain, term) && !groups.stored.contains(term.first) &&
          groups.makers.try_emplace(term.first, &group).second)
        group.terms.push_back(term);
    }
  }

  /// The groups that have `matrix`, in order, and then those that have a matrix
  /// of its `cone`, the last first: only that can have all the inputs.
  SmallVector<Group *> findNeighbours(const Domain &domain, Term matrix,
                                      const Cone &cone) {
    llvm::SetVector<Group *> found;
    auto visit = [&](Term term) {
      for (Group *group : groups.holders.lookup(term.first))
        if (group->domain == domain)
          found.insert(group);
    };
    llvm::for_each(cone.inputs, visit);
    for (const Cone::Step &step : cone.steps)
      visit(step.term);
    SmallVector<Group *> neighbours(found.getArrayRef());
    llvm::sort(neighbours, [&](Group *a, Group *b) {
      bool isInA = a->body.has(matrix), isInB = b->body.has(matrix);
      if (isInA != isInB)
        return isInA;
      return isInA ? a->position < b->position : a->position > b->position;
    });
    return neighbours;
  }

  /// Whether an op of `group` with the block `block` can use `value`, which is
  /// an amax or a scale.
  bool isScaleReady(Value value, Group &group, DenseI64ArrayAttr block,
                    Plan &plan) {
    Operation *producer = value.getDefiningOp();
    if (groups.owners.lookup(producer) != &group)
      return groups.isReady(value, group, plan.moves);
    auto amax = dyn_cast<AmaxOp>(producer);
    if (!amax)
      return isa<ScaleOp>(producer) && scaleBlocks[producer] == block &&
             value == producer->getResult(0);
    // An amax of columns costs a second pass anyway, and rows can wait for it.
    bool seesRows =
        getBlock(amax) == kRow && !group.isProduct &&
        llvm::none_of(amax.getInput().getUsers(), [](Operation *op) {
          return isa<AmaxOp>(op) && getBlock(op) == kColumn;
        });
    return amax.getBlockAttr() == block &&
           (getBlock(amax).isLocal() || seesRows);
  }

  /// Whether `group` finds the amax that may overrule the stored scale, and can
  /// try that scale meanwhile. One device's amax must not decide for the
  /// others.
  bool canSpeculate(ScaleOp scale, const Group &group) const {
    auto amax =
        scale.getAmax() ? scale.getAmax().getDefiningOp<AmaxOp>() : nullptr;
    return amax && groups.owners.lookup(amax) == &group && !amax.getBlock() &&
           !amax.getGroups() && !graph.partition.maySplit(amax);
  }

  /// The op that makes the scale of `quantize`, if it can move into `group`.
  ScaleOp getMovableScale(QuantizeOp quantize, Group &group, Plan &plan) {
    auto scale = quantize.getScale().getDefiningOp<ScaleOp>();
    // Also with fuse off, since the host may flush a subnormal scale.
    bool isMovable =
        scale && scale.getScale() == quantize.getScale() &&
        scale->getBlock() == &graph.block && !groups.owners.contains(scale) &&
        groups.areUsersAfter(scale.getScale(), group) &&
        groups.areUsersAfter(scale.getScaleInv(), group) &&
        isScaleReady(scale.getInput(), group, quantize.getBlockAttr(), plan) &&
        (!scale.getAmax() || canSpeculate(scale, group) ||
         groups.isReady(scale.getAmax(), group, plan.moves));
    return isMovable ? scale : nullptr;
  }

  bool tryToJoin(Group &group, Operation *op, Term matrix, Plan plan) {
    auto quantize = dyn_cast<QuantizeOp>(op);
    ScaleOp scale = quantize ? getMovableScale(quantize, group, plan) : nullptr;
    if (quantize && !scale &&
        !isScaleReady(quantize.getScale(), group, quantize.getBlockAttr(),
                      plan))
      return false;
    if (quantize)
      groups.stored.insert(scale ? scale.getInput() : quantize.getScale());
    commit(group, plan);
    if (scale) {
      if (canSpeculate(scale, group))
        group.awaited.push_back(scale.getAmax());
      join(group, scale);
      scaleBlocks[scale] = quantize.getBlockAttr();
    }
    join(group, op, matrix);
    return true;
  }

  /// A kernel stands at the first op that it replaces, if its inputs allow, so
  /// that the host can use what it yields.
  size_t findPlace(const Cone &cone, size_t index) const {
    for (const Cone::Step &step : cone.steps)
      if (step.term.first.getDefiningOp()->getBlock() == &graph.block &&
          !step.operands.empty())
        index = std::min(
            index, groups.getPosition(step.term.first.getDefiningOp()).first);
    for (Term input : cone.inputs)
      index = std::max(index, groups.getFirstIndex(input.first));
    return index;
  }

  void addReader(Operation *op, size_t index) {
    Value input = op->getOperand(0);
    Domain domain(typeOf(input).getShape(), getGroups(op));
    Term matrix = domain.whole(canFuse(domain) ? graph.getRoot(input) : input);
    Cone cone =
        canFuse(domain) ? planCone(groups, domain, matrix) : Cone{{matrix}, {}};
    for (Group *group :
         fuse ? findNeighbours(domain, matrix, cone) : SmallVector<Group *>()) {
      std::optional<Plan> joint =
          canFuse(domain) ? plan(*group, matrix) : Plan();
      if (joint && tryToJoin(*group, op, matrix, std::move(*joint)))
        return;
    }
    size_t place = findPlace(cone, index);
    if (domain.getGroups())
      place = std::max(place, groups.getFirstIndex(domain.getGroups()));
    Group &group = groups.open(op->getLoc(), domain, place);
    if (tryToJoin(group, op, matrix, {cone, {}}))
      return;
    // Its scale comes later, but no later than the op itself.
    group.position.first = index;
    [[maybe_unused]] bool isJoined = tryToJoin(group, op, matrix, {cone, {}});
    assert(isJoined && "an op's operands are ready where it stands");
  }

  void addTranspose(TransposeOp op) {
    Operation *producer = op.getInput().getDefiningOp();
    Group *group = groups.owners.lookup(producer);
    if (!fuse || !group)
      return;
    auto scale = dyn_cast<ScaleOp>(producer);
    if ((isa<QuantizeOp>(producer) && getGroups(producer) == op.getGroups()) ||
        (scale && op.getInput() == scale.getScaleInv()))
      join(*group, op);
  }

  void addPad(PadOp op) {
    Group *group = groups.owners.lookup(op.getInput().getDefiningOp());
    auto transpose = op.getInput().getDefiningOp<TransposeOp>();
    if (fuse && group && !(transpose && transpose.getGroups()))
      join(*group, op);
  }

  void addUpdate(Operation *op, size_t index) {
    groups.stored.insert_range(op->getOperands());
    join(groups.open(op->getLoc(), Domain({}), index), op);
  }

  void addProduct(DotOp dot, size_t index) {
    Domain domain(dot.getType().getShape(),
                  dot.hasGroupedRows() ? dot.getGroups() : Value());
    Group &group = groups.open(dot.getLoc(), domain, index);
    group.isProduct = true;
    groups.stored.insert_range(dot.getOperands());
    join(group, dot, domain.whole(dot));
    if (!canFuse(domain))
      return;
    hold(group, domain.whole(dot));

    // The epilogue that leaves the fewest bytes to write and to read again.
    std::optional<Plan> best;
    Value end;
    int64_t least = std::numeric_limits<int64_t>::max();
    for (Value funnel : findFunnels(groups, dot)) {
      std::optional<Plan> epilogue = plan(group, domain.whole(funnel));
      if (!epilogue || !canYield(domain, domain.whole(funnel)))
        continue;
      int64_t bytes = graph.needsMemory(funnel) ? 0 : 2 * getWidth(funnel);
      for (Term input : epilogue->cone.inputs)
        bytes -= domain.isWhole(input) ? getWidth(input.first) : 0;
      if (bytes <= least) {
        best = std::move(epilogue);
        end = funnel;
        least = bytes;
      }
    }
    if (best) {
      commit(group, *best);
      groups.stored.insert(end);
    }
  }

  /// A bias's gradient, say, joins a kernel that has all it needs.
  void addColumnSum(Value result) {
    Operation *op = result.getDefiningOp();
    if (groups.owners.contains(op) || groups.stored.contains(result) ||
        groups.makers.contains(result) ||
        graph.host.getKind(op) != OpKind::Reduce)
      return;
    const std::optional<Reduction> &sum = graph.getNode(result).reduction;
    std::optional<Domain> domain =
        sum ? Domain::ofColumnSum(*sum) : std::nullopt;
    if (!domain || domain->getSizes().end()[-2] == 1 ||
        !typeOf(result).hasStaticShape())
      return;
    Term matrix = domain->whole(graph.getRoot(sum->source));
    for (Group *group :
         findNeighbours(*domain, matrix, planCone(groups, *domain, matrix))) {
      std::optional<Plan> joint = plan(*group, matrix);
      if (!joint || joint->cone.reducesRows ||
          countMatrices(*domain, joint->cone) > 0 ||
          !groups.areUsersAfter(result, *group))
        continue;
      commit(*group, *joint);
      // A task that needs whole rows takes few of them.
      group->sums.emplace_back(
          result,
          group->body.addColumnSums(matrix, group->reducesRows ? 32 : 64));
      groups.own(*group, op);
      return;
    }
  }

  Groups &groups;
  Graph &graph;
  bool fuse;
  /// On a GPU, fp8-place-products has taken the host's dots already.
  bool hostMultiplies;
  bool isGpu;
  DenseMap<Operation *, DenseI64ArrayAttr> scaleBlocks;
};
} // namespace

void fp8::formGroups(Groups &groups, const ModuleOptions &options) {
  Grouper(groups, options).run();
}
