#include "fp8/Analysis/Shardings.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Host/Links.h"
#include "fp8/Host/Shapes.h"
#include <set>

using namespace mlir;
using namespace mlir::fp8;

static int64_t countElements(Value value) {
  return llvm::product_of(
      llvm::make_filter_range(shapeOf(value), ShapedType::isStatic));
}

static bool uses(const Sharding &sharding, unsigned axis) {
  return llvm::any_of(sharding, [&](const Division &division) {
    return llvm::is_contained(division.axes, axis);
  });
}

namespace mlir::fp8 {
class Propagator {
public:
  explicit Propagator(Shardings &result) : result(result), host(result.host) {}

  void run(func::FuncOp function, const MeshAxes &axes) {
    for (BlockArgument argument : function.getArguments())
      annotate(argument, Placement::get(
                             function.getArgAttrDict(argument.getArgNumber())));
    visit(function.front(), axes);
    for (auto [i, value] :
         llvm::enumerate(function.front().back().getOperands()))
      if (auto placement = Placement::get(function.getResultAttrDict(i)))
        wishes.emplace_back(value, *placement);

    settle(Links::Kind::Passing);
    for (const auto &[value, placement] : wishes)
      grant(value, placement);
    settle(Links::Kind::Broadcast);
  }

private:
  struct Rule {
    Operation *op;
    Links links;
    /// At the edge of a per-device op: for each link, the manual axes, which
    /// divide its last span without showing there.
    SmallVector<MeshAxes, 0> hidden = {};
  };

  Sharding &at(Value value) {
    auto found = result.known.find(value);
    if (found == result.known.end())
      found = result.known.try_emplace(value, result.get(value)).first;
    return found->second;
  }

  bool fits(Value value, const Placement &placement) const {
    return placement.mesh == result.mesh.name &&
           placement.axes.size() == shapeOf(value).size();
  }

  /// Those of `axes` that can divide `value`.
  MeshAxes keepAutomatic(Value value, MeshAxes axes) const {
    if (auto automatic = result.getAutomatic(value.getParentBlock()))
      llvm::erase_if(axes, [&](unsigned axis) {
        return !llvm::is_contained(*automatic, axis);
      });
    return axes;
  }

  void annotate(Value value, const std::optional<Placement> &placement) {
    if (!placement || !fits(value, *placement))
      return;
    for (auto [i, division] : llvm::enumerate(at(value))) {
      division.axes = keepAutomatic(value, result.findAxes(placement->axes[i]));
      division.isFixed = !llvm::is_contained(placement->open, int64_t(i));
      division.isKnown |= division.isFixed || !division.axes.empty();
    }
  }

  void grant(Value value, const Placement &placement) {
    if (!fits(value, placement))
      return;
    for (auto [i, names] : llvm::enumerate(placement.axes))
      if (!names.empty() || !llvm::is_contained(placement.open, int64_t(i)))
        write({value, int64_t(i)}, result.findAxes(names));
  }

  void add(Rule rule) {
    for (const Link &link : rule.links.all)
      for (Span span : link)
        if (auto &list = readers[span.value];
            list.empty() || list.back() != rules.size())
          list.push_back(rules.size());
    pending.emplace(rule.links.kind, rules.size());
    rules.push_back(std::move(rule));
  }

  void visit(Block &block, const MeshAxes &axes) {
    result.automatic[&block] = axes;
    for (Operation &op : block) {
      OpKind kind = host.getKind(&op);
      if (kind == OpKind::PerDevice) {
        visitPerDevice(&op, axes);
        continue;
      }
      add({&op, Links::get(&op)});
      if (op.getNumResults() == 1) {
        annotate(op.getResult(0), Placement::getDemanded(&op));
        // Every device has all of a constant weight.
        if (auto constant = host.getConstant(op.getResult(0));
            constant && !constant.isSplat())
          for (Division &division : at(op.getResult(0)))
            division.isKnown = true;
      }
      if (isControlFlow(kind))
        for (Region &region : op.getRegions())
          visit(region.front(), axes);
    }
  }

