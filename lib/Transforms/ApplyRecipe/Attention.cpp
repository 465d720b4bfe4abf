// FP8 attention: its products, and the six scales that it adds.

#include "Rewriter.h"
#include "fp8/Dialect/FP8/IR/Findings.h"

using namespace mlir;
using namespace mlir::fp8;
using Part = Operand;

static StringRef getName(Part part) {
  return part == Part::S    ? "s"
         : part == Part::DO ? "do"
         : part == Part::DP ? "dp"
                            : "qkv";
}

static bool has(const Product &product, Part part) {
  return llvm::is_contained(product.parts, part);
}

Scaling Rewriter::getAttentionScaling(const Product &product, StringRef name) {
  TensorRole role =
      name.starts_with("d") ? TensorRole::Grad : TensorRole::Input;
  Scaling scaling = makeScaling(product, ("/" + name).str(), role);
  scaling.ignoresBatch = true;
  TensorRecipe &recipe = scaling.recipe;
  // A fused kernel never holds all of S or dP, so it cannot take their amax
  // first.
  if ((name == "s" || name == "dp") && recipe.block.isPerTensor() &&
      !recipe.isStateful()) {
    recipe.rule = ScaleRule::Stored;
    recipe.mostRecent = true;
    recipe.margin = 0;
  }
  if (recipe.isStateful()) {
    scaling.read = getSlot(*product.site, ("/" + name).str(), role, recipe);
    scaling.record = mayRecord(product) ? scaling.read : nullptr;
  }
  return scaling;
}

/// Gives tensors that share a current scale the largest of their amax.
void Rewriter::shareAmax(ArrayRef<Matrix> matrices,
                         MutableArrayRef<Scaling> scalings) {
  if (matrices.size() < 2 || scalings.front().recipe.isStateful() ||
      !scalings.front().recipe.block.isPerTensor())
    return;
  Value largest;
  for (auto [matrix, scaling] : llvm::zip_equal(matrices, scalings)) {
    Value bits = b.bitcast(caster.buildAmax(matrix, scaling), b.getI32Type());
    largest = largest ? b.max(largest, bits) : bits;
  }
  largest = b.bitcast(largest, b.getF32Type());
  for (Scaling &scaling : scalings)
    scaling.sharedAmax = largest;
  disordered.insert(largest.getParentBlock());
}

/// Attention hands on O and dQKV as FP8, which `dpa` alone widens again.
void Rewriter::roundResults(MutableArrayRef<Result> results, StringRef name) {
  SmallVector<Matrix> matrices;
  SmallVector<Scaling> scalings;
  for (Result &result : results) {
    Matrix &matrix =
        matrices.emplace_back(Matrix{result.matrix, result.product->dot.op});
    matrix.chosen = result.product->slices;
    scalings.push_back(getAttentionScaling(*result.product, name));
  }
  shareAmax(matrices, scalings);
  for (auto [result, matrix, scaling] :
       llvm::zip_equal(results, matrices, scalings)) {
    if (selection[*result.product].calibrates) {
      caster.record(*result.product, matrix, scaling);
      continue;
    }
    Quantized rounded = caster.quantize(*result.product, matrix, scaling);
    b.setInsertionPoint(matrix.anchor);
    result.matrix =
        DequantizeOp::create(b, result.matrix.getType(), rounded.codes,
                             rounded.scaleInv, rounded.block);
  }
}

