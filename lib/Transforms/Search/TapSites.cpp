// %y = stablehlo.dot_general %x, %w {fp8.use = <@s0, fprop, input, weight>}
// %dx = stablehlo.dot_general %dy, %w {fp8.use = <@s0, dgrad, grad, weight>}
//   ->
// return ..., %x, %w, %slice, %dy      // as matrices, stacked over their runs
//
// %scores, %experts = chlo.top_k %x
//   ->
// %used = select %given >= 0, %given, %experts   // %given is a new argument
// return ..., %used

#include "../Selection.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_TAPSITES
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// One operand of a product, with its axes in three groups.
struct Arranged {
  Axes getShape() const {
    return {1, getSize(typeOf(value), batch), getSize(typeOf(value), rows),
            getSize(typeOf(value), cols)};
  }

  Value value;
  Axes batch, rows, cols;
};

/// Values whose first axis counts runs, by their places among the results.
using Taps = std::map<size_t, Value>;

/// Indices that follow from ranking floats, as a token's experts do.
struct Route {
  Value indices;
  /// The counter and the length of each loop around them, from the inside out.
  SmallVector<std::pair<Value, int64_t>> loops = {};
};

class Tapper {
public:
  Tapper(func::FuncOp entry, const Host &host)
      : entry(entry), host(host),
        builder(host.makeBuilder(&entry.front().back())), b(*builder) {}

  /// False if the site's tensors cannot reach the entry's results.
  bool tap(const Site &site);
  /// Rebuilds loops and branches, so the analysis is then stale.
  void finish();

private:
  std::optional<int64_t> countRuns(Operation *op) const;
  void add(Value value);
  void add(const Arranged &matrix);
  Taps gather(Block &block);
  void stack(Operation *loop, Taps &taps);
  void addRoutes(Operation *op, Taps &taps);
  void replay(const Route &route, Type stacked);

  func::FuncOp entry;
  const Host &host;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  DenseMap<Block *, Taps> tapped;
  /// By their places among the results.
  std::map<size_t, Route> routes;
  size_t count = 0;
};
} // namespace

/// Nothing if its values cannot leave the ops around it.
std::optional<int64_t> Tapper::countRuns(Operation *op) const {
  int64_t runs = 1;
  for (Operation *outer = op->getParentOp(); outer != entry;
       outer = outer->getParentOp()) {
    if (host.getKind(outer) == OpKind::Branch)
      continue;
    std::optional<int64_t> trips = host.getKind(outer) == OpKind::Loop
                                       ? host.getTripCount(outer)
                                       : std::nullopt;
    if (!trips || *trips < 1)
      return std::nullopt;
    runs *= *trips;
  }
  return runs;
}

void Tapper::add(Value value) {
  // A result of the model's own loop would not outlive the loop's rebuilding.
  tapped[b.getBlock()][count++] = b.barrier(value).front();
}

void Tapper::add(const Arranged &matrix) {
  auto order = llvm::to_vector(
      llvm::concat<const int64_t>(matrix.batch, matrix.rows, matrix.cols));
  add(b.reshape(b.transpose(matrix.value, order), matrix.getShape()));
}

static unsigned findSide(const Product &product, TensorRole role) {
  return product.tensors[1] == role;
}

/// K is flattened in the weight's order, as the casts have it.
static Arranged arrangeForward(const Product &fprop, TensorRole role) {
  const Contraction &dot = fprop.dot;
  unsigned side = findSide(fprop, role);
  Axes leader = dot.contracted[findSide(fprop, TensorRole::Weight)], cols;
  auto order = llvm::to_vector(llvm::seq(leader.size()));
  llvm::sort(order, [&](size_t i, size_t j) { return leader[i] < leader[j]; });
  for (size_t i : order)
    cols.push_back(dot.contracted[side][i]);
  return {dot.op->getOperand(side), dot.batch[side], dot.getFree(side), cols};
}

