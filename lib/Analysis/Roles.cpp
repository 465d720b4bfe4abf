// Sorts the products of each weight into sites, and finds their wgrads.
//
// A layer's three products form a triangle: fprop and dgrad share the weight,
// fprop and wgrad share the input, and dgrad and wgrad share the gradient. That
// is the first evidence, and locations are the second.

#include "Finder.h"
#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;

static size_t getData(const Candidate &candidate) {
  return candidate.free[1 - *candidate.weightSide];
}

static int64_t countRows(const Candidate &candidate) {
  const Contraction &dot = candidate.product->dot;
  unsigned side = 1 - *candidate.weightSide;
  return getSize(dot.getType(side), dot.getFree(side));
}

static bool contractAlike(const Candidate &a, const Candidate &b) {
  return a.contracted[*a.weightSide] == b.contracted[*b.weightSide];
}

namespace mlir::fp8 {
class LayerRoles {
public:
  explicit LayerRoles(Finder &finder) : finder(finder) {
    for (Candidate &candidate : finder.candidates) {
      if (!candidate.isFree())
        continue;
      if (candidate.weightSide) {
        uses[finder.getWeightNumber(candidate)].push_back(&candidate);
        continue;
      }
      partners[candidate.contracted[0]].insert(candidate.contracted[1]);
      partners[candidate.contracted[1]].insert(candidate.contracted[0]);
    }
    size_t twoWays = 0;
    for (auto &entry : uses) {
      ArrayRef<Candidate *> all = entry.second;
      twoWays += llvm::any_of(
          all, [&](Candidate *use) { return !contractAlike(*use, *all[0]); });
      hasGradients |= llvm::any_of(
          all, [&](Candidate *use) { return hasLaterDgrad(*use); });
    }
    // With one weight used both ways, a tied head is as likely as a gradient.
    hasGradients |= twoWays > 1 && 2 * twoWays > uses.size();
  }

  void run() {
    for (Candidate &candidate : finder.candidates)
      if (candidate.isFree() && candidate.weightSide)
        assign(candidate, sitesOf[finder.getWeightNumber(candidate)]);
  }

private:
  bool haveWgrad(const Candidate &a, const Candidate &b) {
    auto found = partners.find(getData(a));
    return found != partners.end() && found->second.count(getData(b)) &&
           !contractAlike(a, b);
  }

  bool hasLaterDgrad(Candidate &candidate) {
    ArrayRef<Candidate *> all = uses[finder.getWeightNumber(candidate)];
    return std::any_of(
        llvm::find(all, &candidate), all.end(),
        [&](Candidate *later) { return haveWgrad(candidate, *later); });
  }

  bool hasFprop(Site &site, function_ref<bool(Candidate &)> test) {
    return llvm::any_of(site.products, [&](Product *product) {
      return product->role == Role::Fprop &&
             test(finder.getCandidate(*product));
    });
  }

  /// The backward pass meets sites in reverse, so this takes the last one that
  /// fits and has no such product yet, or else the last one that fits.
  Site *findSite(ArrayRef<Site *> sites, function_ref<bool(Candidate &)> fits,
                 function_ref<bool(Product *)> isSuch) {
    Site *full = nullptr;
    for (Site *site : llvm::reverse(sites)) {
      if (!hasFprop(*site, fits))
        continue;
      if (llvm::none_of(site->products, isSuch))
        return site;
      full = full ? full : site;
    }
    return full;
  }

