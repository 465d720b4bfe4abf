#include "Split.h"
#include "fp8/Support/System.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Layout = SmallVector<MeshAxes, 3>;

/// The mesh axes along each axis of an operand of a product.
static Layout getOperandLayout(const Split &split, bool isRhs) {
  Layout layout = split.domain;
  layout.erase(layout.end() - (isRhs ? 2 : 1));
  layout.push_back(split.depth);
  return layout;
}

/// Why `axes` cannot divide one axis of a matrix; empty if they can.
static StringRef findObstacle(const Split &split, ArrayRef<unsigned> axes,
                              Value matrix, DenseI64ArrayAttr block,
                              size_t axis) {
  int64_t parts = split.shardings->countParts(axes),
          size = typeOf(matrix).getDimSize(axis),
          extent = block ? block[axis] : BlockShape::kWhole;
  if (ShapedType::isDynamic(size))
    return "a size is symbolic";
  if (parts == 1)
    return {};
  if (size % parts != 0)
    return "its shards differ in size";
  if (extent != BlockShape::kWhole && size / parts % extent != 0)
    return "its blocks cross the edges of its shards";
  // A kernel could not tell its matrices from the statistics of their rows.
  if (size == parts && int64_t(axis) + 1 == typeOf(matrix).getRank())
    return "its shards have one column";
  return {};
}

namespace {
/// A matrix that an op reads or makes, as it would be divided.
struct Use {
  Value matrix;
  DenseI64ArrayAttr block;
  Layout layout;
};
} // namespace

static SmallVector<Use, 3> getUses(const Split &split, Operation *op) {
  if (auto dot = dyn_cast<DotOp>(op))
    return {{dot, nullptr, split.domain},
            {dot.getLhs(), dot.getLhsBlockAttr(), getOperandLayout(split, 0)},
            {dot.getRhs(), dot.getRhsBlockAttr(), getOperandLayout(split, 1)}};
  return {{op->getOperand(0), op->getAttrOfType<DenseI64ArrayAttr>("block"),
           split.domain}};
}

/// Keeps what both operands agree on, then what the result has, and then what
/// one operand has. Returns whether the sharding of every axis is known.
static bool planProduct(Split &split, DotOp dot,
                        std::optional<MeshAxes> depth) {
  Sharding lhs = split.shardings->get(dot.getLhs()),
           rhs = split.shardings->get(dot.getRhs()),
           result = split.shardings->get(dot);
  MeshAxes free = split.automatic;
  auto take = [&](MeshAxes &to, ArrayRef<unsigned> axes) {
    if (axes.take_front(to.size()) != ArrayRef(to))
      return;
    for (unsigned axis : axes.drop_front(to.size())) {
      if (!llvm::is_contained(free, axis))
        break;
      llvm::erase(free, axis);
      to.push_back(axis);
    }
  };
  ArrayRef<unsigned> left = lhs.back().axes, right = rhs.back().axes;
  take(split.depth,
       depth ? ArrayRef(*depth)
             : ArrayRef(left.begin(), llvm::mismatch(left, right).first));
  size_t rows = result.size() - 2;
  split.domain.resize(result.size());
  for (auto [axes, division] : llvm::zip_equal(split.domain, result))
    take(axes, division.axes);
  for (size_t axis : llvm::seq(rows + 1))
    take(split.domain[axis], lhs[axis].axes);
  take(split.domain.back(), rhs[rows].axes);
  if (!depth) {
    take(split.depth, left);
    take(split.depth, right);
  }
  return (lhs.back().isKnown || rhs.back().isKnown) &&
         llvm::all_of(result, [](const Division &one) { return one.isKnown; });
}

