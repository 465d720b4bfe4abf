// Checks that a site's products, and all between them, are one attention.

#include "Fit.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Host/Shapes.h"
#include "fp8/Support/System.h"

using namespace mlir;
using namespace mlir::fp8;
using Use = AttentionForm::Use;

/// With fewer, the scores are small and a kernel's lanes would idle.
constexpr int64_t kLeastQueries = 8;
constexpr StringLiteral
    kOtherAxes = "its products order their axes in an unknown way",
    kNoSoftmax = "it does more to its scores than a scale, a bias, masks and a "
                 "softmax, as with dropout, a soft cap or a sink";

static unsigned findSide(const Product &product, Operand part) {
  return product.parts[1] == part;
}

static Pieces sorted(std::initializer_list<Pieces> lists) {
  Pieces all;
  for (const Pieces &pieces : lists)
    all.append(pieces);
  llvm::sort(all, [](Piece a, Piece b) {
    return std::tie(a.axis, b.stride) < std::tie(b.axis, a.stride);
  });
  return mergePieces(all);
}

/// Gives the one long axis among `axes` the piece of a head's features.
static bool placeFeatures(Placed &place, ArrayRef<int64_t> axes) {
  int count = 0;
  for (int64_t axis : axes) {
    int64_t size = shapeOf(place.value)[axis];
    if (size == 1)
      continue;
    place.layout[axis] = {{kFeatures, 1, size}};
    count += size > 0 && size <= AttentionOp::kLargestHead ? 1 : 2;
  }
  return count == 1;
}

/// The operands of a product whose result has `layout`.
static std::optional<std::array<Placed, 2>>
placeOperands(const Contraction &dot, const ScoreLayout &layout) {
  std::array<Placed, 2> operands;
  const Pieces *free = layout.begin() + dot.batch[0].size();
  for (auto [side, place] : llvm::enumerate(operands)) {
    place = {dot.op->getOperand(side),
             ScoreLayout(dot.getType(side).getRank())};
    for (auto [axis, pieces] : llvm::zip(dot.batch[side], layout))
      place.layout[axis] = pieces;
    for (int64_t axis : dot.getFree(side))
      place.layout[axis] = *free++;
    if (!placeFeatures(place, dot.contracted[side]))
      return std::nullopt;
  }
  return operands;
}

/// A product that multiplies a matrix of scores in `layout`, on `side`, and
/// sums over its keys or else over its queries.
static std::optional<Use> placeUse(const Product &product, unsigned side,
                                   const ScoreLayout &layout,
                                   const Softmax &softmax, bool sumsKeys) {
  const Contraction &dot = product.dot;
  Use use{&product,
          {dot.op->getOperand(1 - side),
           ScoreLayout(dot.getType(1 - side).getRank())},
          {dot.op->getResult(0), {}}};
  for (auto *axes : {dot.batch, dot.contracted})
    for (auto [own, other] : llvm::zip_equal(axes[side], axes[1 - side]))
      use.operand.layout[other] = layout[own];
  Pieces summed =
      sumsKeys ? softmax.keys : sorted({softmax.grouped, softmax.queries});
  if (sorted({getPieces(layout, dot.batch[side])}) != softmax.shared ||
      sorted({getPieces(layout, dot.contracted[side])}) != summed ||
      !placeFeatures(use.operand, dot.getFree(1 - side)))
    return std::nullopt;
  for (int64_t axis : dot.batch[side])
    use.result.layout.push_back(layout[axis]);
  for (unsigned each : {0, 1})
    for (int64_t axis : dot.getFree(each))
      use.result.layout.push_back(
          (each == side ? layout : use.operand.layout)[axis]);
  return use;
}

static llvm::Expected<Softmax> readAxes(const Product &scores) {
  const Contraction &dot = scores.dot;
  ScoreLayout own = getOwnLayout(dot.op->getResult(0));
  auto operands = placeOperands(dot, own);
  if (!operands)
    return makeError("its heads are not one axis of 2 to {0} features",
                     AttentionOp::kLargestHead);
  unsigned side = findSide(scores, Operand::Q);
  Softmax softmax{&scores, (*operands)[side], (*operands)[1 - side]};
  softmax.shared = getPieces(softmax.q.layout, dot.batch[side]);
  softmax.grouped = getPieces(softmax.q.layout, dot.getFree(side));
  softmax.keys = getPieces(softmax.k.layout, dot.getFree(1 - side));
  // Among the axes that only Q has, the longest counts queries.
  Piece *longest = llvm::max_element(softmax.grouped, [](Piece a, Piece b) {
    return uint64_t(a.size) < uint64_t(b.size);
  });
  if (softmax.grouped.empty() || uint64_t(longest->size) < kLeastQueries)
    return makeError("it has fewer than {0} queries", kLeastQueries);
  softmax.queries = {*longest};
  softmax.grouped.erase(longest);
  if (softmax.keys.size() != 1 || dot.groups ||
      llvm::is_contained(dot.getResultShape(), 0))
    return makeError("{0}", kOtherAxes);
  return softmax;
}

