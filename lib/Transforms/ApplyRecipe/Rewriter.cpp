#include "Rewriter.h"
#include "../Residuals.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::fp8;

/// Slices are named as sites are, with an expert's index last.
static SmallVector<std::string> getSliceSuffixes(const Site &site) {
  SmallVector<std::string> suffixes;
  for (const Axes &position : site.positions)
    for (int64_t expert : llvm::seq(site.batch))
      suffixes.push_back(Site::getSuffix(position) +
                         (site.isBatched ? Site::getSuffix(expert) : ""));
  return suffixes;
}

/// Null if the site's recipe reduces amax over all devices.
ArrayAttr Rewriter::getAmaxAxes(const Site &site) {
  if (devices.partitions * devices.replicas == 1 && devices.meshAxes.empty())
    return nullptr;
  const Options &recipe = selection[site.getFirst()].recipe->resolved;
  SmallVector<StringRef> axes = recipe.getList("amax-axes");
  bool namesAll = llvm::all_of(devices.meshAxes, [&](StringRef axis) {
    return axes.empty() || llvm::is_contained(axes, axis);
  });
  return recipe.getSwitch("reduce-amax", true) && namesAll
             ? nullptr
             : b.getStrArrayAttr(axes);
}

SlotAttr Rewriter::getSlot(const Site &site, StringRef suffix, TensorRole role,
                           const TensorRecipe &recipe) {
  SmallVector<Attribute> slices;
  for (const std::string &slice : getSliceSuffixes(site))
    slices.push_back(b.getStringAttr(slice));
  bool isWhole = !site.isBatched && site.positions.front().empty();
  MLIRContext *context = b.getContext();
  return SlotAttr::get(
      context, b.getStringAttr(site.base + suffix), role, recipe.format,
      recipe.margin,
      UpdateAttr::get(context, recipe.historyLen, recipe.interval,
                      recipe.mostRecent, recipe.pow2, recipe.warmsUp),
      isWhole ? nullptr : b.getArrayAttr(slices), getAmaxAxes(site));
}

/// Evaluation changes no state, and recomputation adds nothing to it.
bool Rewriter::mayRecord(const Product &product) const {
  return !product.recomputed &&
         (sites.hasGradients || selection[product].calibrates);
}

/// All but its slots. `suffix` names one of attention's tensors.
Scaling Rewriter::makeScaling(const Product &product, StringRef suffix,
                              TensorRole role) {
  const Decision &decision = selection[product];
  Scaling scaling{decision.recipe->get(getGemm(product), role)};
  if (!selection.options.stats || product.recomputed)
    return scaling;
  const Site &site = *product.site;
  SmallVector<Attribute> names;
  for (auto [i, slice] : llvm::enumerate(getSliceSuffixes(site))) {
    bool isKept =
        !decision.keptSlices.empty() && decision.keptSlices[i / site.batch];
    names.push_back(
        b.getStringAttr(isKept ? "" : (site.base + suffix + slice).str()));
  }
  scaling.observed = b.getArrayAttr(names);
  scaling.role = role;
  return scaling;
}

Scaling Rewriter::getScaling(const Product &product, unsigned side) {
  TensorRole role = product.tensors[side];
  const Site &site = *product.site;
  Scaling scaling = makeScaling(product, "", role);
  if (!scaling.recipe.isStateful())
    return scaling;

  // Whether the other site keeps the same state for the same tensor.
  auto isAlike = [&](const Site &other) {
    const Decision &decision = selection[other.getFirst()];
    const TensorRecipe &recipe = (*decision.recipe)[role];
    return (decision.isConverted() || decision.calibrates) &&
           recipe.isStateful() &&
           decision.calibrates == selection[product].calibrates &&
           getSlot(other, "", role, recipe) ==
               getSlot(other, "", role, scaling.recipe) &&
           getSlot(other, "", role, recipe).getSlices() ==
               getSlot(site, "", role, recipe).getSlices();
  };
  const Site &owner = role == TensorRole::Weight && isAlike(*site.firstUse)
                          ? *site.firstUse
                          : site;
  scaling.read = getSlot(owner, "", role, scaling.recipe);
  // One forward pass may have several backward ones, each with its own
  // gradient.
  bool isGrad = role == TensorRole::Grad;
  if (mayRecord(product) &&
      recorded
          .insert({&site, unsigned(role),
                   isGrad ? product.origins[side].root : nullptr,
                   isGrad ? product.dot.op->getBlock() : nullptr})
          .second)
    scaling.record = scaling.read;

  // Sites with one input see the same amax, so training keeps their scales
  // equal. Reading just the first lets them share their codes. A state from
  // another graph may have only some of them, so evaluation reads each.
  const Product &first = site.getFirst(),
                &reader = site.firstReader->getFirst();
  if (role == TensorRole::Input && sites.hasGradients &&
      isAlike(*site.firstReader) &&
      llvm::equal(first.slices, reader.slices,
                  [](Slice x, Slice y) { return x.index == y.index; }))
    scaling.read = getSlot(*site.firstReader, "", role, scaling.recipe);
  return scaling;
}