/// The products of one block that are forward, or else backward or recomputed.
void Rewriter::rewriteAttentionPass(ArrayRef<const Product *> products) {
  const Decision &decision = selection[*products.front()];
  const TensorRecipe &input = (*decision.recipe)[TensorRole::Input];
  bool sharesAmax = input.block.isPerTensor() && !input.isStateful();

  SmallVector<Matrix> matrices[2];
  SmallVector<Scaling> scalings[2];
  for (const Product *product : products) {
    for (unsigned side : {0, 1}) {
      bool isQKV = product->parts[side] <= Part::V;
      matrices[isQKV].push_back(
          place(*product, side, /*mayMove=*/!(isQKV && sharesAmax)));
      scalings[isQKV].push_back(
          getAttentionScaling(*product, ::getName(product->parts[side])));
    }
  }
  shareAmax(matrices[true], scalings[true]);

  SmallVector<Result> inner, outputs, gradients;
  size_t next[2] = {};
  for (const Product *product : products) {
    Quantized operands[2];
    for (unsigned side : {0, 1}) {
      bool isQKV = product->parts[side] <= Part::V;
      size_t i = next[isQKV]++;
      if (decision.calibrates)
        caster.record(*product, matrices[isQKV][i], scalings[isQKV][i]);
      else
        operands[side] =
            caster.quantize(*product, matrices[isQKV][i], scalings[isQKV][i]);
    }
    SmallVector<Result> &list = has(*product, Part::DP)   ? gradients
                                : !has(*product, Part::S) ? inner
                                : has(*product, Part::V)  ? outputs
                                                          : gradients;
    list.push_back(decision.calibrates
                       ? keepWide(*product)
                       : multiply(*product, operands[0], operands[1]));
  }

  if (!decision.recipe->mha && input.block.isPerTensor()) {
    roundResults(outputs, "o");
    roundResults(gradients, "dqkv");
  }
  if (!decision.calibrates)
    for (const Result &result : llvm::concat<Result>(inner, outputs, gradients))
      commit(result);
}

/// The original's result as a matrix, for its amax.
Rewriter::Result Rewriter::keepWide(const Product &product) {
  Value result = product.dot.op->getResult(0);
  b.setInsertionPoint(product.dot.op);
  Size sizes[] = {b.getIndexAttr(1), b.multiply(b.getSizes(result))};
  disordered.insert(result.getParentBlock());
  return {&product, b.reshape(result, sizes), result};
}

void Rewriter::rewriteAttention(const Site &site) {
  if (selection[site.getFirst()].isConverted()) {
    std::string obstacle = toString(fuseAttention(site));
    Findings findings(cast<ModuleOp>(entry->getParentOp()));
    for (const Product *product : site.products)
      obstacle.empty()
          ? findings.setOfGemm(numbers.at(product), "fused", true)
          : findings.setOfGemm(numbers.at(product), "unfused", obstacle);
    if (obstacle.empty())
      return;
    if (unfused.insert(obstacle).second)
      findings.addNote("attention such as '" + site.getName() +
                       "' writes out its scores, since " + obstacle);
  }
  llvm::MapVector<std::pair<Block *, unsigned>, SmallVector<const Product *>>
      passes;
  for (const Product *product : site.products)
    if (selection[*product].isConverted() || selection[*product].calibrates)
      passes[{product->dot.op->getBlock(),
              product->recomputed || getGemm(*product) != Gemm::Fprop}]
          .push_back(product);
  for (auto &pass : passes)
    rewriteAttentionPass(pass.second);
}

/// Moves up what `op` needs. `done` is false for an op that is still waiting.
static LogicalResult pullOperands(Operation *op,
                                  DenseMap<Operation *, bool> &done) {
  done[op] = false;
  WalkResult result = op->walk([&](Operation *inner) -> WalkResult {
    for (Value operand : inner->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!producer || producer->getBlock() != op->getBlock() ||
          done.lookup(producer))
        continue;
      if (done.contains(producer))
        return op->emitError(
            "dpa cannot give Q, K and V one scale here, since one of them is "
            "computed from the scores; exclude this attention");
      producer->moveBefore(op);
      if (failed(pullOperands(producer, done)))
        return failure();
    }
    return success();
  });
  done[op] = true;
  return failure(result.wasInterrupted());
}

LogicalResult Rewriter::restoreOrder() {
  for (Block *block : disordered) {
    DenseMap<Operation *, bool> done;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*block)))
      if (!done.contains(op) && failed(pullOperands(op, done)))
        return failure();
  }
  return success();
}