static bool mayHideAll(const Softmax &softmax) {
  int64_t queries = softmax.queries[0].size, keys = softmax.keys[0].size,
          first = softmax.firstKey.value_or(INT32_MIN);
  bool runsOut = softmax.firstKey &&
                 (std::min(queries, keys) < 0 || first + queries > keys);
  return !softmax.masks.empty() || runsOut ||
         softmax.lastKey.value_or(INT32_MAX) < std::max<int64_t>(first, 0);
}

namespace {
/// A softmax, with the program that it was read from.
struct Reading {
  Softmax softmax;
  std::unique_ptr<RowProgram> program;
  Fit fit;
};

class FormFinder {
public:
  FormFinder(const Site &site, const Host &host) : site(site), host(host) {}
  llvm::Expected<AttentionForm> run();

private:
  SmallVector<const Product *> findProducts(Operand a, Operand b) const;
  llvm::Error followScores();
  llvm::Error readSoftmax(Reading &reading, const Placed &p, Operation *user);
  /// `part` is the operand that has the shape of the scores.
  llvm::Expected<Use> readUse(const Product &product, Operand part,
                              bool sumsKeys, size_t &forward);
  llvm::Error readBackward();
  llvm::Error connect(AttentionForm::Backward &backward) const;

  const Site &site;
  const Host &host;
  SmallVector<Value> roots;
  const Product *spreads = nullptr;
  DenseSet<Value> reached;
  /// One for each of the form's forwards.
  std::deque<Reading> readings;
  AttentionForm form;
};
} // namespace

SmallVector<const Product *> FormFinder::findProducts(Operand a,
                                                      Operand b) const {
  SmallVector<const Product *> found;
  for (const Product *product : site.products)
    if (product->parts[findSide(*product, a)] == a &&
        product->parts[1 - findSide(*product, a)] == b)
      found.push_back(product);
  return found;
}

llvm::Error FormFinder::followScores() {
  SmallVector<Value> starts = roots;
  if (spreads)
    starts.push_back(spreads->dot.op->getResult(0));
  bool escapes = false;
  walkForward(host, starts, [&](OpOperand &use) {
    Operation *op = use.getOwner();
    reached.insert(use.get());
    if (llvm::any_of(site.products,
                     [&](Product *p) { return p->dot.op == op; }))
      return WalkResult::skip();
    // Only its shape is read.
    if (op->getNumResults() == 1 && shapeOf(op->getResult(0)).empty() &&
        op->getName().stripDialect().contains("dim"))
      return WalkResult::skip();
    escapes = isa<func::ReturnOp>(op) || host.getContraction(op);
    return escapes ? WalkResult::interrupt() : WalkResult::advance();
  });
  return escapes ? makeError("its scores or their gradient have another use, "
                             "such as a result or a trained bias or sink")
                 : llvm::Error::success();
}

static Softmax addTerms(const Host &host, Softmax softmax,
                        const RowProgram &program, const Fit &fit) {
  softmax.factor = float(fit.factor);
  for (auto [place, shows] : llvm::zip_equal(program.masks, fit.shows))
    if (!readBand(host, {place, shows}, softmax))
      softmax.masks.push_back({place, shows});
  for (auto [place, factor] : llvm::zip_equal(program.biases, fit.biasFactors))
    softmax.biases.push_back({place, float(factor)});
  softmax.averagesHidden = fit.fillsHidden && mayHideAll(softmax);
  return softmax;
}

/// The fused op gives a hidden key nothing, and a query that sees no key zeros
/// or the mean of the values. It also adds all biases in one type.
static llvm::Error checkTerms(const Host &host, Softmax &softmax,
                              const RowProgram &program, const Fit &fit,
                              size_t step) {
  auto bounds = llvm::map_to_vector(program.biases, [&](const Placed &bias) {
    return findBound(host, bias.value, softmax.scores->dot.op);
  });
  if (!fit.outweighsBiases(program, step, bounds) ||
      (mayHideAll(softmax) && !fit.ignoresHiddenRows(program, step, bounds)))
    return makeError("it replaces hidden scores by a finite value and not by "
                     "-inf, so a bias or another mask may undo that");
  SmallVector<FloatType> types;
  for (auto [index, bound] : llvm::enumerate(bounds)) {
    FloatType type =
        types.emplace_back(fit.findNarrowSum(program, step, index));
    if (type &&
        -bound * std::abs(fit.biasFactors[index]) <= getSwallowingLevel(type))
      softmax.swallowsIn = type;
  }
  return softmax.swallowsIn && !llvm::all_equal(types)
             ? makeError("it adds its masks and biases in different types")
             : llvm::Error::success();
}