static Arranged arrangeGradient(const Product &backward) {
  const Contraction &dot = backward.dot;
  unsigned side = findSide(backward, TensorRole::Grad);
  Arranged grad{dot.op->getOperand(side), dot.batch[side], dot.getFree(side),
                dot.contracted[side]};
  llvm::sort(grad.cols);
  if (backward.role == Role::Wgrad)
    std::swap(grad.rows, grad.cols);
  return grad;
}

bool Tapper::tap(const Site &site) {
  const Product &fprop = site.getFirst();
  auto found = llvm::find_if(site.products, std::mem_fn(&Product::isBackward));
  if (fprop.role != Role::Fprop || !fprop.hasIndices() ||
      found == site.products.end())
    return false;
  const Product &backward = **found;
  Arranged input = arrangeForward(fprop, TensorRole::Input),
           weight = arrangeForward(fprop, TensorRole::Weight),
           grad = arrangeGradient(backward);
  Axes x = input.getShape(), w = weight.getShape();
  std::optional<int64_t> runs = countRuns(fprop.dot.op);
  Value ends = fprop.dot.groups;
  bool isEntryForEach = w[1] == (ends ? fprop.dot.getBatchSize() : x[1]) &&
                        (!ends || weight.batch.size() == 1);
  if (!runs || runs != countRuns(backward.dot.op) || !isEntryForEach ||
      ShapedType::isDynamicShape(x) ||
      grad.getShape() != Axes{1, x[1], x[2], w[2]})
    return false;

  b.setInsertionPoint(fprop.dot.op);
  add(input);
  add(weight);
  Value index = b.zeros({}, b.getI32Type());
  for (Slice slice : fprop.slices)
    index = b.multiplyAdd(index, slice.count, slice.index);
  add(b.reshape(index, Axes{1}));
  b.setInsertionPoint(backward.dot.op);
  add(grad);
  if (ends) {
    b.setInsertionPoint(fprop.dot.op);
    add(b.reshape(ends, Axes{1, w[1]}));
  }
  return true;
}

static bool ranksFloats(Operation *op, const Host &host) {
  StringRef name = op->getName().stripDialect();
  return (host.getKind(op) == OpKind::Reduce || name == "top_k" ||
          name == "sort") &&
         llvm::any_of(op->getOperandTypes(), [](Type type) {
           return isa<FloatType>(getElementTypeOrSelf(type));
         });
}

void Tapper::addRoutes(Operation *op, Taps &taps) {
  for (Value indices : op->getResults()) {
    auto type = dyn_cast<RankedTensorType>(indices.getType());
    if (!type || !type.hasStaticShape() || indices.use_empty() ||
        !(type.getElementType().isSignlessInteger(32) ||
          type.getElementType().isSignlessInteger(64)))
      continue;
    Axes shape{1};
    llvm::append_range(shape, type.getShape());
    b.setInsertionPointAfter(op);
    routes[count] = {indices};
    taps[count++] = b.reshape(indices, shape);
  }
}

/// Lets a second pass follow the first one's routes, so that their rows match.
void Tapper::replay(const Route &route, Type stacked) {
  Value own = route.indices;
  auto uses = llvm::to_vector(llvm::make_pointer_range(own.getUses()));
  (void)entry.insertArgument(entry.getNumArguments(), stacked, nullptr,
                             b.getUnknownLoc());
  b.setInsertionPointAfterValue(own);
  Value run = b.zeros({}, b.getI32Type());
  for (auto [counter, trips] : llvm::reverse(route.loops))
    run = b.multiplyAdd(run, trips, counter);
  auto prefer = [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value isGiven = arith::CmpIOp::create(
        b, arith::CmpIPredicate::sge, in[0],
        arith::ConstantOp::create(b, b.getIntegerAttr(in[0].getType(), 0)));
    return SmallVector<Value>{
        arith::SelectOp::create(b, isGiven, in[0], in[1])};
  };
  Value used =
      b.map({b.readEntry(entry.getArguments().back(), run), own}, prefer)[0];
  for (OpOperand *use : uses)
    use->set(used);
}

