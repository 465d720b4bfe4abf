// Which axes of an op's values are best divided among devices in the same way.

#ifndef FP8_HOST_LINKS_H
#define FP8_HOST_LINKS_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// Adjacent axes of a value, taken as one.
struct Span {
  Value value;
  int64_t begin;
  int64_t count = 1;
};

/// Spans that need no communication if they are divided alike.
using Link = SmallVector<Span, 3>;

struct Links {
  /// Where they disagree, the first kind wins, as it does in Shardy.
  enum class Kind { Passing, Product, Broadcast };

  /// Of one of StableHLO's or the FP8 dialect's ops. None if it is unknown.
  static Links get(Operation *op);

  Kind kind = Kind::Passing;
  SmallVector<Link, 0> all = {};
};

} // namespace mlir::fp8

#endif // FP8_HOST_LINKS_H
