// The kinds of layer that FP8 harms most, and gains least from.

#include "Calls.h"
#include "Layers.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Host/Shapes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;

/// A bias, a soft cap, a softmax or a dropout adds few uses. A residual stream
/// has no end, so the limit keeps the work linear.
constexpr size_t kMaxUses = 256;

static bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

/// A front end's own op with several results gives one scalar for them all.
static bool mayHoldFloats(Value value) {
  Operation *op = value.getDefiningOp();
  return isFloat(value) ||
         (op && op->hasAttr("fp8.op") && shapeOf(value).empty());
}

static Value getOperand(const Site &site, TensorRole role) {
  const Product &first = site.getFirst();
  return first.dot.op->getOperand(first.tensors[1] == role);
}

/// Whether any part of the weight's path holds one of `words`.
static bool mentions(const Site &site, ArrayRef<StringRef> words) {
  std::string path =
      StringRef(site.qualified.empty() ? site.base : site.qualified.back())
          .lower();
  return llvm::any_of(
      words, [&](StringRef word) { return StringRef(path).contains(word); });
}

/// Whether a module that holds the weight has one of `names`. A tied weight has
/// several.
static bool isNamed(const Site &site, ArrayRef<StringRef> names) {
  return llvm::any_of(site.aliases, [&](StringRef alias) {
    std::string path = alias.lower();
    SmallVector<StringRef> parts(llvm::split(path, '/'));
    if (parts.size() > 1 &&
        llvm::is_contained({"weight", "kernel", "w"}, parts.back()))
      parts.pop_back();
    else if (alias != site.aliases.front())
      return false;
    return llvm::is_contained(names, parts.back());
  });
}

namespace {
/// Where a layer's result goes, before any product or sum takes it.
struct Outflow {
  DenseSet<Operation *> ops;
  /// The layers whose input it is.
  SmallVector<const Site *, 1> layers;
  bool hasSoftmax = false;
  /// A top-k, an argsort or an argmax chooses by it.
  bool isRanked = false;
};

class Classifier {
public:
  Classifier(const Sites &sites, func::FuncOp entry, const Host &host);
  DenseMap<const Site *, SiteKind> run() const;

private:
  Value getRoot(Value value, Operation *user) const;
  llvm::SetVector<Value> findMakings(Value value, Operation *user) const;
  bool isSummed(Value value) const;
  bool ranks(Operation *op) const;
  Outflow follow(const Site &site) const;
  bool isLast(const Site &site) const;
  bool isLanguageHead(const Site &site) const;
  bool formAdapter(const Site &down, const Site &up) const;
  std::optional<SiteKind> classify(const Site &site) const;

  const Host &host;
  DenseMap<Operation *, const Product *> products;
  /// The layers that have a forward product, in order.
  llvm::MapVector<const Site *, Outflow> layers;
  /// What embeddings look up, and its rows and columns.
  DenseSet<Value> tables;
  DenseSet<std::pair<int64_t, int64_t>> tableShapes;
  bool hasAttention = false;
};
} // namespace

Classifier::Classifier(const Sites &sites, func::FuncOp entry, const Host &host)
    : host(host) {
  for (const Product &product : sites.products)
    products[product.dot.op] = &product;
  for (const Site &site : sites.sites) {
    hasAttention |= site.isAttention();
    if (!site.products.empty() && !site.isAttention() &&
        site.getFirst().role == Role::Fprop)
      layers[&site] = follow(site);
  }
  entry.walk([&](Operation *op) {
    if (op->getNumResults() != 1 ||
        (host.getKind(op) != OpKind::Lookup && !isCalled(op, {"embedding"})))
      return;
    auto rows = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    for (Value input : host.getInputs(op)) {
      auto table = dyn_cast<RankedTensorType>(input.getType());
      // A scatter's result has its table's type.
      if (!table || !rows || table.getRank() != 2 || rows.getRank() == 0 ||
          !isFloat(input) || rows.getShape().back() != table.getDimSize(1) ||
          isCalled(op, {"scatter", "backward"}))
        continue;
      for (Value made : findMakings(input, op))
        if (Operation *maker = made.getDefiningOp();
            maker ? host.getInputs(maker).empty() : isa<BlockArgument>(made))
          if (shapeOf(made).size() == 2) {
            tables.insert(made);
            tableShapes.insert({table.getDimSize(0), table.getDimSize(1)});
          }
    }
  });
}

