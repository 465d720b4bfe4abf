// Writes sites into the IR, and reads them back.

#include "Finder.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Entries.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp8;

static ArrayRef<int64_t> getCounts(SiteOp op) {
  return op.getSlices().value_or(ArrayRef<int64_t>());
}

/// Those of a site whose slices are named by the indices of its loops.
static SmallVector<Axes, 1> getPlainPositions(SiteOp op) {
  int64_t count = op.countPositions();
  if (count == 1 &&
      llvm::any_of(getCounts(op), [](int64_t n) { return n != 1; }))
    return {{}};
  SmallVector<Axes, 1> positions;
  for (int64_t i : llvm::seq(count))
    positions.emplace_back(delinearize(i, computeStrides(getCounts(op))));
  return positions;
}

static SmallVector<int64_t> getCounts(const Product &product) {
  return llvm::map_to_vector(product.slices,
                             [](Slice slice) { return slice.count; });
}

static void describe(const Site &site) {
  SiteOp op = site.op;
  Builder b(op);
  if (!site.isAttention()) {
    op.setK(site.k);
    op.setN(site.n);
  }
  if (site.isBatched)
    op.setBatch(site.batch);
  if (site.argument)
    op.setArgument(*site.argument);
  if (!site.aliases.empty() && site.aliases != ArrayRef(site.base))
    op.setAliasesAttr(cast<ArrayAttr>(toAttr(b.getContext(), site.aliases)));
  if (!site.qualified.empty())
    op.setQualifiedAttr(
        cast<ArrayAttr>(toAttr(b.getContext(), site.qualified)));
  if (!site.getFirst().slices.empty())
    op.setSlices(getCounts(site.getFirst()));
  if (site.positions != getPlainPositions(op))
    op.setPositionsAttr(b.getArrayAttr(llvm::map_to_vector(
        site.positions, [&](const Axes &position) -> Attribute {
          return b.getDenseI64ArrayAttr(position);
        })));
  if (!site.layers.empty())
    op.setLayers(site.layers);
  if (site.firstUse != &site)
    op.setFirstUse(site.firstUse->op.getSymName());
  if (site.firstReader != &site)
    op.setFirstReader(site.firstReader->op.getSymName());
}

static void markSlice(const Product &product, const Host &host) {
  if (product.slices.empty() || !product.hasIndices() ||
      getCounts(product) != getCounts(product.site->op))
    return;
  auto indices = llvm::map_to_vector(product.slices,
                                     [](Slice slice) { return slice.index; });
  // A per-device op may not use outer values, so the mark goes before it.
  Operation *anchor = product.dot.op;
  for (Operation *op = anchor;
       llvm::all_of(indices, [&](Value index) { return isInScope(index, op); });
       op = op->getParentOp())
    if (host.getKind(op) == OpKind::PerDevice)
      anchor = op;
  OpBuilder b(anchor);
  SliceOp::create(b, product.dot.op->getLoc(), product.site->op.getSymName(),
                  indices);
}

static Attribute describeUse(const Product &product) {
  MLIRContext *context = product.dot.op->getContext();
  if (!product.site)
    return NoSiteAttr::get(context, product.role,
                           StringAttr::get(context, product.obstacle),
                           product.aliases, product.qualified);
  auto getOperand = [&](unsigned side) {
    return product.site->isAttention() ? product.parts[side]
                                       : Operand(product.tensors[side]);
  };
  return UseAttr::get(
      context, FlatSymbolRefAttr::get(product.site->op.getSymNameAttr()),
      product.role, getOperand(0), getOperand(1), product.recomputed);
}

