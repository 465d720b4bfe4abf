// A tile of a kernel's domain, and its tables of one entry for each block.

#ifndef FP8_LIB_TARGET_CPU_TILE_H
#define FP8_LIB_TARGET_CPU_TILE_H

#include "Emitter.h"

namespace mlir::fp8::cpu {

/// A tile holds whole blocks, except along an axis that a block spans. An empty
/// matrix has one empty tile, which writes the scales that it has.
struct Tile {
  struct Side {
    /// The matrix's size, and the tile's place and size, along one axis.
    Expr total, first, count;
    int64_t capacity;

    /// The rows, also past the group's end, that the tile has in slots of
    /// `span` rows.
    Expr countSlotted(int64_t span) const;
  };

  Expr batch;
  /// False when the batch axis is empty.
  Expr batchExists;
  Side rows, cols;
};

/// The elements of the domain that one entry of `value` stands for.
BlockShape getBlock(const KernelSignature &signature, Value value);
/// Whether all the matrices of a batch share `value`.
bool spansBatch(const KernelSignature &signature, Value value);

/// Where an element of the tile lies in `matrix`, which has the domain's shape.
Expr getOffset(const Tile &tile, Value matrix, Expr row, Expr col);
/// Starts to fetch `count` elements of the buffer of `matrix` from there on.
void prefetchRun(const Tile &tile, Value matrix, Expr row, Expr col,
                 int64_t count);

/// The part of a value that covers one tile, in scratch memory.
class Table {
public:
  /// An entry is `spread` elements wide.
  Table(Emitter &e, const Tile &tile, Value tensor, int64_t spread = 1);

  void read(Pointer tensor) const;
  void write(Pointer tensor, bool transposed) const;
  /// Merges amax with that of the other tiles that share its blocks.
  void raise(Pointer tensor) const;

  Pointer getData() const { return data; }
  /// Runs `body` on the offsets of vectors that cover the entries.
  void forEachVector(function_ref<void(Expr, int64_t lanes)> body) const;
  /// The entries from such an offset on. A single entry is repeated.
  Expr load(Expr offset, int64_t lanes) const;
  void store(Expr offset, Expr entries) const {
    (data + offset).store(entries);
  }
  /// The entries for the elements of one step of a sweep.
  Expr lookUp(Expr row, Expr col) const;
  void storeRow(Expr row, Expr col, Expr entries) const {
    store(row * cols.capacity + col, entries);
  }

protected:
  struct Side {
    Side(const Tile::Side &tile, int64_t block, bool isGrouped);
    /// In blocks, like the fields of Tile::Side. The total is of all groups.
    Expr total, first, count;
    int64_t capacity;
    /// The elements of the tile that one entry covers.
    int64_t extent;
    bool isWhole;
    /// Several tiles share an entry along a whole axis; the first writes it.
    Expr owned;
  };

  bool isSingle() const { return rows.capacity * cols.capacity == 1; }
  Expr getOrigin(const Side &outer, const Side &inner) const;
  void forEachEntry(bool transposed,
                    function_ref<void(Pointer entry, Expr offset)> body) const;
  void forEachRun(function_ref<void(Pointer, Expr offset, Span)> body) const;

  Emitter &e;
  Side rows, cols;
  Expr batch;
  Pointer data;
};

/// Finds an amax or a reduce. An entry is a short vector until `finish`, which
/// folds many of those at once instead of reducing each alone.
class ReductionTable : public Table {
public:
  ReductionTable(Emitter &e, const Tile &tile, Operation *op);

  Operation *getOp() const { return op; }
  /// Takes in the elements of one step of a sweep.
  void add(Expr row, Expr col, Expr elements, Span span) const;
  void endRow(Expr row) const;
  /// Leaves one f32 for each block.
  void finish() const;

private:
  Expr getNeutral(int64_t lanes) const;
  Expr combine(Expr a, Expr b) const;
  void merge(Expr row, Expr offset, Expr partial) const;

  Operation *op;
  int64_t spread;
  /// Whether each entry is merged into only once.
  bool isWrittenOnce;
  /// The partial results of the current row, if it lies in one block.
  Pointer running;
};

} // namespace mlir::fp8::cpu

#endif // FP8_LIB_TARGET_CPU_TILE_H