Value Classifier::getRoot(Value value, Operation *user) const {
  for (;;) {
    SmallVector<Step> path = findPath(host, value, user);
    value = path.empty() ? value : path.front().view.source;
    Value source = host.getReshaped(value);
    if (!source)
      return value;
    value = source;
  }
}

/// The nearest tensors that `value` is made of, element by element, as it is by
/// a cast, a factor or a dropout.
llvm::SetVector<Value> Classifier::findMakings(Value value,
                                               Operation *user) const {
  constexpr size_t kMaxValues = 16;
  llvm::SetVector<Value> values;
  values.insert(getRoot(value, user));
  for (size_t next = 0; next < std::min(values.size(), kMaxValues); ++next)
    if (Operation *op = values[next].getDefiningOp();
        op && host.getKind(op) == OpKind::Elementwise)
      for (Value input : host.getInputs(op))
        if (isa<RankedTensorType>(input.getType()) && isFloat(input))
          values.insert(getRoot(input, op));
  return values;
}

/// A sigmoid has an exponential too, but no sum of it.
bool Classifier::isSummed(Value value) const {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (host.getKind(user) == OpKind::Reduce)
      return true;
    Value result = user->getNumResults() == 1 ? user->getResult(0) : Value();
    return result && host.getView(result) && isSummed(result);
  });
}

/// A maximum or a sort whose indices nothing reads makes no choice.
bool Classifier::ranks(Operation *op) const {
  return (host.getKind(op) == OpKind::Reduce ||
          isCalled(op, {"top_k", "topk", "sort", "argmax", "aten.max.dim"})) &&
         llvm::any_of(op->getResults(), [](Value result) {
           return !isFloat(result) && !result.use_empty();
         });
}

Outflow Classifier::follow(const Site &site) const {
  Outflow flow;
  size_t numUses = 0;
  walkForward(host, site.getFirst().dot.op->getResult(0), [&](OpOperand &use) {
    Operation *op = use.getOwner();
    if (++numUses > kMaxUses)
      return WalkResult::interrupt();
    if (!isFloat(use.get()))
      return WalkResult::skip();
    if (const Product *product = products.lookup(op)) {
      if (product->role == Role::Fprop)
        flow.layers.push_back(product->site);
      return WalkResult::skip();
    }
    flow.ops.insert(op);
    OpKind kind = host.getKind(op);
    flow.hasSoftmax |=
        kind == OpKind::Exponential && isSummed(op->getResult(0));
    flow.isRanked |= ranks(op);
    return kind == OpKind::Reduce ? WalkResult::skip() : WalkResult::advance();
  });
  return flow;
}