  void assign(Candidate &use, SmallVector<Site *> &sites) {
    auto findForDgrad = [&](function_ref<bool(Candidate &)> fits) {
      return findSite(sites, fits,
                      [](Product *p) { return p->role == Role::Dgrad; });
    };
    auto findForRepeat = [&](function_ref<bool(Candidate &)> fits) {
      return findSite(sites, fits, [](Product *p) { return p->recomputed; });
    };
    Phase phase = use.phase;
    if (Site *site =
            findForDgrad([&](Candidate &f) { return haveWgrad(f, use); }))
      return add(*site, use, Role::Dgrad);
    if (Site *site = findForRepeat([&](Candidate &f) {
          return phase != Phase::Forward && contractAlike(f, use) &&
                 getData(f) == getData(use);
        }))
      return add(*site, use, Role::Fprop);

    // A penalty on `w.T @ w` has gradients that multiply w by no layer's rows.
    if (phase != Phase::Forward &&
        finder.squared.contains(use.sources[*use.weightSide].leaf) &&
        !sites.empty() && !findForDgrad([&](Candidate &f) {
          return countRows(f) == countRows(use);
        })) {
      use.product->role = Role::Other;
      use.product->obstacle = "it is a gradient of a product of two parameters";
      return;
    }

    bool isBackward =
        phase == Phase::Backward ||
        (phase == Phase::Unknown && hasGradients && !hasLaterDgrad(use));
    if (Site *site = findForDgrad(
            [&](Candidate &f) { return isBackward && !contractAlike(f, use); }))
      return add(*site, use, Role::Dgrad);
    if (Site *site = findForRepeat([&](Candidate &f) {
          return phase == Phase::Recomputed && contractAlike(f, use);
        }))
      return add(*site, use, Role::Fprop);

    sites.push_back(&finder.result.sites.emplace_back());
    sites.back()->firstUse = sites.front();
    add(*sites.back(), use,
        phase == Phase::Backward ? Role::Dgrad : Role::Fprop);
  }

  void add(Site &site, Candidate &use, Role role) {
    Product &product = *use.product;
    unsigned side = *use.weightSide;
    bool isFprop = role == Role::Fprop;
    product.tensors[side] = TensorRole::Weight;
    product.tensors[1 - side] = isFprop ? TensorRole::Input : TensorRole::Grad;
    product.slices = use.sources[side].slices;
    product.recomputed = isFprop && !site.products.empty();
    if (site.products.empty()) {
      RankedTensorType type = product.dot.getType(side);
      site.isBatched = !product.dot.batch[side].empty();
      site.batch = getSize(type, product.dot.batch[side]);
      site.k = getSize(type, product.dot.contracted[side]);
      site.n = getSize(type, product.dot.getFree(side));
      if (!isFprop)
        std::swap(site.k, site.n);
    }
    finder.join(site, use, role);
  }

  Finder &finder;
  /// The products of each weight, and its sites.
  NumberMap<SmallVector<Candidate *>> uses;
  NumberMap<SmallVector<Site *>> sitesOf;
  /// The pairs of operands that products with no weight contract.
  NumberMap<std::unordered_set<size_t>> partners;
  bool hasGradients = false;
};
} // namespace mlir::fp8

void Finder::assignLayerRoles() { LayerRoles(*this).run(); }

namespace {
/// A site that a product may be the wgrad of.
struct Match {
  Site *site;
  unsigned inputSide;
  bool sharesInput = false, sharesGrad = false;
};

/// Where a product's result goes without being multiplied or summed again.
struct Destinations {
  Destinations(const Host &host, Operation *product) {
    walkForward(host, product->getResult(0), [&](OpOperand &use) {
      Operation *op = use.getOwner();
      OpKind kind = host.getKind(op);
      isReturned |= isa<func::ReturnOp>(op);
      if (kind == OpKind::Reduce || host.getContraction(op))
        return WalkResult::skip();
      if (kind == OpKind::Elementwise)
        for (Value operand : host.getInputs(op))
          roots.insert(Origin::trace(host, operand, op).root);
      return WalkResult::advance();
    });
  }

  /// What it is combined with, such as the weight that it updates.
  DenseSet<Value> roots;
  bool isReturned = false;
};
} // namespace

static bool hasWeightShape(const Contraction &dot, const Match &match) {
  unsigned side = match.inputSide;
  return dot.getBatchSize() == match.site->batch &&
         getSize(dot.getType(side), dot.getFree(side)) == match.site->k &&
         getSize(dot.getType(1 - side), dot.getFree(1 - side)) == match.site->n;
}

static bool lacksWgrad(const Site &site) {
  return llvm::none_of(site.products,
                       [](Product *p) { return p->role == Role::Wgrad; });
}