llvm::Expected<Split> Split::plan(Operation *op, const Shardings &shardings,
                                  std::optional<MeshAxes> depth) {
  if (getGroups(op))
    return makeError("its groups may cross the edges of its shards");
  std::optional<MeshAxes> automatic = shardings.getAutomatic(op->getBlock());
  if (!automatic)
    return makeError("its sharding is unknown");
  Split split{&shardings, *automatic};
  bool isKnown = true;
  if (auto dot = dyn_cast<DotOp>(op)) {
    isKnown = planProduct(split, dot, depth) || depth;
  } else {
    for (const Division &division : shardings.get(op->getOperand(0))) {
      split.domain.push_back(division.axes);
      isKnown &= division.isKnown;
    }
  }
  for (const Use &use : getUses(split, op))
    for (auto [axis, axes] : llvm::enumerate(use.layout))
      if (StringRef obstacle =
              findObstacle(split, axes, use.matrix, use.block, axis);
          !obstacle.empty())
        return makeError("{0}", obstacle);

  // With every mesh axis in use, no device repeats the work of another.
  size_t used = split.depth.size();
  for (const MeshAxes &axes : split.domain)
    used += axes.size();
  if (!isKnown && used < automatic->size())
    return makeError("its sharding is unknown");
  return split;
}

/// Whether a task must see all of a row to go on with the result of `op`.
static bool needsRows(Operation *op) {
  auto block = op->getAttrOfType<DenseI64ArrayAttr>("block");
  return !isa<QuantizeOp>(op) &&
         BlockShape::get(block).cols == BlockShape::kWhole &&
         (isa<ReduceOp>(op) ||
          !llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>));
}

void Split::fit(KernelOp kernel) {
  for (Operation &op : *kernel.getBody()) {
    if (!isa<AmaxOp, QuantizeOp, ReduceOp>(op))
      continue;
    if (needsRows(&op))
      domain.back().clear();
    // Partial sums of columns may end anywhere.
    if (isa<ReduceOp>(op))
      continue;
    Use use = getUses(*this, &op).front();
    for (auto [axis, axes] : llvm::enumerate(domain))
      if (!findObstacle(*this, axes, use.matrix, use.block, axis).empty())
        axes.clear();
  }
}

Placement Split::place(ArrayRef<MeshAxes> axes) const {
  Placement placement{shardings->mesh.name, {}};
  for (const MeshAxes &each : axes)
    placement.axes.push_back(shardings->getNames(each));
  return placement;
}

/// `layout`, without the axes along which `value` has a single entry.
static Layout restrictTo(Layout layout, Value value) {
  layout.truncate(typeOf(value).getRank());
  for (auto [axes, size] : llvm::zip_equal(layout, typeOf(value).getShape()))
    if (size == 1)
      axes.clear();
  return layout;
}

/// Of a value in the body of a kernel.
static Layout getLayout(const Split &split, Value value) {
  Layout layout = split.domain;
  for (OpOperand &use : value.getUses())
    if (isa<DotOp>(use.getOwner()))
      layout = getOperandLayout(split, use.getOperandNumber() >= 2);
  if (value.getDefiningOp<TransposeOp>())
    std::swap(layout.end()[-2], layout.end()[-1]);
  return restrictTo(layout, value);
}

static RankedTensorType getPart(const Split &split, Type whole,
                                const Layout &layout) {
  Axes shape(cast<ShapedType>(whole).getShape());
  for (auto [size, axes] : llvm::zip_equal(shape, layout))
    size /= split.shardings->countParts(axes);
  return cast<RankedTensorType>(whole).clone(shape);
}

namespace {
/// What each device yields.
struct Output {
  RankedTensorType part;
  Layout layout;
  /// The mesh axes along which it is only a partial result. If there are any,
  /// those results are stacked along a new first axis.
  MeshAxes partial = {};
};
} // namespace

