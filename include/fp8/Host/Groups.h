// Host ops that find the rows of groups, as the dialect lays those out.

#ifndef FP8_HOST_GROUPS_H
#define FP8_HOST_GROUPS_H

#include "fp8/Host/HostBuilder.h"

namespace mlir::fp8 {

/// Whether `op` is JAX's ragged product, or the masked one that stands for it.
bool isRaggedProduct(Operation *op);

/// Every result is a vector of i32s, unless it is a matrix's.
class RowGroups {
public:
  RowGroups(HostBuilder &b, Value ends, Size rows);

  /// For each row: its group, and its block of `extent` rows.
  Value findGroups() const;
  Value findBlocks(int64_t extent) const;
  Size countBlocks(int64_t extent) const;
  /// For each row, its place when each group starts a new block of `extent`.
  Value findPlaces(int64_t extent) const;
  /// For each such block, its group.
  Value findOwners(int64_t extent) const;
  /// Moves the rows of `x` to those places, with zeros between them.
  Value spread(Value x, int64_t extent) const;
  /// The ends that the groups then have.
  Value getSpreadEnds(int64_t extent) const;
  /// The matrix `x`, with zeros in the rows of the last group.
  Value clearLast(Value x) const;

private:
  /// For each index below `count`, the last group with `firsts` not above it.
  Value search(Value firsts, Size count) const;
  Value getFirstBlocks(int64_t extent) const;

  HostBuilder &b;
  Size rows;
  /// With the last group.
  int64_t count;
  Value starts, ends;
};

/// `a op c` for each i32 of `a`, where `c` has that shape or is one number.
template <typename Op>
Value combineIntegers(HostBuilder &host, Value a, Size c) {
  return host.map({a, host.broadcast(host.materialize(c), host.getSizes(a))},
                  [](ImplicitLocOpBuilder &b, ValueRange in) {
                    return SmallVector<Value>{Op::create(b, in[0], in[1])};
                  })[0];
}

} // namespace mlir::fp8

#endif // FP8_HOST_GROUPS_H
