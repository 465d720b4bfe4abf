// Runs the ops between attention's products on one short row of scores.
//
// A softmax and its derivative can be spelt in many ways, so they are known by
// their values. Only smooth ops are run, which cannot agree with them on random
// rows and differ on others.

#ifndef FP8_LIB_ANALYSIS_ATTENTION_ROWS_H
#define FP8_LIB_ANALYSIS_ATTENTION_ROWS_H

#include "Layouts.h"

namespace mlir::fp8 {

/// A value for each of a few keys. A truth is 0 or 1.
using Row = std::array<double, 4>;

class RowProgram {
public:
  struct Inputs {
    /// Of Q and K, and of the output's gradient and V.
    Row scores, spreads;
    SmallVector<Row> masks, biases;
    /// Whether each op rounds to its type. Otherwise all is in f64.
    bool rounds = false;
  };

  /// How far it takes apart what follows from masks: as far as it can, down to
  /// whole masks, or down to the floats that they choose, which are biases.
  enum class Opens { Masks, Choices, Nothing };

  /// `reached` has what follows from the scores or from `spreads`, which may be
  /// null.
  RowProgram(const Host &host, const Softmax &softmax, Value spreads,
             const DenseSet<Value> &reached, Opens opens)
      : host(host), softmax(softmax), spreads(spreads), reached(reached),
        opens(opens) {}

  /// The number of the step that gives `place`; nothing if it cannot be run.
  std::optional<size_t> add(Placed place, Operation *user);
  Row run(size_t step, const Inputs &inputs) const;

  /// What it reads besides the products.
  SmallVector<Placed> masks, biases;
  /// The layout in which it reads `spreads`.
  std::optional<ScoreLayout> spreadsLayout;

private:
  struct Node {
    enum Kind {
      Scores,
      Spreads,
      Mask,
      Bias,
      Constant,
      Map,
      Sum,
      Max,
      Round
    } kind;
    /// Earlier steps, or the index of a mask or a bias.
    SmallVector<size_t, 3> inputs = {};
    double constant = 0;
    std::unique_ptr<Formula> formula = nullptr;
    /// What it rounds to.
    Type type = {};
  };

  std::optional<size_t> addSource(Placed place, Operation *user);
  std::optional<Node> read(const Placed &place, Operation *user);
  std::optional<Node> readMap(const Placed &place, Operation *user);
  std::optional<Node> readReduction(const Placed &place, Operation *user);
  bool canOpen(Value value, Operation *user, int depth = 8) const;
  bool isSmooth(const Node &node) const;

  const Host &host;
  const Softmax &softmax;
  Value spreads;
  const DenseSet<Value> &reached;
  Opens opens;
  std::vector<Node> nodes;
  DenseMap<Value, SmallVector<std::pair<ScoreLayout, size_t>, 1>> known;
  int depth = 0;
};

/// A constant's one element, if it has only one.
std::optional<double> getSplat(const Host &host, Value value);

/// No element of `value` is further from zero. Infinite if nothing is known.
double findBound(const Host &host, Value value, Operation *user);

/// Narrows the softmax's range of keys, if that is all that `mask` does.
bool readBand(const Host &host, const Softmax::Mask &mask, Softmax &softmax);

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_ATTENTION_ROWS_H
