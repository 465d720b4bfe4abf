// What both passes of attention do to a tile of keys and a strip of queries.
//
// Scores are held with a row for each key, and the lanes run along the queries.
// So a softmax needs no sum across lanes, and two rows of probabilities join to
// the pairs that the next product takes.

#ifndef FP8_LIB_TARGET_CPU_HEADS_H
#define FP8_LIB_TARGET_CPU_HEADS_H

#include "Factor.h"

namespace mlir::fp8::cpu {

/// Decoded values in scratch memory. A word is an f32, or a pair of bf16.
struct Words {
  Pointer at(Operand row) const;

  Pointer data;
  int64_t stride;
};

class Heads {
public:
  Heads(Emitter &e, int64_t tile);

  /// Room for `rows` of `length` values, or of that many words.
  Words allocateValues(int64_t rows, int64_t length);
  Words allocateWords(int64_t rows, int64_t length);
  /// Room for a block of queries, with `length` rows for each strip.
  Words allocateStrips(int64_t length);
  /// The rows of the strip that starts at `query` of the block.
  Words getStrip(Words strips, Expr query, int64_t length) const;

  /// Decodes `count` rows of `length` values, which are `pitch` apart in the
  /// buffer of `heads`. Zeros fill the target's `rows` and `width` values.
  void decode(Value heads, Expr offset, Expr pitch, Expr count, Operand length,
              Words target, Operand rows, int64_t width);
  /// The same for rows of one entry of `heads`, from `first` on.
  void decodeRows(Value heads, Expr entry, Expr first, Expr count, Words target,
                  Operand rows);
  /// Lays decoded queries out as strips, with a row for each word.
  void transposeQueries(Words rows, int64_t length, Words strips);
  /// The reverse, for f32 strips. `store` gets a query, a column and values.
  void forEachOutput(Words strips, int64_t length,
                     function_ref<void(Expr, Expr, Expr, Span)> store);
  /// Rows whose words hold one column of neighbouring rows.
  Words pairRows(Words rows, int64_t capacity, Expr count, int64_t length);
  /// The word for f32s of neighbouring rows, which bf16 holds exactly.
  Expr join(ArrayRef<Expr> values) const;

  /// Gives a register of sums for a row and a first column.
  using Start = function_ref<Expr(Expr row, Expr col)>;
  using Finish = function_ref<void(Expr row, Expr col, Expr sums)>;
  /// Sums `lhs[row][i] * rhs[i][col]` over `depth` words, for a multiple of
  /// `height` rows and for `width` columns. A row's words are `step` apart.
  void multiply(Words lhs, int64_t step, Words rhs, Operand rows, Operand depth,
                Start start, Finish finish);

  /// Makes a block of queries current.
  void enterBlock(Expr head, Expr first);
  /// Runs `body` for each tile of keys that the block sees.
  void forEachTile(function_ref<void()> body);
  /// The strips of the block that see the tile.
  std::pair<Expr, Expr> getSeeingStrips() const;
  /// The tile's keys up to the last that a strip sees, as whole micro-tiles.
  Expr countSeen(Expr query) const;
  /// Fills `scores` for `count` keys and runs `body`, unless the bias leaves
  /// them all far below the strip's `maxima`.
  void score(Expr query, Expr count, Pointer maxima, function_ref<void()> body,
             function_ref<void()> otherwise = nullptr);

  Expr loadScalar(Value value) const { return e.getInput(value).load(); }
  /// Within 2e-7, and 0 where that is subnormal. `x` must not be above 0.
  Expr exponentiate(Expr x) const;

  Emitter &e;
  const Scores op;
  const Packing packing;
  /// The sizes of a head of keys and of values.
  const int64_t keySize, valueSize;
  /// A micro-tile has `height` rows, and as many columns as a strip.
  const int64_t lanes, height, width;
  /// The keys of a tile, and the queries of a block.
  const int64_t tile, block;
  const Words keys, queries, scores;
  Expr head, firstQuery, numQueries, firstKey, numKeys;

private:
  Expr loadBias(Expr key, Expr query) const;
  Expr fillOffsets(Expr query, Expr count, Pointer maxima);

  Pointer zeros;
};

/// The queries of a task's block: fewer where heads are long, so that all its
/// operands fit the scratch memory.
int64_t getQueryBlock(const KernelSignature &signature);

/// Of f32s. It is false for NaN.
Expr isBelow(Expr a, Expr b);

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_HEADS_H