Matrix Rewriter::place(const Product &product, unsigned side, bool mayMove) {
  // Contracted axes are flattened in the order that the weight has them, or
  // else the input, so that each tensor is blocked alike in all its products.
  auto rank = [](TensorRole role) {
    return role == TensorRole::Weight ? 2 : role == TensorRole::Input;
  };
  const Axes &leader =
      product.dot
          .contracted[rank(product.tensors[1]) > rank(product.tensors[0])];
  auto order = llvm::to_vector(llvm::seq(leader.size()));
  llvm::sort(order, [&](size_t i, size_t j) { return leader[i] < leader[j]; });
  b.setLoc(product.dot.op->getLoc());
  return caster.place(
      product, side,
      llvm::map_to_vector(
          order, [&](size_t i) { return product.dot.contracted[side][i]; }),
      mayMove);
}

/// The 16-bit type that all users of an f32 result round it to, as they do
/// after a product in linalg; null if there is none.
static Type findRounding(const Host &host, Value result) {
  Type narrow;
  for (Operation *user : result.getUsers()) {
    std::optional<View> view = user->getNumResults() == 1
                                   ? host.getView(user->getResult(0))
                                   : std::nullopt;
    if (!view || view->kind != View::Kind::Convert)
      return nullptr;
    Type to = getElementTypeOrSelf(user->getResult(0));
    if (!isa<BFloat16Type, Float16Type>(to) || (narrow && to != narrow))
      return nullptr;
    narrow = to;
  }
  return getElementTypeOrSelf(result).isF32() ? narrow : nullptr;
}

/// The result of a transposition that swapping the operands would spare, as
/// JAX puts after each wgrad.
static Value findSwappedResult(const Host &host, const Contraction &dot) {
  Value result = dot.op->getResult(0);
  if (result.hasOneUse() && findRounding(host, result))
    result = result.user_begin()->getResult(0);
  if (!result.hasOneUse() || result.user_begin()->getNumResults() != 1)
    return nullptr;
  Value next = result.user_begin()->getResult(0);
  std::optional<View> view = host.getView(next);
  auto swapped = llvm::to_vector<4>(
      llvm::seq(cast<ShapedType>(result.getType()).getRank()));
  int64_t *free = swapped.begin() + dot.countBatchAxes();
  std::rotate(free, free + dot.getFree(0).size(), swapped.end());
  if (!view || view->kind != View::Kind::Transpose ||
      view->permutation != swapped)
    return nullptr;
  // A weight that the model transposes has its gradient transposed back.
  std::optional<View> later =
      next.hasOneUse() && next.user_begin()->getNumResults() == 1
          ? host.getView(next.user_begin()->getResult(0))
          : std::nullopt;
  bool isUndone = later && later->kind == View::Kind::Transpose &&
                  later->permutation == invertPermutationVector(swapped);
  return isUndone ? nullptr : next;
}

Type Rewriter::getResultElement(const Product &product, Value replaced) const {
  // Attention rounds its results to FP8 first.
  bool mayRound =
      selection[product].keptSlices.empty() && !product.site->isAttention();
  Type narrow = mayRound ? findRounding(host, replaced) : nullptr;
  return narrow ? narrow : getElementTypeOrSelf(replaced);
}

void Rewriter::markProduct(Value dot, const Product &product) const {
  if (auto number = numbers.find(&product); number != numbers.end())
    dot.setLoc(markGemm(dot.getLoc(), number->second));
}

Rewriter::Result Rewriter::multiply(const Product &product, Quantized lhs,
                                    Quantized rhs) {
  const Decision &decision = selection[product];
  Value replaced = product.dot.op->getResult(0);
  // Only there: a later cast of any other result looks through the
  // transposition.
  bool maySwap = product.role == Role::Wgrad && decision.keptSlices.empty();
  if (Value swapped =
          maySwap ? findSwappedResult(host, product.dot) : nullptr) {
    replaced = swapped;
    std::swap(lhs, rhs);
  }
  Type element = getResultElement(product, replaced);
  SmallVector<int64_t> shape(cast<ShapedType>(lhs.codes.getType()).getShape());
  shape.back() = cast<ShapedType>(rhs.codes.getType()).getShape().end()[-2];
  if (product.dot.groups && product.dot.countBatchAxes())
    shape.insert(shape.begin(), product.dot.getBatchSize());
  b.setInsertionPoint(product.dot.op);
  // Only blocks along K gain from it.
  bool isPow2 =
      !decision.stored && llvm::all_of(product.tensors, [&](TensorRole role) {
        const TensorRecipe &tensor =
            decision.recipe->get(getGemm(product), role);
        return tensor.pow2 && tensor.block.isLocal();
      });
  Value matrix = DotOp::create(
      b, RankedTensorType::get(shape, element), lhs.codes, lhs.scaleInv,
      rhs.codes, rhs.scaleInv, product.dot.groups, lhs.block, rhs.block,
      decision.recipe->splitsAccumulator(getGemm(product)), isPow2);
  markProduct(matrix, product);
  return {&product, matrix, replaced};
}

