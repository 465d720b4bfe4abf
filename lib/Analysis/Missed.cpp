// Products that have no site, but that multiply a weight or make its gradient.
// No pass can convert them, so `strict` has to hear of them.

#include "Finder.h"

using namespace mlir;
using namespace mlir::fp8;
using Hint = ArgumentName::Hint;

bool Finder::isWeightLeaf(Value leaf) const {
  return leaf && typeOf(leaf).getRank() >= 2 && !data.contains(leaf) &&
         sources.getHint(leaf) >= Hint::None;
}

/// For a product that is where none can be converted, or is of an unknown form.
Value Finder::findUnreachedWeight(Operation *op) const {
  Value found;
  for (Value input : host.getInputs(op)) {
    Source source = sources.getOperand(Origin::trace(host, input, op));
    Value leaf = source.leaf ? source.leaf : source.shaped;
    bool isOutput = source.splat && input != op->getOperand(1);
    if (isWeightLeaf(leaf) && !isOutput &&
        (!found || sources.getHint(leaf) >= sources.getHint(found)))
      found = leaf;
  }
  return found;
}

/// Rows of a table are embeddings, unless something else is multiplied by them.
Value Finder::findShapedWeight(const Candidate &candidate) const {
  const Contraction &dot = candidate.product->dot;
  for (unsigned side : {0, 1}) {
    Value leaf = candidate.sources[side].shaped,
          other = candidate.sources[1 - side].shaped;
    if (!isWeightLeaf(leaf) || leaf == other ||
        getSize(dot.getType(side), dot.getFree(side)) == 1)
      continue;
    bool isKnown =
        sources.getHint(leaf) == Hint::Weight || weights.contains(leaf);
    if (typeOf(leaf).getRank() > 2 || (isKnown && !other))
      return leaf;
  }
  return nullptr;
}

/// Under vmap, a wgrad keeps the examples' axis as a batch axis.
Value Finder::findPerExampleWeight(const Candidate &candidate,
                                   const Readers &readers) {
  const Product &product = *candidate.product;
  const Contraction &dot = product.dot;
  if (candidate.phase != Phase::Backward || dot.batch[0].empty())
    return nullptr;
  for (unsigned side : {0, 1})
    for (Candidate *reader : readers.lookup(product.origins[side].root))
      if (const Site &site = *reader->product->site;
          getSize(dot.getType(side), dot.getFree(side)) == site.k &&
          getSize(dot.getType(1 - side), dot.getFree(1 - side)) == site.n)
        return reader->sources[*reader->weightSide].leaf;
  return nullptr;
}

SmallVector<std::pair<Product *, Value>> Finder::findMissedWeights() {
  Readers readers;
  for (Candidate &candidate : candidates)
    if (Product &product = *candidate.product; product.role == Role::Fprop)
      readers[product.origins[1 - *candidate.weightSide].root].push_back(
          &candidate);

  SmallVector<std::pair<Product *, Value>> missed;
  for (Product &product : result.products) {
    if (product.site || product.dot.unsupported == kConvolution)
      continue;
    Operation *op = product.dot.op;
    Candidate *candidate = byOp.lookup(op);
    Value leaf;
    if (!candidate) {
      leaf = findUnreachedWeight(op);
    } else if (!candidate->isFree()) {
      // An optimizer is not differentiated, but a second step of the model is.
      if (isDifferentiated(op))
        leaf = findShapedWeight(*candidate);
    } else if ((leaf = findPerExampleWeight(*candidate, readers))) {
      product.obstacle = "it is a weight's gradient for each example";
    } else if (!product.dot.contracted[0].empty() &&
               (leaf = findShapedWeight(*candidate))) {
      product.obstacle = typeOf(leaf).hasStaticShape()
                             ? "data chooses or changes its weight"
                             : "its weight has a symbolic size";
    }
    if (leaf)
      missed.emplace_back(&product, leaf);
  }
  return missed;
}