llvm::Error FormFinder::readSoftmax(Reading &reading, const Placed &p,
                                    Operation *user) {
  Softmax &softmax = reading.softmax;
  std::string obstacle = kNoSoftmax.str();
  // A term that does not act as a mask is still a bias.
  using Opens = RowProgram::Opens;
  for (Opens opens : {Opens::Masks, Opens::Choices, Opens::Nothing}) {
    reading.program = std::make_unique<RowProgram>(
        host, softmax, spreads ? spreads->dot.op->getResult(0) : Value(),
        reached, opens);
    RowProgram &program = *reading.program;
    std::optional<size_t> step = program.add(p, user);
    std::optional<Fit> fit = step ? Fit::find(program, *step) : std::nullopt;
    if (!fit)
      continue;
    Softmax whole = addTerms(host, softmax, program, *fit);
    obstacle = toString(checkTerms(host, whole, program, *fit, *step));
    if (obstacle.empty()) {
      softmax = std::move(whole);
      reading.fit = *fit;
      break;
    }
  }
  if (!obstacle.empty())
    return makeError("{0}", obstacle);
  auto isAtHand = [&](const auto &term) {
    return isInScope(term.place.value, softmax.scores->dot.op);
  };
  if (!llvm::all_of(softmax.masks, isAtHand) ||
      !llvm::all_of(softmax.biases, isAtHand))
    return makeError("its mask comes out of another loop or branch");
  return llvm::Error::success();
}

llvm::Expected<Use> FormFinder::readUse(const Product &product, Operand part,
                                        bool sumsKeys, size_t &forward) {
  Operation *op = product.dot.op;
  unsigned side = findSide(product, part);
  std::optional<Placed> found =
      findLayout(host, op->getOperand(side), op, roots, reached);
  if (!found)
    return makeError("{0}", kNoSoftmax);
  forward = llvm::find(roots, found->value) - roots.begin();
  Reading &reading = readings[forward];
  Placed place{op->getOperand(side), found->layout};
  std::optional<Use> use =
      placeUse(product, side, place.layout, reading.softmax, sumsKeys);
  if (!use)
    return makeError("{0}", kOtherAxes);
  if (!reading.program && part == Operand::S)
    if (llvm::Error error = readSoftmax(reading, place, op))
      return error;
  std::optional<size_t> step =
      reading.program ? reading.program->add(place, op) : std::nullopt;
  if (!step ||
      !reading.fit.matches(*reading.program, *step, part == Operand::DP))
    return makeError("its backward pass is not the gradient of its softmax");
  return *use;
}

/// Whether two operands are one tensor, with each axis in the same part.
static bool areSame(const Host &host, const Placed &a, const Placed &b,
                    Operation *user) {
  Placed x = findSource(host, a, user), y = findSource(host, b, user);
  return x.value == y.value &&
         llvm::equal(x.layout, y.layout, [](const Pieces &p, const Pieces &q) {
           return mergePieces(p) == mergePieces(q);
         });
}

llvm::Error FormFinder::readBackward() {
  AttentionForm::Backward backward{};
  llvm::SmallSetVector<size_t, 2> forwards;
  using O = Operand;
  for (auto [use, part, other] : {std::tuple(&backward.dv, O::S, O::DO),
                                  std::tuple(&backward.dq, O::DP, O::K),
                                  std::tuple(&backward.dk, O::DP, O::Q)}) {
    for (const Product *product : findProducts(part, other)) {
      if (use->product)
        return makeError("it has several backward passes");
      if (llvm::Error error =
              readUse(*product, part, other == O::K, backward.forward)
                  .moveInto(*use))
        return error;
      forwards.insert(backward.forward);
      backward.products.push_back(product);
    }
  }
  if (forwards.empty())
    return llvm::Error::success();
  backward.grad = backward.dv.operand;
  if (spreads) {
    const std::optional<ScoreLayout> &layout =
        readings[backward.forward].program->spreadsLayout;
    auto operands =
        layout ? placeOperands(spreads->dot, *layout) : std::nullopt;
    unsigned side = findSide(*spreads, O::DO);
    if (!operands ||
        sorted({getPieces((*operands)[1 - side].layout,
                          spreads->dot.getFree(1 - side))}) !=
            readings[backward.forward].softmax.keys ||
        (backward.dv.product &&
         !areSame(host, backward.grad, (*operands)[side], spreads->dot.op)))
      return makeError("{0}", kOtherAxes);
    backward.grad = (*operands)[side];
    backward.v = (*operands)[1 - side];
    backward.products.push_back(spreads);
  }
  Block *block = backward.products[0]->dot.op->getBlock();
  if (forwards.size() > 1 ||
      llvm::any_of(backward.products, [&](const Product *p) {
        return p->dot.op->getBlock() != block;
      }))
    return makeError("it has several backward passes");
  llvm::sort(backward.products, [](const Product *a, const Product *b) {
    return a->dot.op->isBeforeInBlock(b->dot.op);
  });
  if (llvm::Error error = connect(backward))
    return error;
  form.backward = std::move(backward);
  return llvm::Error::success();
}