  void visitPerDevice(Operation *op, MeshAxes axes) {
    std::optional<Boundary> boundary = Boundary::get(op);
    auto isOnMesh = [&](const Placement &placement) {
      return placement.mesh == result.mesh.name;
    };
    if (!boundary || !llvm::all_of(boundary->inputs, isOnMesh) ||
        !llvm::all_of(boundary->results, isOnMesh))
      return;
    MeshAxes manual = result.findAxes(boundary->manualAxes);
    llvm::erase_if(
        axes, [&](unsigned axis) { return llvm::is_contained(manual, axis); });
    Block &body = op->getRegion(0).front();
    if (!axes.empty())
      visit(body, axes);

    Rule rule{op, {}};
    auto connect = [&](Value outer, Value inner, const Placement &placement) {
      if (axes.empty() || !fits(outer, placement) || !fits(inner, placement))
        return;
      for (auto [i, names] : llvm::enumerate(placement.axes)) {
        rule.links.all.push_back({{outer, int64_t(i)}, {inner, int64_t(i)}});
        rule.hidden.push_back(llvm::filter_to_vector<2>(
            result.findAxes(names),
            [&](unsigned axis) { return llvm::is_contained(manual, axis); }));
      }
    };
    for (auto [i, placement] : llvm::enumerate(boundary->inputs)) {
      wishes.emplace_back(op->getOperand(i), placement);
      annotate(body.getArgument(i), placement);
      connect(op->getOperand(i), body.getArgument(i), placement);
    }
    for (auto [i, placement] : llvm::enumerate(boundary->results)) {
      annotate(op->getResult(i), placement);
      connect(op->getResult(i), body.back().getOperand(i), placement);
    }
    add(std::move(rule));
  }

  /// Nothing if it is unknown. An axis shows only if those before it in the
  /// span have one entry on each device.
  std::optional<MeshAxes> read(Span span) {
    MeshAxes axes;
    for (int64_t i : llvm::seq(span.begin, span.begin + span.count)) {
      const Division &division = at(span.value)[i];
      if (!division.isKnown)
        return axes.empty() ? std::nullopt : std::optional(axes);
      axes.append(division.axes);
      if (result.countParts(division.axes) != shapeOf(span.value)[i])
        break;
    }
    return axes;
  }

  /// Adds what it can of `axes`, if the span has only the first of them so far.
  void write(Span span, const MeshAxes &given) {
    MeshAxes axes = keepAutomatic(span.value, given),
             own = read(span).value_or(MeshAxes());
    Sharding &sharding = at(span.value);
    ArrayRef<int64_t> shape = shapeOf(span.value);
    int64_t i = span.begin, end = i + span.count, left = shape[i];
    bool isChanged = false, isExpressible = true;
    if (ArrayRef(axes).take_front(own.size()) != ArrayRef(own))
      axes.clear();
    for (auto [number, axis] : llvm::enumerate(axes)) {
      while (left == 1 && i + 1 < end)
        left = shape[++i];
      int64_t size = result.countParts(axis);
      // Shardy would go on with a part of the mesh axis.
      isExpressible = span.count == 1 || left % size == 0;
      if (!isExpressible || left == 1)
        break;
      left = llvm::divideCeilSigned(left, size);
      if (number < own.size())
        continue;
      if (sharding[i].isFixed || uses(sharding, axis))
        break;
      sharding[i].axes.push_back(axis);
      sharding[i].isKnown = isChanged = true;
    }
    if (isExpressible)
      for (int64_t each : llvm::seq(span.begin, end))
        isChanged |= !std::exchange(sharding[each].isKnown, true);
    if (isChanged)
      for (size_t number : readers.lookup(span.value))
        pending.emplace(rules[number].links.kind, number);
  }