Quantized Rewriter::prepare(const Product &product, unsigned side) {
  if (selection[product].stored && product.tensors[side] == TensorRole::Weight)
    return caster.takeCodes(product, place(product, side, /*mayMove=*/true));
  Scaling scaling = getScaling(product, side);
  return caster.quantize(product, place(product, side, /*mayMove=*/true),
                         scaling);
}

void Rewriter::commit(const Result &result) {
  const Contraction &dot = result.product->dot;
  b.setInsertionPoint(dot.op);
  bool isSwapped = result.replaced != dot.op->getResult(0);
  Sizes sizes;
  auto addSizes = [&](unsigned side, ArrayRef<int64_t> axes) {
    for (int64_t axis : axes)
      sizes.push_back(dot.getType(side).isDynamicDim(axis)
                          ? Size(b.getSize(dot.op->getOperand(side), axis))
                          : b.getIndexAttr(dot.getType(side).getDimSize(axis)));
  };
  addSizes(0, dot.batch[0]);
  if (dot.groups && dot.countBatchAxes())
    sizes.push_back(b.getIndexAttr(dot.getBatchSize()));
  addSizes(isSwapped, dot.getFree(isSwapped));
  addSizes(!isSwapped, dot.getFree(!isSwapped));

  const BitVector &kept = selection[*result.product].keptSlices;
  if (kept.empty()) {
    replacements.emplace_back(result.replaced, b.reshape(result.matrix, sizes));
    return;
  }
  // One loop body serves layers of both precisions.
  SmallVector<bool> table;
  for (unsigned i : llvm::seq(kept.size()))
    table.push_back(kept[i]);
  Value isKept = b.readEntry(
      b.constant(DenseElementsAttr::get(
          RankedTensorType::get(kept.size(), b.getI1Type()), table)),
      caster.buildIndex(result.product->slices));
  Value chosen = b.choose(
      isKept,
      [&] {
        return b.clone(*originals.lookup_or(dot.op, dot.op))->getResult(0);
      },
      [&] {
        // Attention may have rounded the result, which then stays outside.
        Operation *last = result.matrix.getDefiningOp();
        return b.reshape(isa<DotOp>(last) ? b.clone(*last)->getResult(0)
                                          : result.matrix,
                         sizes);
      });
  replacements.emplace_back(result.replaced, chosen);
}

void Rewriter::rewriteLayer(const Site &site) {
  for (const Product *product : site.products) {
    const Decision &decision = selection[*product];
    if (decision.calibrates) {
      for (unsigned side : {0, 1}) {
        if (decision.stored && product->tensors[side] == TensorRole::Weight)
          continue;
        Scaling scaling = getScaling(*product, side);
        caster.record(*product, place(*product, side, /*mayMove=*/true),
                      scaling);
      }
    } else if (decision.isConverted() && decision.recipe->weightOnly) {
      commit(multiplyWideInput(*product));
    } else if (decision.isConverted()) {
      Quantized lhs = prepare(*product, 0);
      commit(multiply(*product, lhs, prepare(*product, 1)));
    }
  }
}

void Rewriter::build(size_t first) {
  for (auto [i, product] : llvm::enumerate(sites.products))
    numbers[&product] = first + i;
  for (const Site &site : sites.sites)
    site.isAttention() ? rewriteAttention(site) : rewriteLayer(site);
}

LogicalResult Rewriter::finish() {
  for (auto [from, to] : replacements) {
    if (getElementTypeOrSelf(from) == getElementTypeOrSelf(to)) {
      from.replaceAllUsesWith(to);
      continue;
    }
    // The product has done the rounding, and later casts have repeated it.
    for (Operation *rounding : from.getUsers())
      rounding->replaceAllUsesWith(ValueRange(to));
  }
  if (failed(restoreOrder()))
    return failure();

  IRRewriter rewriter(entry.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, entry);
  buildStacks(b, entry);
  return success();
}
