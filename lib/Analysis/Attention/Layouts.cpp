#include "Layouts.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp8;

/// The axis of a piece that a loop has stacked.
constexpr int64_t kLayers = -2;

Pieces fp8::mergePieces(ArrayRef<Piece> pieces) {
  Pieces merged;
  for (Piece piece : pieces) {
    Piece *last = merged.empty() ? nullptr : &merged.back();
    if (last && last->axis == piece.axis && piece.axis != kLayers &&
        piece.size > 0 && last->size > 0 &&
        last->stride == piece.stride * piece.size)
      *last = {piece.axis, piece.stride, last->size * piece.size};
    else
      merged.push_back(piece);
  }
  return merged;
}

ScoreLayout fp8::getOwnLayout(Value scores) {
  ScoreLayout layout;
  for (auto [axis, size] : llvm::enumerate(shapeOf(scores)))
    layout.push_back(size == 1 ? Pieces() : Pieces{{int64_t(axis), 1, size}});
  return layout;
}

Pieces fp8::getPieces(const ScoreLayout &layout, ArrayRef<int64_t> axes) {
  Pieces pieces;
  for (int64_t axis : axes)
    pieces.append(layout[axis]);
  return mergePieces(pieces);
}

static bool reshape(ScoreLayout &layout, ArrayRef<int64_t> shape) {
  Axes all = llvm::to_vector(llvm::seq<int64_t>(layout.size()));
  return regroup(getPieces(layout, all), shape, layout);
}

/// Turns the layout of a step's source into that of its result, or back.
static bool cross(ScoreLayout &layout, const Step &step, bool isBack) {
  ArrayRef<int64_t> to = shapeOf(isBack ? step.view.source : step.result),
                    from = shapeOf(isBack ? step.result : step.view.source);
  if (step.kind == Step::Kind::Stack || step.is(View::Kind::Index)) {
    bool stacks = (step.kind == Step::Kind::Stack) != isBack;
    Pieces layers;
    if (int64_t count = (stacks ? to : from).front(); count != 1)
      layers.push_back({kLayers, 1, count});
    return std::exchange(layout.front(), stacks ? layers : Pieces()) ==
           (stacks ? Pieces() : layers);
  }
  if (step.is(View::Kind::Transpose)) {
    ArrayRef<int64_t> order = step.view.permutation;
    layout = isBack ? applyPermutation(layout, invertPermutationVector(order))
                    : applyPermutation(layout, order);
    return true;
  }
  return step.is(View::Kind::Reshape) ? reshape(layout, to) : from == to;
}

/// As findPath, but also through reshapes of dynamic sizes and sums of one
/// term.
static SmallVector<Step> findLongPath(const Host &host, Value value,
                                      Operation *user) {
  SmallVector<Step> path = findPath(host, value, user);
  for (;;) {
    Value root = path.empty() ? value : path.front().view.source,
          source = host.getReshaped(root);
    if (std::optional<Reduction> sum = host.getReduction(root);
        sum && llvm::all_of(sum->axes, [&](int64_t axis) {
          return shapeOf(sum->source)[axis] == 1;
        }))
      source = sum->source;
    if (!source)
      return path;
    SmallVector<Step> earlier = findPath(host, source, user);
    earlier.push_back({Step::Kind::View, {View::Kind::Reshape, source}, root});
    path.insert(path.begin(), earlier.begin(), earlier.end());
  }
}

Placed fp8::findSource(const Host &host, Placed place, Operation *user) {
  ScoreLayout layout = place.layout;
  int open = 0;
  SmallVector<Step> path = findLongPath(host, place.value, user);
  for (const Step &step : llvm::reverse(path)) {
    if (!cross(layout, step, /*isBack=*/true))
      break;
    open += step.is(View::Kind::Index) - (step.kind == Step::Kind::Stack);
    if (open == 0)
      place = {step.view.source, layout};
  }
  return place;
}

Placed fp8::placeInput(const Pointwise::Input &input,
                       const ScoreLayout &layout) {
  Placed place{input.value, {}};
  for (auto [axis, size] : llvm::zip_equal(input.axes, shapeOf(input.value)))
    place.layout.push_back(size == 1 ? Pieces() : layout[axis]);
  return place;
}

namespace {
struct LayoutFinder {
  std::optional<Placed> find(Value value) {
    SmallVector<Step> path = findLongPath(host, value, user);
    std::optional<Placed> found =
        findAtRoot(path.empty() ? value : path.front().view.source);
    for (const Step &step : path)
      if (!found || !cross(found->layout, step, /*isBack=*/false))
        return std::nullopt;
    return found;
  }

  std::optional<Placed> findAtRoot(Value root) {
    constexpr size_t kMaxOps = 256;
    if (llvm::is_contained(roots, root))
      return Placed{root, getOwnLayout(root)};
    if (!reached.contains(root) || tried.size() > kMaxOps ||
        !tried.insert(root).second)
      return std::nullopt;
    std::optional<Pointwise> map = host.getPointwise(root);
    auto countAxes = [](Value value) {
      return llvm::count_if(shapeOf(value), [](int64_t n) { return n != 1; });
    };
    for (const Pointwise::Input &input :
         map ? ArrayRef(map->inputs) : ArrayRef<Pointwise::Input>()) {
      std::optional<Placed> found = countAxes(input.value) == countAxes(root)
                                        ? find(input.value)
                                        : std::nullopt;
      if (!found)
        continue;
      ScoreLayout layout(shapeOf(root).size());
      for (auto [axis, pieces] : llvm::zip_equal(input.axes, found->layout))
        if (!pieces.empty())
          layout[axis] = pieces;
      return Placed{found->value, layout};
    }
    return std::nullopt;
  }

  const Host &host;
  Operation *user;
  ArrayRef<Value> roots;
  const DenseSet<Value> &reached;
  DenseSet<Value> tried = {};
};
} // namespace

std::optional<Placed> fp8::findLayout(const Host &host, Value value,
                                      Operation *user, ArrayRef<Value> roots,
                                      const DenseSet<Value> &reached) {
  return LayoutFinder{host, user, roots, reached}.find(value);
}