bool Finder::feedsTrainedLayer(const Site &site) const {
  bool found = false;
  walkForward(host, site.getFirst().dot.op->getResult(0), [&](OpOperand &use) {
    Candidate *next = byOp.lookup(use.getOwner());
    if (!next || !next->product->site)
      return WalkResult::advance();
    if (next->product->role != Role::Fprop)
      return WalkResult::skip();
    found = llvm::any_of(next->product->site->products,
                         [](Product *p) { return p->isBackward(); });
    return WalkResult::interrupt();
  });
  return found;
}

void Finder::assignWgrads() {
  NumberMap<SmallVector<Product *>> sharers;
  for (Candidate &candidate : candidates)
    if (candidate.product->site && candidate.weightSide)
      sharers[getData(candidate)].push_back(candidate.product);

  auto findMatches = [&](Candidate &candidate) {
    llvm::MapVector<std::pair<Site *, unsigned>, Match> matches;
    for (unsigned side : {0, 1}) {
      for (Product *sharer : sharers[candidate.contracted[side]]) {
        bool isInput = sharer->role == Role::Fprop;
        Match match{sharer->site, isInput ? side : 1 - side};
        if (!hasWeightShape(candidate.product->dot, match) ||
            !lacksWgrad(*match.site))
          continue;
        Match &known = matches.insert({{match.site, match.inputSide}, match})
                           .first->second;
        (isInput ? known.sharesInput : known.sharesGrad) = true;
      }
    }
    return llvm::to_vector(llvm::make_second_range(matches));
  };
  auto getLeaf = [&](const Match &match) {
    Candidate &first = getCandidate(match.site->getFirst());
    return first.sources[*first.weightSide].leaf;
  };
  auto accept = [&](Candidate &candidate, const Match &match) {
    candidate.product->tensors[match.inputSide] = TensorRole::Input;
    candidate.product->tensors[1 - match.inputSide] = TensorRole::Grad;
    join(*match.site, candidate, Role::Wgrad);
  };

  // Whole triangles first, so that they leave fewer choices to the rest.
  for (bool needsBoth : {true, false}) {
    bool isInBackwardPass = false;
    for (Candidate &candidate : candidates) {
      isInBackwardPass |= candidate.product->isBackward();
      if (!candidate.isFree())
        continue;
      SmallVector<Match> matches = findMatches(candidate);
      llvm::erase_if(matches, [&](const Match &match) {
        return needsBoth && !(match.sharesInput && match.sharesGrad);
      });
      if (matches.empty())
        continue;
      bool isSure = needsBoth || candidate.phase == Phase::Backward;
      if (isSure && matches.size() == 1) {
        accept(candidate, matches.front());
        continue;
      }
      Destinations destinations(host, candidate.getOp());
      auto updates = llvm::find_if(matches, [&](const Match &match) {
        return destinations.roots.contains(getLeaf(match));
      });
      // The backward pass runs in reverse, and leaves out a frozen teacher.
      auto likeliest = std::find_if(
          matches.rbegin(), matches.rend(),
          [&](const Match &match) { return feedsTrainedLayer(*match.site); });
      if (likeliest == matches.rend())
        likeliest = matches.rbegin();
      if (updates != matches.end())
        accept(candidate, *updates);
      else if (isSure || (candidate.phase == Phase::Unknown &&
                          (isInBackwardPass || destinations.isReturned ||
                           sources.isUpdated(getLeaf(*likeliest)))))
        accept(candidate, *likeliest);
    }
  }
}

/// What is computed from a weight's gradient belongs to the optimizer.
void Finder::dropOptimizerProducts() {
  SmallVector<Value> gradients;
  for (Candidate &candidate : candidates)
    if (candidate.product->role == Role::Wgrad)
      gradients.push_back(candidate.getOp()->getResult(0));
  auto drop = [](Product &product) {
    product.site = nullptr;
    product.role = Role::Other;
    product.recomputed = false;
    product.obstacle =
        "it follows from a weight's gradient, as an optimizer's products do";
  };
  walkForward(host, gradients, [&](OpOperand &use) {
    if (Candidate *candidate = byOp.lookup(use.getOwner()))
      drop(*candidate->product);
    return WalkResult::advance();
  });
  for (Site &site : result.sites) {
    if (!site.getFirst().site)
      for (Product *product : site.products)
        drop(*product);
    llvm::erase_if(site.products,
                   [](Product *product) { return !product->site; });
  }
}