void Tapper::stack(Operation *loop, Taps &taps) {
  int64_t trips = *host.getTripCount(loop);
  b.setInsertionPoint(loop);
  Value one = b.materialize(b.getIndexAttr(1));
  SmallVector<Value> inits{b.zeros({}, b.getI32Type())};
  for (Value value : llvm::make_second_range(taps)) {
    Axes shape{trips};
    llvm::append_range(shape, typeOf(value).getShape());
    inits.push_back(b.zeros(shape, typeOf(value).getElementType()));
  }
  ValueRange stacks = b.addCarries(loop, inits, [&](ValueRange carried) {
    SmallVector<Value> next{b.multiplyAdd(carried[0], 1, one)};
    for (auto [place, value] : taps) {
      next.push_back(b.writeEntry(carried[next.size()], value, carried[0]));
      if (auto route = routes.find(place); route != routes.end())
        route->second.loops.emplace_back(carried[0], trips);
    }
    return next;
  });
  for (auto [tap, stack] : llvm::zip_equal(taps, stacks.drop_front())) {
    Axes shape(typeOf(stack).getShape().drop_front());
    shape.front() *= trips;
    tap.second = b.reshape(stack, shape);
  }
}

Taps Tapper::gather(Block &block) {
  Taps taps = tapped.lookup(&block);
  for (Operation &op : llvm::make_early_inc_range(block)) {
    OpKind kind = host.getKind(&op);
    if (kind == OpKind::Loop) {
      Taps inner = gather(host.getLoopBody(&op));
      if (!inner.empty())
        stack(&op, inner);
      taps.merge(inner);
    } else if (kind == OpKind::Branch) {
      Taps inner;
      for (Region &region : op.getRegions())
        inner.merge(gather(region.front()));
      // Each result makes a new op, in which the blocks stay the same.
      Block &first = op.getRegion(0).front();
      for (auto [place, each] : inner) {
        Value value = each;
        RankedTensorType type = typeOf(value);
        Value result = b.addResult(first.getParentOp(), [&](Block &branch) {
          return &branch == value.getParentBlock()
                     ? value
                     : b.zeros(type.getShape(), type.getElementType());
        });
        taps[place] = b.barrier(result).front();
      }
    } else if (ranksFloats(&op, host) && countRuns(&op)) {
      addRoutes(&op, taps);
    }
  }
  return taps;
}

void Tapper::finish() {
  Taps taps = gather(entry.front());
  Operation *terminator = &entry.front().back();
  for (Value value : llvm::make_second_range(taps)) {
    (void)entry.insertResult(entry.getNumResults(), value.getType(), nullptr);
    terminator->insertOperands(terminator->getNumOperands(), value);
  }
  for (const auto &[place, route] : routes)
    replay(route, taps.at(place).getType());
}

namespace {
struct TapSites final : fp8::impl::WithHost<fp8::impl::TapSitesBase<TapSites>> {
  LogicalResult run(ModuleOp module, func::FuncOp entry, const Host &host) {
    if (!module->hasAttr(kSelectionAttr) || isApplied(module))
      return emitError(module.getLoc(), "sites are tapped after fp8-select, "
                                        "and before fp8-apply-recipe");
    FailureOr<Sites> sites = Sites::read(entry, host);
    if (failed(sites))
      return failure();
    Tapper tapper(entry, host);
    SmallVector<Attribute> tapped;
    for (const Site &site : sites->sites) {
      if (site.products.empty() || site.op.getReason())
        continue;
      site.op.setReason(StringRef("it is tapped"));
      if (!site.isAttention() && tapper.tap(site))
        tapped.push_back(Record(&getContext())
                             .set("symbol", site.op.getSymName())
                             .set("grouped", bool(site.getFirst().dot.groups)));
    }
    tapper.finish();
    module->setAttr("fp8.taps", toAttr(&getContext(), tapped));
    return success();
  }

  void runOnOperation() override {
    func::FuncOp entry = getEntry();
    if (entry && failed(run(getOperation(), entry, *getHost())))
      signalPassFailure();
  }
};
} // namespace