static ValueRange runOnParts(const Split &split, HostBuilder &b,
                             ValueRange inputs, ArrayRef<Layout> layouts,
                             ArrayRef<Output> outputs,
                             function_ref<ValueRange(ValueRange)> body) {
  Boundary boundary;
  boundary.manualAxes = split.shardings->getNames(split.automatic);
  SmallVector<Type> parts, results;
  for (auto [input, layout] : llvm::zip_equal(inputs, layouts)) {
    boundary.inputs.push_back(split.place(layout));
    parts.push_back(getPart(split, input.getType(), layout));
  }
  SmallVector<Axes> shapes;
  for (Output output : outputs) {
    Axes shape(output.part.getShape());
    if (!output.partial.empty()) {
      shape.insert(shape.begin(), 1);
      output.layout.insert(output.layout.begin(), output.partial);
    }
    shapes.push_back(shape);
    for (auto [size, axes] : llvm::zip_equal(shape, output.layout))
      size *= split.shardings->countParts(axes);
    boundary.results.push_back(split.place(output.layout));
    results.push_back(output.part.clone(shape));
  }
  return boundary.build(b, inputs, parts, results, [&](ValueRange arguments) {
    SmallVector<Value> yielded = body(arguments);
    for (auto [value, shape] : llvm::zip_equal(yielded, shapes))
      value = b.reshape(value, shape);
    return yielded;
  });
}

Value Split::multiplyParts(HostBuilder &b, DotOp dot, Type element) const {
  SmallVector<Layout> layouts;
  for (auto [i, operand] : llvm::enumerate(dot.getOperands()))
    layouts.push_back(restrictTo(getOperandLayout(*this, i >= 2), operand));
  Output output{getPart(*this, dot.getType().clone(element), domain), domain,
                depth};
  return runOnParts(*this, b, dot.getOperands(), layouts, output,
                    [&](ValueRange parts) -> ValueRange {
                      Operation *copy = b.clone(*dot);
                      copy->setOperands(parts);
                      copy->getResult(0).setType(output.part);
                      return copy->getResults();
                    })
      .front();
}

/// Gives `value`, in the body of a kernel, the type of one device's part.
static Output narrow(const Split &split, Value value) {
  Layout layout = getLayout(split, value);
  Output output{getPart(split, value.getType(), layout), layout};
  if (auto sums = value.getDefiningOp<ReduceOp>())
    output = {getScaleType(sums.getInput().getType(), sums.getBlockAttr(),
                           output.part.getElementType()),
              split.domain};
  if (value.getDefiningOp<AmaxOp>())
    for (auto [axis, axes] : llvm::enumerate(split.domain))
      if (layout.empty() || layout[axis].empty())
        output.partial.append(axes);
  value.setType(output.part);
  return output;
}

void Split::distribute(KernelOp kernel, const Host &host) const {
  Block &body = *kernel.getBody();
  auto layouts = llvm::map_to_vector(body.getArguments(), [&](Value argument) {
    return narrow(*this, argument).layout;
  });
  DenseMap<Value, Output> made;
  for (Operation &op : body)
    for (Value result : op.getResults())
      made[result] = narrow(*this, result);
  auto outputs = llvm::map_to_vector<4>(
      body.back().getOperands(), [&](Value value) { return made.at(value); });

  std::unique_ptr<HostBuilder> b = host.makeBuilder(kernel);
  ValueRange results = runOnParts(
      *this, *b, kernel.getInputs(), layouts, outputs,
      [&](ValueRange parts) -> ValueRange {
        auto inner = KernelOp::create(*b, body.back().getOperandTypes(), parts);
        inner->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
        inner.getRegion().takeBody(kernel.getRegion());
        return inner.getResults();
      });
  // The host adds up the sums of columns anyway, however many there are.
  for (auto [old, result, output] :
       llvm::zip_equal(kernel.getResults(), results, outputs))
    old.replaceAllUsesWith(
        output.partial.empty()
            ? result
            : b->bitcast(b->reduceMax(b->bitcast(result, b->getI32Type()), 0),
                         b->getF32Type()));
  kernel.erase();
}
