// A tile of a cast's matrix, and its tables of one entry for each block.

#ifndef FP8_LIB_TARGET_CPU_TILE_H
#define FP8_LIB_TARGET_CPU_TILE_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// The elements of a row that a sweep takes at once.
constexpr int64_t kSweepLanes = 32;

/// An empty matrix has one empty tile, which writes the scales that it has.
struct Tile {
  struct Side {
    /// The matrix's size, and the tile's place and size, along one axis.
    Expr total, first, count;
    int64_t capacity;
  };

  Expr batch;
  /// False when the batch axis is empty.
  Expr batchExists;
  Side rows, cols;
};

/// The part of an amax or a scale that covers one tile, in scratch memory.
class Table {
public:
  /// `tensor` is the whole amax or scale. An entry is `spread` elements wide.
  Table(Emitter &e, const Tile &tile, Value tensor, BlockShape block,
        Type element, int64_t spread = 1);

  void read(Pointer tensor) const;
  void write(Pointer tensor, bool transposed) const;
  /// Merges amax with that of the other tiles that share its blocks.
  void raise(Pointer tensor) const;

  /// Runs `body` on the offsets of vectors that cover the entries.
  void forEachVector(function_ref<void(Expr, Span)> body) const;
  Pointer getData() const { return data; }
  /// The entries for kSweepLanes elements of the tile.
  Expr lookUp(Expr row, Expr col) const;

protected:
  struct Side {
    Side(const Tile::Side &tile, int64_t block);
    /// In blocks, like the fields of Tile::Side.
    Expr total, first, count;
    int64_t capacity;
    /// The elements of the tile that one entry covers.
    int64_t extent;
    /// Several tiles share an entry along a whole axis; the first writes it.
    Expr owned;
  };

  void forEachEntry(bool transposed,
                    function_ref<void(Pointer entry, Expr offset)> body) const;

  Emitter &e;
  Side rows, cols;
  Expr batch;
  Pointer data;
};

/// Finds amax. An entry is a short vector of maxima until `finish`, which folds
/// many of those at once instead of reducing each alone.
class AmaxTable : public Table {
public:
  AmaxTable(Emitter &e, const Tile &tile, AmaxOp op);

  /// Takes in kSweepLanes magnitudes.
  void add(Expr row, Expr col, Expr magnitudes) const;
  void endRow(Expr row) const;
  /// Leaves one f32 for each block.
  void finish();

private:
  void merge(Expr row, Expr offset, Expr maxima) const;

  int64_t spread;
  /// The maxima of the current row, if it lies in one block.
  Pointer running;
};

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_TILE_H