void Sites::mark(func::FuncOp entry, const Host &host) {
  auto module = cast<ModuleOp>(entry->getParentOp());
  SymbolTable symbols(module);
  OpBuilder b(entry);
  size_t count = llvm::range_size(module.getOps<SiteOp>());
  for (Site &site : sites) {
    if (site.products.empty())
      continue;
    site.op =
        SiteOp::create(b, site.getFirst().dot.op->getLoc(),
                       "s" + std::to_string(count++), site.kind, site.base);
    symbols.insert(site.op);
  }
  for (const Site &site : sites)
    if (site.op)
      describe(site);
  for (const Product &product : products) {
    product.dot.op->setAttr(UseAttr::kAttrName, describeUse(product));
    if (product.site)
      markSlice(product, host);
  }
  if (hasGradients)
    (hasSeveralEntries(module) ? entry.getOperation() : module.getOperation())
        ->setAttr(kGradientsAttr, b.getUnitAttr());
}

bool Sites::areMarked(ModuleOp module) {
  return !module.getOps<SiteOp>().empty() ||
         module
             .walk([](Operation *op) {
               return op->hasAttr(UseAttr::kAttrName) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
             })
             .wasInterrupted();
}

static Site readSite(SiteOp op) {
  auto getNames = [](ArrayAttr names) {
    return names ? SmallVector<std::string, 2>(llvm::map_range(
                       names.getAsValueRange<StringAttr>(),
                       [](StringRef name) { return name.str(); }))
                 : SmallVector<std::string, 2>();
  };
  Site site;
  site.op = op;
  site.kind = op.getKind();
  site.base = op.getBase();
  site.aliases = getNames(op.getAliasesAttr());
  site.qualified = getNames(op.getQualifiedAttr());
  if (ArrayAttr positions = op.getPositionsAttr())
    for (auto position : positions.getAsRange<DenseI64ArrayAttr>())
      site.positions.emplace_back(position.asArrayRef());
  else
    site.positions = getPlainPositions(op);
  if (op.getLayers())
    site.layers.assign(*op.getLayers());
  site.isBatched = op.getBatch().has_value();
  site.batch = int64_t(op.getBatch().value_or(1));
  site.k = int64_t(op.getK());
  site.n = int64_t(op.getN());
  return site;
}

namespace {
class Reader {
public:
  Reader(func::FuncOp entry, const Host &host, Sites &sites)
      : entry(entry), host(host), sites(sites) {}
  LogicalResult run();

private:
  Site *lookUp(Operation *user, FlatSymbolRefAttr symbol) const;
  LogicalResult readSlice(SliceOp op);
  LogicalResult readOp(Operation *op);
  LogicalResult readUse(Product &product, UseAttr use);
  LogicalResult complete(Site &site) const;

  func::FuncOp entry;
  const Host &host;
  Sites &sites;
  DenseMap<StringAttr, Site *> bySymbol;
  /// The latest so far.
  DenseMap<std::pair<Site *, Block *>, SliceOp> slices;
};
} // namespace

/// Returns null after a diagnostic.
Site *Reader::lookUp(Operation *user, FlatSymbolRefAttr symbol) const {
  Site *site = bySymbol.lookup(symbol.getAttr());
  if (!site)
    emitError(user->getLoc()) << "expected " << symbol << " to be an fp8.site";
  return site;
}

LogicalResult Reader::readSlice(SliceOp op) {
  Site *site = lookUp(op, op.getSiteAttr());
  if (!site)
    return failure();
  if (op.getIndices().size() != getCounts(site->op).size())
    return op.emitOpError() << "expects " << getCounts(site->op).size()
                            << " indices, one for each of its site's slices";
  slices[{site, op->getBlock()}] = op;
  return success();
}

LogicalResult Reader::readUse(Product &product, UseAttr use) {
  Operation *op = product.dot.op;
  if (!product.obstacle.empty())
    return emitError(op->getLoc())
           << "expected no site for this product, since " << product.obstacle;
  Site *site = product.site = lookUp(op, use.getSite());
  if (!site)
    return failure();
  if (site->isAttention() != (use.getRole() == Role::Activation))
    return emitError(op->getLoc())
           << "expected the role activation for attention, and for no other "
              "site, but got "
           << use;
  site->products.push_back(&product);
  product.role = use.getRole();
  product.recomputed = use.getRecomputed();
  for (unsigned side : {0, 1}) {
    Operand part = product.parts[side] = use.getOperand(side);
    product.tensors[side] = part <= Operand::Grad ? TensorRole(part)
                            : part >= Operand::DO ? TensorRole::Grad
                                                  : TensorRole::Input;
    product.origins[side] = Origin::trace(host, op->getOperand(side), op);
  }

  SliceOp slice;
  for (Operation *scope = op; scope && !slice; scope = scope->getParentOp())
    slice = slices.lookup({site, scope->getBlock()});
  for (auto [i, count] : llvm::enumerate(getCounts(site->op)))
    product.slices.push_back({count, slice ? slice.getIndices()[i] : Value()});
  sites.hasGradients |= product.isBackward();
  return success();
}

