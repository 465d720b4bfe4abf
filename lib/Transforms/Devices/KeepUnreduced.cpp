// %y = fp8.dot %a, %a_inv, %b, %b_inv     // K is divided among devices
// sdy.sharding_constraint %y <unreduced = {"data"}>
//   ->
// %y = sdy.manual_computation { fp8.dot of this device's part of K }

#include "Split.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_KEEPUNREDUCED
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// Whether our passes have put `value` in the place of one of the host's.
static bool isOurs(const Host &host, Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  if (host.getKind(op) == OpKind::Branch)
    return llvm::any_of(op->getRegions(), [&](Region &region) {
      return isOurs(host, region.front().back().getOperand(
                              cast<OpResult>(value).getResultNumber()));
    });
  Value source = host.getReshaped(value);
  if (std::optional<View> view = host.getView(value);
      view && view->kind != View::Kind::Fence)
    source = view->source;
  return source ? isOurs(host, source)
                : isa_and_present<FP8Dialect>(op->getDialect());
}

/// `count` terms whose sum is `value`, along a new first axis.
static Value padWithZeros(HostBuilder &host, Value value, int64_t count) {
  Sizes sizes = host.getSizes(value);
  sizes.insert(sizes.begin(), host.getIndexAttr(1));
  value = host.reshape(value, sizes);
  sizes.front() = host.getIndexAttr(count);
  Axes column(sizes.size(), 1);
  column.front() = count;
  return host.map({host.broadcast(value, sizes),
                   host.broadcast(host.iota(column, 0), sizes)},
                  [](ImplicitLocOpBuilder &b, ValueRange in) {
                    Value isFirst = arith::CmpIOp::create(
                        b, arith::CmpIPredicate::eq, in[1],
                        arith::ConstantIntOp::create(b, 0, 32));
                    Value zero = arith::ConstantOp::create(
                        b, b.getZeroAttr(in[0].getType()));
                    return SmallVector<Value>{
                        arith::SelectOp::create(b, isFirst, in[0], zero)};
                  })[0];
}

namespace {
/// A constraint that takes a value of ours for unreduced.
struct Claim {
  Operation *op;
  Placement placement;
  int64_t terms;
  /// If each device can compute its own term.
  DotOp dot = nullptr;
  std::optional<Split> split = std::nullopt;
};
} // namespace

static void planSplit(Claim &claim, const Shardings &shardings,
                      const Host &host) {
  Value value = claim.op->getOperand(0);
  while (Value source = host.getReshaped(value))
    value = source;
  claim.dot = value.getDefiningOp<DotOp>();
  if (!claim.dot || claim.placement.mesh != shardings.mesh.name)
    return;
  // In the order that the operands have them, so that those need not move.
  MeshAxes depth = shardings.findAxes(claim.placement.unreduced),
           own = shardings.get(claim.dot.getLhs()).back().axes;
  if (std::is_permutation(own.begin(), own.end(), depth.begin(), depth.end()))
    depth = own;
  claim.split =
      llvm::expectedToOptional(Split::plan(claim.dot, shardings, depth));
  if (claim.split && claim.split->depth == depth)
    claim.placement.unreduced = shardings.getNames(depth);
  else
    claim.split.reset();
}

/// The host's compiler does leave a sum over a divided axis unreduced.
static void honour(const Claim &claim, const Host &host) {
  std::unique_ptr<HostBuilder> b = host.makeBuilder(claim.op);
  Value value = claim.op->getOperand(0), terms;
  if (claim.split) {
    Axes shape(typeOf(value).getShape());
    shape.insert(shape.begin(), claim.terms);
    terms = b->reshape(
        claim.split->multiplyParts(*b, claim.dot, getElementTypeOrSelf(value)),
        shape);
  } else {
    terms = padWithZeros(*b, value, claim.terms);
  }
  Placement spread = claim.placement;
  spread.axes.insert(spread.axes.begin(), spread.unreduced);
  claim.op->setOperand(0, b->reduceSum(spread.constrain(*b, terms), 0));
}

namespace {
struct KeepUnreduced final
    : fp8::impl::WithHost<fp8::impl::KeepUnreducedBase<KeepUnreduced>> {
  void run(func::FuncOp function, const Host &host) {
    auto meshes = NamedMesh::findAll(getOperation());
    SmallVector<Claim, 0> claims;
    function.walk([&](Operation *op) {
      std::optional<Placement> placement = Placement::getDemanded(op);
      if (!placement)
        return;
      int64_t terms = 1;
      for (const NamedMesh &mesh : meshes)
        if (mesh.name == placement->mesh)
          for (StringRef axis : placement->unreduced)
            terms *= mesh.getSize(axis);
      if (terms > 1 && isOurs(host, op->getOperand(0)))
        claims.push_back({op, *placement, terms});
    });
    if (claims.empty())
      return;
    Shardings shardings(function, host);
    for (Claim &claim : claims)
      planSplit(claim, shardings, host);
    for (const Claim &claim : claims)
      honour(claim, host);
    removeDeadCode(function, host);
  }

  void runOnOperation() override {
    if (const Host *host = getHost())
      for (auto function : getOperation().getOps<func::FuncOp>())
        run(function, *host);
  }
};
} // namespace