  /// What the spans of a link say, and the size of the tensor that says it.
  struct Verdict {
    const Link *link;
    MeshAxes axes;
    int64_t weight;
  };

  std::optional<Verdict> judge(const Link &link, ArrayRef<unsigned> hidden) {
    std::optional<Verdict> best;
    for (const Span &span : link) {
      std::optional<MeshAxes> axes = read(span);
      // An axis of size 1 is whole, however the others are divided.
      if (!axes || (span.count == 1 && shapeOf(span.value)[span.begin] == 1))
        continue;
      if (&span == &link.back())
        axes->insert(axes->begin(), hidden.begin(), hidden.end());
      int64_t weight = countElements(span.value);
      if (!best || std::pair(axes->size(), weight) >
                       std::pair(best->axes.size(), best->weight))
        best = {&link, *axes, weight};
    }
    return best;
  }

  void apply(const Rule &rule) {
    SmallVector<Verdict> verdicts;
    for (auto [i, link] : llvm::enumerate(rule.links.all))
      if (auto verdict =
              judge(link, rule.hidden.empty() ? MeshAxes() : rule.hidden[i]))
        verdicts.push_back(*verdict);
    // Where two want one mesh axis, the larger tensor stays where it is.
    llvm::sort(verdicts, [](const Verdict &a, const Verdict &b) {
      return std::pair(b.weight, a.link) < std::pair(a.weight, b.link);
    });
    // A device can take its part of a whole operand with no communication.
    bool keepsOperands = rule.links.kind != Links::Kind::Passing;
    for (const Verdict &verdict : verdicts)
      for (Span span : *verdict.link)
        if (!keepsOperands || span.value.getDefiningOp() == rule.op ||
            !read(span))
          write(span, verdict.axes);
  }

  /// Applies the rules up to the kind `last`, until they change nothing.
  void settle(Links::Kind last) {
    while (!pending.empty() && pending.begin()->first <= last)
      apply(rules[pending.extract(pending.begin()).value().second]);
  }

  Shardings &result;
  const Host &host;
  std::vector<Rule> rules;
  DenseMap<Value, SmallVector<size_t, 4>> readers;
  std::set<std::pair<Links::Kind, size_t>> pending;
  /// What the users of values would like.
  std::vector<std::pair<Value, Placement>> wishes;
};
} // namespace mlir::fp8

Shardings::Shardings(func::FuncOp function, const Host &host) : host(host) {
  auto meshes = NamedMesh::findAll(function->getParentOfType<ModuleOp>());
  if (meshes.empty() || !function.getBody().hasOneBlock())
    return;
  mesh = meshes.front();
  Propagator(*this).run(
      function, findAxes(llvm::to_vector(llvm::make_first_range(mesh.axes))));
}

Sharding Shardings::get(Value value) const {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  return llvm::map_to_vector<3>(shapeOf(value), [](int64_t size) {
    return Division{{}, /*isKnown=*/size == 1};
  });
}

std::optional<MeshAxes> Shardings::getAutomatic(Block *block) const {
  auto found = automatic.find(block);
  return found == automatic.end() ? std::nullopt : std::optional(found->second);
}

MeshAxes Shardings::findAxes(ArrayRef<std::string> names) const {
  MeshAxes axes;
  for (const std::string &name : names)
    for (auto [i, axis] : llvm::enumerate(mesh.axes))
      if (axis.first == name && axis.second > 1 && !llvm::is_contained(axes, i))
        axes.push_back(i);
  return axes;
}

SmallVector<std::string, 1> Shardings::getNames(ArrayRef<unsigned> axes) const {
  return llvm::map_to_vector<1>(
      axes, [&](unsigned axis) { return mesh.axes[axis].first; });
}

int64_t Shardings::countParts(ArrayRef<unsigned> axes) const {
  return llvm::product_of(llvm::map_range(
      axes, [&](unsigned axis) { return mesh.axes[axis].second; }));
}
