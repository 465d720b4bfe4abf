// Chooses how much of the graph behind a value a kernel computes itself.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_CONE_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_CONE_H

#include "Groups.h"

namespace mlir::fp8 {

/// What a kernel must read and compute to have one more term.
struct Cone {
  struct Step {
    Term term;
    SmallVector<Term, 3> operands;
  };
  SmallVector<Term> inputs;
  /// Each comes after its operands.
  SmallVector<Step> steps;
  bool reducesRows = false;
  /// Whether it builds on a matrix that the kernel has already.
  bool sharesMatrix = false;
};

/// The cone that moves the fewest bytes. It leaves out what `group` has, if
/// there is one.
Cone planCone(Groups &groups, const Domain &domain, Term term,
              const Group *group = nullptr);

/// Whether to take `term` from the kernel that computes it, rather than to
/// compute it again.
bool paysToStore(Groups &groups, const Domain &domain, Term term);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_CONE_H