/// Finds how the forward pass's results get to the backward one.
llvm::Error FormFinder::connect(AttentionForm::Backward &backward) const {
  const Softmax &softmax = readings[backward.forward].softmax;
  Operation *scores = softmax.scores->dot.op,
            *first = backward.products[0]->dot.op;
  bool hasMix = form.forwards[backward.forward].mix.product;
  if (scores->getBlock() == first->getBlock() && (hasMix || backward.v.value))
    return llvm::Error::success();
  for (const Product *product : backward.products) {
    for (Value operand : product->dot.op->getOperands()) {
      SmallVector<Step> path = findPath(host, operand, product->dot.op);
      const Product *twin = findForwardTwin(host, site, path);
      if (hasMix && twin && twin->dot.op->getBlock() == scores->getBlock() &&
          typeOf(scores->getResult(0)).hasStaticShape()) {
        backward.crossing.assign(path.begin(), path.end());
        return llvm::Error::success();
      }
    }
  }
  backward.repeats = backward.dq.product && backward.dk.product &&
                     softmax.masks.empty() && softmax.biases.empty();
  return backward.repeats
             ? llvm::Error::success()
             : makeError("its backward pass cannot reach its mask or operands");
}

/// Whether every way in which an axis is split lies within the coarser ones.
static bool doSplitsNest(const AttentionForm &form, size_t forward) {
  const Softmax &softmax = form.forwards[forward].softmax;
  SmallVector<const Placed *> places{&form.forwards[forward].mix.operand,
                                     &form.forwards[forward].mix.result};
  for (const Softmax::Mask &mask : softmax.masks)
    places.push_back(&mask.place);
  for (const Softmax::Bias &bias : softmax.biases)
    places.push_back(&bias.place);
  Pieces all;
  for (const Placed *place : places)
    for (const Pieces &pieces : place->layout)
      all.append(pieces);
  return llvm::all_of(all, [&](Piece a) {
    return llvm::all_of(all, [&](Piece b) {
      return a.axis != b.axis || a.stride % b.stride == 0 ||
             b.stride % a.stride == 0;
    });
  });
}

llvm::Expected<AttentionForm> FormFinder::run() {
  if (host.isPartitioned(site.getFirst().dot.op))
    return makeError("it is under automatic sharding, and not in a shard_map");
  for (const Product *scores : findProducts(Operand::Q, Operand::K)) {
    roots.push_back(scores->dot.op->getResult(0));
    if (llvm::Error error =
            readAxes(*scores).moveInto(readings.emplace_back().softmax))
      return error;
  }
  form.forwards.resize(roots.size());
  for (const Product *product : findProducts(Operand::DO, Operand::V))
    if (std::exchange(spreads, product))
      return makeError("it has several backward passes");
  if (llvm::Error error = followScores())
    return error;
  for (const Product *mix : findProducts(Operand::S, Operand::V)) {
    size_t index = 0;
    llvm::Expected<Use> use =
        readUse(*mix, Operand::S, /*sumsKeys=*/true, index);
    if (!use)
      return use.takeError();
    if (form.forwards[index].mix.product ||
        roots[index].getParentBlock() != mix->dot.op->getBlock())
      return makeError(
          "its probabilities are used twice, or in another region");
    form.forwards[index].mix = *use;
  }
  if (llvm::Error error = readBackward())
    return error;
  for (auto [index, reading] : llvm::enumerate(readings)) {
    form.forwards[index].softmax = reading.softmax;
    if (!doSplitsNest(form, index))
      return makeError("{0}", kOtherAxes);
  }
  return std::move(form);
}

llvm::Expected<AttentionForm> AttentionForm::find(const Site &site,
                                                  const Host &host) {
  return FormFinder(site, host).run();
}