LogicalResult Reader::readOp(Operation *op) {
  if (auto slice = dyn_cast<SliceOp>(op))
    return readSlice(slice);
  Attribute mark = op->getAttr(UseAttr::kAttrName);
  std::optional<Contraction> dot = host.getContraction(op);
  if (!dot)
    return mark ? op->emitOpError("has 'fp8.use', but is no product")
                : success();
  Product &product =
      sites.products.emplace_back(examineProduct(*dot, entry, host));
  if (auto use = dyn_cast_if_present<UseAttr>(mark))
    return readUse(product, use);
  if (auto none = dyn_cast_if_present<NoSiteAttr>(mark)) {
    product.role = none.getRole();
    product.obstacle = none.getReason().str();
    product.aliases = none.getAliases();
    product.qualified = none.getQualified();
  }
  if (product.obstacle.empty())
    product.obstacle = "no pass has given it a site";
  return success();
}

LogicalResult Reader::complete(Site &site) const {
  // The first product should have the weight.
  auto isWgrad = [](Product *each) { return each->role == Role::Wgrad; };
  auto wgrads = llvm::filter_to_vector(site.products, isWgrad);
  llvm::erase_if(site.products, isWgrad);
  site.products.append(wgrads);
  for (auto [link, symbol] :
       {std::pair(&site.firstUse, site.op.getFirstUseAttr()),
        std::pair(&site.firstReader, site.op.getFirstReaderAttr())}) {
    if (!(*link = symbol ? lookUp(site.op, symbol) : &site))
      return failure();
    if ((*link)->products.empty())
      *link = &site;
  }
  // A pass that marks sites need not work out the weight's sizes.
  if (site.products.empty() || site.isAttention() || site.op.getKAttr())
    return success();
  const Product &first = site.getFirst();
  for (unsigned side : {0, 1}) {
    RankedTensorType type = first.dot.getType(side);
    int64_t free = getSize(type, first.dot.getFree(side));
    site.isBatched = first.dot.groups || !first.dot.batch[side].empty();
    site.batch = first.dot.getBatchSize();
    if (first.role == Role::Wgrad) {
      (first.tensors[side] == TensorRole::Input ? site.k : site.n) = free;
    } else if (first.tensors[side] == TensorRole::Weight) {
      site.k = getSize(type, first.dot.contracted[side]);
      site.n = free;
    }
  }
  if (first.role == Role::Dgrad)
    std::swap(site.k, site.n);
  return success();
}

LogicalResult Reader::run() {
  auto module = cast<ModuleOp>(entry->getParentOp());
  sites.hasGradients = entry->hasAttr(kGradientsAttr) ||
                       module->hasAttr(kGradientsAttr) ||
                       module->hasAttr(kTrainingAttr);
  for (SiteOp op : module.getOps<SiteOp>())
    bySymbol[op.getSymNameAttr()] = &sites.sites.emplace_back(readSite(op));
  if (walkOwnedOps(entry, [&](Operation *op) -> WalkResult {
        return readOp(op);
      }).wasInterrupted())
    return failure();
  return success(llvm::all_of(
      sites.sites, [&](Site &site) { return succeeded(complete(site)); }));
}

FailureOr<Sites> Sites::read(func::FuncOp entry, const Host &host) {
  Sites sites;
  if (failed(Reader(entry, host, sites).run()))
    return failure();
  return sites;
}
