// The conditions of a shell script, in a logic with an unknown value.

#ifndef FP8_RECIPE_CONFIG_SHELLCONDITIONS_H
#define FP8_RECIPE_CONFIG_SHELLCONDITIONS_H

#include "ShellWords.h"

namespace mlir::fp8::config {

/// Whether a command succeeds; empty if that cannot be known.
using Outcome = std::optional<bool>;

inline Outcome invert(Outcome a) { return a ? Outcome(!*a) : a; }

inline Outcome both(Outcome a, Outcome b) {
  if (a == false || b == false)
    return false;
  return a && b ? Outcome(true) : std::nullopt;
}

inline Outcome either(Outcome a, Outcome b) {
  return invert(both(invert(a), invert(b)));
}

Outcome matchGlob(const Letters &subject, const Letters &pattern);
/// The outcome of `test`, `[` or `[[` with these arguments.
Outcome evaluateTest(ArrayRef<Letters> words);

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SHELLCONDITIONS_H
