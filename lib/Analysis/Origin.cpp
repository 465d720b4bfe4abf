#include "fp8/Analysis/Origin.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp8;

/// Real paths have a few dozen steps. The limit keeps the work linear.
constexpr size_t kMaxSteps = 256;

bool fp8::isInScope(Value value, Operation *op) {
  return value && value.getParentBlock()->findAncestorOpInBlock(*op);
}

std::optional<unsigned> fp8::getCarryNumber(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return result.getResultNumber();
  Block *block = value.getParentBlock();
  unsigned others =
      block->getNumArguments() - block->getParentOp()->getNumResults();
  unsigned i = cast<BlockArgument>(value).getArgNumber();
  return i < others ? std::nullopt : std::optional(i - others);
}

/// Whether two small expressions, such as indices, are written alike.
static bool isSameExpression(const Host &host, Value a, Value b,
                             int depth = 6) {
  if (!a || !b || a == b)
    return a && b;
  SmallVector<Step> paths[] = {findPath(host, a, nullptr),
                               findPath(host, b, nullptr)};
  for (auto [value, path] : llvm::zip(std::array{&a, &b}, paths)) {
    auto count = [&path = path](auto test) {
      return llvm::count_if(path, test);
    };
    if (!path.empty() &&
        count([](Step &s) { return s.is(View::Kind::Index); }) ==
            count([](Step &s) { return s.kind == Step::Kind::Stack; }))
      *value = path.front().view.source;
  }
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  if (a == b || depth == 0 || !x || !y || x->getNumResults() != 1 ||
      x->getNumRegions())
    return a == b;
  return x->getName() == y->getName() && a.getType() == b.getType() &&
         x->getPropertiesAsAttribute() == y->getPropertiesAsAttribute() &&
         x->getRawDictionaryAttrs() == y->getRawDictionaryAttrs() &&
         llvm::equal(x->getOperands(), y->getOperands(), [&](Value p, Value q) {
           return isSameExpression(host, p, q, depth - 1);
         });
}

/// The backward pass of a branch is a branch on the same condition, and takes
/// its residuals from the results of the forward one.
static Region *findTakenRegion(const Host &host, Operation *branch,
                               Operation *user) {
  for (; user && user->getParentOp(); user = user->getParentOp()) {
    Operation *other = user->getParentOp();
    if (host.getKind(other) == OpKind::Branch &&
        other->getNumRegions() == branch->getNumRegions() &&
        isSameExpression(host, other->getOperand(0), branch->getOperand(0)))
      return &branch->getRegion(user->getParentRegion()->getRegionNumber());
  }
  return nullptr;
}

static std::optional<Step> findStep(const Host &host, Value value,
                                    Operation *user, bool isIndexed) {
  if (std::optional<View> view = host.getView(value))
    return Step{Step::Kind::View, *view, value};
  auto result = dyn_cast<OpResult>(value);
  auto [op, i] = getOwnerAndIndex(value);
  auto from = [&](Step::Kind kind, Value source, Value index = {}) {
    return Step{kind, {View::Kind::Fence, source, {}, index}, value};
  };

  switch (host.getKind(op)) {
  case OpKind::Loop: {
    std::optional<unsigned> carry = getCarryNumber(value);
    if (!carry)
      return std::nullopt;
    if (host.getLoopBody(op).back().getOperand(*carry) ==
        host.getCarried(op)[*carry])
      return from(Step::Kind::Invariant, host.getInits(op)[*carry]);
    if (auto entry =
            result && isIndexed ? host.getStackedEntry(result) : std::nullopt)
      return from(Step::Kind::Stack, entry->first, entry->second);
    return std::nullopt;
  }
  case OpKind::PerDevice:
    return from(
        Step::Kind::View,
        (result ? &op->getRegion(0).front().back() : op)->getOperand(i));
  case OpKind::Branch:
    if (Region *taken = findTakenRegion(host, op, user))
      return from(Step::Kind::View, taken->front().back().getOperand(i));
    return std::nullopt;
  default:
    return std::nullopt;
  }
}

SmallVector<Step> fp8::findPath(const Host &host, Value value,
                                Operation *user) {
  SmallVector<Step> path;
  int indexed = 0;
  while (path.size() < kMaxSteps) {
    std::optional<Step> step = findStep(host, value, user, indexed > 0);
    if (!step)
      break;
    indexed += step->is(View::Kind::Index) - (step->kind == Step::Kind::Stack);
    value = step->view.source;
    path.push_back(std::move(*step));
  }
  std::reverse(path.begin(), path.end());
  return path;
}

