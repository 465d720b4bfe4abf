#include "Cone.h"
#include "Parts.h"

using namespace mlir;
using namespace mlir::fp8;

// Far above what a layer has between two products. They bound the registers
// that a kernel needs, and the time that planning takes.
constexpr int kMaxDepth = 64;
constexpr size_t kMaxMatrices = 6, kMaxInputs = 24, kMaxSteps = 200;

namespace {
/// How a term is had.
struct Choice {
  /// Nothing if it is read from memory.
  std::optional<SmallVector<Term, 3>> operands;
  /// The matrices that are read for it.
  llvm::SmallSetVector<Value, 4> matrices;
  bool isCostly = false;
};

class Planner {
public:
  Planner(Groups &groups, const Domain &domain, const Group *group)
      : groups(groups), graph(groups.graph), domain(domain), group(group) {}

  const Choice &choose(Term term, int depth = kMaxDepth) {
    if (auto known = choices.find(term); known != choices.end())
      return *known->second;
    auto choice = std::make_unique<Choice>();
    if (!isHeld(term) && !tryToCompute(term, *choice, depth)) {
      *choice = {};
      if (domain.isWhole(term))
        choice->matrices.insert(term.first);
    }
    return *(choices[term] = std::move(choice));
  }

  void collect(Term term, Cone &cone) {
    if (!collected.insert(term).second)
      return;
    const Choice &choice = choose(term);
    if (isHeld(term)) {
      cone.sharesMatrix |= domain.isWhole(term);
    } else if (!choice.operands) {
      cone.inputs.push_back(term);
    } else {
      for (Term operand : *choice.operands)
        collect(operand, cone);
      cone.steps.push_back({term, *choice.operands});
      cone.reducesRows |= graph.getNode(term.first).reduction.has_value();
    }
  }

private:
  bool isHeld(Term term) const { return group && group->body.has(term); }

  bool tryToCompute(Term term, Choice &choice, int depth) {
    Value value = term.first;
    const Node &node = graph.getNode(value);
    bool isConstant = node.map && node.map->inputs.empty();
    bool isMade = groups.makers.contains(value);
    bool isScalar = !domain.hasRows(term) && term.second.hasStaticShape() &&
                    term.second.getNumElements() == 1;
    // A row's statistics take next to no memory, and the host's compiler folds
    // scalars.
    if (!isConstant && (depth == 0 || groups.stored.contains(value) ||
                        isScalar || (isMade && !domain.isWhole(term))))
      return false;
    if (!(choice.operands = graph.getOperands(term, domain)))
      return false;
    choice.isCostly = node.isCostly && (node.reduction || domain.isWhole(term));
    for (Term operand : *choice.operands) {
      const Choice &part = choose(operand, depth - 1);
      choice.matrices.insert_range(part.matrices);
      choice.isCostly |= part.isCostly;
    }
    if (choice.matrices.size() > kMaxMatrices)
      return false;
    return !domain.isWhole(term) || !(isMade ? isCheaperToStore(value, choice)
                                             : isCheaperInHost(value, choice));
  }

  /// A stored value is written once and read once.
  bool isCheaperToStore(Value value, const Choice &choice) const {
    int64_t again = 0, store = 2 * getWidth(value);
    for (Value matrix : choice.matrices)
      again += getWidth(matrix) * (isWritten(matrix) ? 1 : 2);
    // Two passes over one matrix should not both pay for its arithmetic.
    if (choice.isCostly && 2 * again >= store && isCast(value))
      return true;
    // On a tie, storing ends a chain such as the residual stream.
    return again > store || (again == store && choice.matrices.size() > 1);
  }

  /// The host would have to write out inputs that it otherwise never stores.
  bool isCheaperInHost(Value value, const Choice &choice) const {
    int64_t extra = 0;
    for (Value matrix : choice.matrices)
      if (!groups.makers.contains(matrix) && !isWritten(matrix))
        extra += getWidth(matrix);
    return extra > getWidth(value);
  }

  bool isWritten(Value value) const {
    return groups.stored.contains(value) ||
           (!groups.makers.contains(value) &&
            (graph.isInMemory(value) || isReadInPlace(value)));
  }

  /// A kernel takes an equal part of a matrix's columns with no copy.
  bool isReadInPlace(Value value) const {
    return getColumnPart(graph.host, value) &&
           !graph.host.isPartitioned(value.getDefiningOp());
  }

  bool isCast(Value value) const {
    return llvm::any_of(groups.makers.at(value)->ops, [&](Operation *op) {
      return isa<AmaxOp>(op) && graph.getRoot(op->getOperand(0)) == value;
    });
  }

  Groups &groups;
  Graph &graph;
  const Domain &domain;
  const Group *group;
  DenseMap<Term, std::unique_ptr<Choice>> choices;
  DenseSet<Term> collected;
};
} // namespace

Cone fp8::planCone(Groups &groups, const Domain &domain, Term term,
                   const Group *group) {
  Cone cone;
  Planner(groups, domain, group).collect(term, cone);
  // A launch reads its sizes off a matrix.
  bool hasMatrix =
      cone.sharesMatrix || llvm::any_of(cone.inputs, [&](Term input) {
        return domain.isWhole(input);
      });
  if (hasMatrix && cone.inputs.size() <= kMaxInputs &&
      cone.steps.size() <= kMaxSteps)
    return cone;
  return {{term}, {}};
}

bool fp8::paysToStore(Groups &groups, const Domain &domain, Term term) {
  return !Planner(groups, domain, nullptr).choose(term).operands;
}