/// Whether no other layer follows it, except by way of a choice of tokens.
bool Classifier::isLast(const Site &site) const {
  // An entry of a stack is followed by the next, in its loop's next iteration.
  if (!site.getFirst().slices.empty())
    return false;
  bool isFollowed = false;
  walkForward(host, site.getFirst().dot.op->getResult(0), [&](OpOperand &use) {
    const Product *product = products.lookup(use.getOwner());
    if (!mayHoldFloats(use.get()) || (product && product->isBackward()))
      return WalkResult::skip();
    isFollowed = product && product->site;
    return isFollowed ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !isFollowed;
}

/// These hold with or without a loss, so training and serving agree.
bool Classifier::isLanguageHead(const Site &site) const {
  bool fitsTable = tableShapes.contains({site.n, site.k});
  if (fitsTable && site.positions.front().empty() &&
      llvm::any_of(findMakings(getOperand(site, TensorRole::Weight),
                               site.getFirst().dot.op),
                   [&](Value made) { return tables.contains(made); }))
    return true;
  // A part of a model may have the tied weight without its lookup. A square
  // table is one of positions, and a square layer fits it by chance.
  return ((fitsTable && site.n != site.k) ||
          isNamed(site,
                  {"lm_head", "unembed", "unembedding", "embed_out", "logits",
                   "logits_dense", "to_logits", "wte", "embed_tokens",
                   "tok_embeddings", "word_embeddings"})) &&
         isLast(site);
}

/// Matches `base(x) + up(down(x))`, of a low rank. A base that is quantized
/// already is no site, so names may stand in for it.
bool Classifier::formAdapter(const Site &down, const Site &up) const {
  if (down.n != up.k || !layers.contains(&up))
    return false;
  // Beside a narrow layer, such as grouped keys, the rank need not be low.
  if (mentions(down, {"lora"}) && mentions(up, {"lora"}))
    return true;
  if (down.n >= std::max(down.k, up.n) || down.n > std::min(down.k, up.n))
    return false;
  if (mentions(down, {"adapter"}) && mentions(up, {"adapter"}))
    return true;
  llvm::SetVector<Value> inputs =
      findMakings(getOperand(down, TensorRole::Input), down.getFirst().dot.op);
  const Outflow &update = layers.find(&up)->second;
  return llvm::any_of(layers, [&](const auto &entry) {
    const Site &base = *entry.first;
    return base.k == down.k && base.n == up.n && &base != &down &&
           &base != &up && !llvm::is_contained(entry.second.layers, &down) &&
           inputs.contains(getRoot(getOperand(base, TensorRole::Input),
                                   base.getFirst().dot.op)) &&
           llvm::any_of(entry.second.ops, [&](Operation *op) {
             return host.getKind(op) == OpKind::Elementwise &&
                    update.ops.contains(op);
           });
  });
}

std::optional<SiteKind> Classifier::classify(const Site &site) const {
  if (isLanguageHead(site))
    return SiteKind::Head;
  const Outflow &flow = layers.find(&site)->second;
  // A part of a model may end between a router and its choice.
  if (isNamed(site, {"router"}) ||
      ((flow.hasSoftmax || flow.isRanked) &&
       (mentions(site, {"router"}) || isNamed(site, {"gate", "gating"}))))
    return SiteKind::Router;
  // Experts need not follow from the router's result, but do come after it.
  if (flow.isRanked)
    return layers.back().first == &site && isLast(site) ? SiteKind::Head
                                                        : SiteKind::Router;
  // The last layer of any MLP may be called a head or an output, and so may one
  // that returns to the embedding's width.
  bool returns =
      site.k > site.n &&
      llvm::is_contained(llvm::make_second_range(tableShapes), site.n);
  bool isNamedSo = mentions(site, {"classifier", "classification_head"}) ||
                   ((hasAttention || !tables.empty()) && !returns &&
                    isNamed(site, {"head", "output", "output_layer", "score",
                                   "qa_outputs"}));
  if ((flow.hasSoftmax || isNamedSo) && isLast(site))
    return SiteKind::Head;
  return std::nullopt;
}

DenseMap<const Site *, SiteKind> Classifier::run() const {
  DenseMap<const Site *, SiteKind> kinds;
  for (const auto &[site, flow] : layers)
    for (const Site *next : flow.layers)
      if (formAdapter(*site, *next)) {
        kinds[site] = SiteKind::Adapter;
        kinds[next] = SiteKind::Adapter;
      }
  for (const Site *site : llvm::make_first_range(layers))
    if (std::optional<SiteKind> kind = classify(*site))
      kinds.try_emplace(site, *kind);
  return kinds;
}

void fp8::findLayerKinds(Sites &sites, func::FuncOp entry, const Host &host) {
  auto kinds = Classifier(sites, entry, host).run();
  for (Site &site : sites.sites)
    site.kind = kinds.lookup_or(&site, site.kind);
}