bool fp8::regroup(Pieces flat, ArrayRef<int64_t> shape,
                  SmallVectorImpl<Pieces> &axes) {
  axes.assign(shape.size(), {});
  Piece *next = flat.begin();
  for (auto [pieces, size] : llvm::zip_equal(axes, shape)) {
    for (int64_t left = size; left != 1;) {
      if (next == flat.end() ||
          (left != next->size && std::min(left, next->size) <= 0))
        return false;
      if (left == next->size || left % next->size == 0) {
        left = left == next->size ? 1 : left / next->size;
        pieces.push_back(*next++);
      } else if (next->size % left == 0) {
        next->size /= left;
        pieces.push_back({next->axis, next->stride * next->size, left});
        left = 1;
      } else {
        return false;
      }
    }
  }
  return next == flat.end();
}

static bool reshape(Origin &origin, ArrayRef<int64_t> shape) {
  Axes all = llvm::to_vector(llvm::seq<int64_t>(origin.axes.size()));
  return llvm::all_of(shape, [](int64_t size) { return size > 0; }) &&
         regroup(origin.getPieces(all), shape, origin.axes);
}

/// Devices hold parts of an axis, split at its outermost piece.
static bool resize(Origin &origin, ArrayRef<int64_t> from,
                   ArrayRef<int64_t> to) {
  if (from.size() != to.size())
    return false;
  for (auto [pieces, before, after] : llvm::zip_equal(origin.axes, from, to)) {
    if (before == after)
      continue;
    if (pieces.empty() || before <= 0 || after <= 0 ||
        pieces.front().size * after % before)
      return false;
    pieces.front().size = pieces.front().size * after / before;
  }
  return true;
}

namespace {
/// Applies steps to an origin. A stack adds a piece that the root lacks, with a
/// negative axis, and the index that reads the stack takes it away again.
struct Replayer {
  bool apply(const Step &step) {
    ArrayRef<int64_t> shape = shapeOf(step.result);
    if (step.kind == Step::Kind::Stack) {
      open.push_back({shape.front(), step.view.index});
      if (shape.front() != 1)
        origin.axes.front() = {{-int64_t(open.size()), 1, shape.front()}};
      return true;
    }
    switch (step.view.kind) {
    case View::Kind::Transpose:
      origin.isInOrder &= !origin.slices.empty();
      origin.axes = applyPermutation(origin.axes, step.view.permutation);
      return true;
    case View::Kind::Reshape:
      return reshape(origin, shape);
    case View::Kind::Index:
      return index(
          {shapeOf(step.view.source).front(), step.view.index,
           ShapedType::isStaticShape(shape) ? llvm::product_of(shape) : 0});
    default:
      return resize(origin, shapeOf(step.view.source), shape);
    }
  }

  bool index(Slice slice) {
    Pieces pieces = std::exchange(origin.axes.front(), {});
    if (open.empty()) {
      origin.slices.push_back(slice);
      origin.slicedPieces.append(pieces);
      return true;
    }
    if (open.back().count != slice.count || llvm::any_of(pieces, [&](Piece p) {
          return p.axis != -int64_t(open.size());
        }))
      return false;
    origin.stacks.emplace_back(open.pop_back_val().index, slice.index);
    return true;
  }

  Origin origin;
  SmallVector<Slice> open;
};
} // namespace

std::optional<Origin> Origin::replay(const Host &host, ArrayRef<Step> path,
                                     Value value) {
  Replayer replayer;
  Origin &origin = replayer.origin;
  origin.root = path.empty() ? value : path.front().view.source;
  for (auto [axis, size] : llvm::enumerate(shapeOf(origin.root)))
    origin.axes.push_back(size == 1 ? Pieces()
                                    : Pieces{{int64_t(axis), 1, size}});
  for (const Step &step : path)
    if (!replayer.apply(step))
      return std::nullopt;
  if (!replayer.open.empty())
    return std::nullopt;
  origin.reindex(host, origin.slices);
  return origin;
}

Origin Origin::trace(const Host &host, Value value, Operation *user) {
  SmallVector<Step> whole = findPath(host, value, user);
  for (ArrayRef<Step> path = whole;; path = path.drop_front())
    if (std::optional<Origin> origin = replay(host, path, value))
      return *origin;
}

Pieces Origin::getPieces(ArrayRef<int64_t> which) const {
  Pieces pieces;
  for (int64_t axis : which)
    pieces.append(axes[axis]);
  return pieces;
}

void Origin::reindex(const Host &host, MutableArrayRef<Slice> others) const {
  for (auto [written, read] : stacks)
    for (Slice &slice : others)
      if (isSameExpression(host, slice.index, written))
        slice.index = read;
}

llvm::hash_code fp8::hashPieces(Pieces pieces) {
  llvm::sort(pieces, [](Piece a, Piece b) {
    return std::tie(a.axis, a.stride) < std::tie(b.axis, b.stride);
  });
  SmallVector<int64_t> runs;
  for (Piece piece : pieces) {
    size_t n = runs.size();
    if (n && runs[n - 3] == piece.axis &&
        runs[n - 2] * runs[n - 1] == piece.stride)
      runs.back() *= piece.size;
    else
      runs.append({piece.axis, piece.stride, piece.size});
  }
  return llvm::hash_combine_range(runs);
}
