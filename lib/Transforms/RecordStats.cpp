// fp8.observe input %x, %codes, %scale_inv {sites = ["fc"]}
//   ->
// %row = host ops that compare %x with its dequantized codes
// return ..., %rows {fp8.stats}

#include "Collector.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Groups.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_RECORDSTATS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;
using Predicate = arith::CmpFPredicate;

/// The columns of docs/formats.md.
constexpr int64_t kNumFigures = 7;

/// Past this multiple of the largest value, rounding alone would leave the
/// format. Below it, the clamp changes no code.
static float getOverflowRatio(Format format) {
  const FormatInfo &info = getInfo(format);
  float halfStep =
      std::ldexp(0.5f, std::ilogb(info.largest) - info.mantissaBits);
  return 1 + halfStep / info.largest;
}

namespace {
/// Spells the formulas below.
struct Scalars {
  Value real(float value) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  }
  Value is(Predicate predicate, Value x, Value y) {
    return arith::CmpFOp::create(b, predicate, x, y);
  }
  Value choose(Value condition, Value x, Value y) {
    return arith::SelectOp::create(b, condition, x, y);
  }
  Value countIf(Value first, Value second) {
    return choose(arith::AndIOp::create(b, first, second), real(1), real(0));
  }
  Value abs(Value x) {
    return arith::BitcastOp::create(b, b.getF32Type(), buildMagnitude(b, x));
  }
  Value isFinite(Value x) {
    return is(Predicate::OEQ, arith::SubFOp::create(b, x, x), real(0));
  }
  /// Of values that are not negative; 0 if `y` is too small to divide by.
  Value divide(Value x, Value y) {
    return choose(
        is(Predicate::OGE, y, real(std::numeric_limits<float>::min())),
        arith::DivFOp::create(b, x, y), real(0));
  }
  Value square(Value x) { return arith::MulFOp::create(b, x, x); }

  ImplicitLocOpBuilder &b;
};

/// Compares one cast's codes with its input.
class Meter {
public:
  Meter(HostBuilder &b, ObserveOp op) : b(b), op(op) {
    if (op.getGroups())
      owners = RowGroups(b, op.getGroups(), b.getSizes(op.getInput())[0])
                   .findGroups();
  }

  /// A row of figures for each site that the op observes.
  Value measure();

private:
  Values map(ValueRange inputs,
             function_ref<Values(Scalars, ValueRange)> formula) {
    return b.map(inputs, [&](ImplicitLocOpBuilder &inner, ValueRange in) {
      return formula({inner}, in);
    });
  }
  Value toColumn(Value x) { return b.reshape(x, {op.getNumObserved(), 1}); }
  Axes getAxes(Value x) {
    return llvm::to_vector<4>(
        llvm::seq<int64_t>(op.getByBatch(), typeOf(x).getRank()));
  }
  /// From a figure for each row to one for each expert.
  Value combineGroups(ReduceKind kind, Value rows) {
    int64_t count = op.getNumObserved();
    return b.slice(b.combineAt(kind, rows, owners, b.getIndexAttr(count + 1)),
                   0, b.getSizes(ArrayRef(count)));
  }
  Value max(Value x) {
    x = b.bitcast(x, b.getI32Type());
    Value bits = owners ? combineGroups(ReduceKind::Max, b.reduceMax(x, 1))
                        : b.reduceMax(x, getAxes(x));
    return toColumn(b.bitcast(bits, b.getF32Type()));
  }
  /// Row by row, since one running f32 sum stops counting at 2^24.
  Value sum(Value x) {
    Value rows = b.reduceSum(x, typeOf(x).getRank() - 1);
    return toColumn(owners ? combineGroups(ReduceKind::Sum, rows)
                           : b.reduceSum(rows, getAxes(rows)));
  }
  Value dequantize(Value scaleInv, DenseI64ArrayAttr block, Value groups = {}) {
    return DequantizeOp::create(b,
                                op.getCodes().getType().clone(b.getF32Type()),
                                op.getCodes(), scaleInv, groups, block);
  }
  Value findScaleInv(Value decoded, Value rounded);

  HostBuilder &b;
  ObserveOp op;
  /// Each row's group, if it has groups.
  Value owners;
};
} // namespace

/// The largest one. A block of zeros has a scale that means nothing.
Value Meter::findScaleInv(Value decoded, Value rounded) {
  RankedTensorType type = op.getScaleInv().getType();
  if (owners && !op.getBlock())
    return b.slice(op.getScaleInv(), {0, 0},
                   b.getSizes(ArrayRef<int64_t>{op.getNumObserved(), 1}));
  if (!owners && type.getElementType().isF32() && type.hasStaticShape() &&
      type.getNumElements() == op.getNumObserved())
    return toColumn(op.getScaleInv());
  return max(map({rounded, decoded}, [](Scalars s, ValueRange in) -> Values {
    return {s.divide(s.abs(in[0]), s.abs(in[1]))};
  })[0]);
}

Value Meter::measure() {
  Format format = getFormat(op.getCodes().getType());
  Value one = b.constant(DenseElementsAttr::get(
            RankedTensorType::get({}, b.getF32Type()), 1.0f)),
        decoded = dequantize(one, nullptr),
        rounded =
            dequantize(op.getScaleInv(), op.getBlockAttr(), op.getGroups());

  // The finite values and their errors, and then five counts.
  Values parts = map(
      {b.convert(op.getInput(), b.getF32Type()), decoded, rounded},
      [&](Scalars s, ValueRange in) -> Values {
        Value zero = s.real(0), one = s.real(1), isFinite = s.isFinite(in[0]),
              x = s.choose(isFinite, s.abs(in[0]), zero), code = s.abs(in[1]),
              y = s.choose(isFinite, s.abs(in[2]), zero),
              limit = arith::MulFOp::create(s.b, y,
                                            s.real(getOverflowRatio(format))),
              isPositive = s.is(Predicate::OGT, x, zero),
              nonFinite = s.choose(isFinite, zero, one);
        return {
            x,
            s.abs(arith::SubFOp::create(s.b, x, y)),
            one,
            s.choose(isPositive, one, nonFinite),
            s.countIf(s.is(Predicate::OEQ, code, s.real(getLargest(format))),
                      s.is(Predicate::OGT, x, limit)),
            s.countIf(s.is(Predicate::OEQ, code, zero), isPositive),
            nonFinite};
      });

  // In units of amax, so that squares stay in f32's range.
  Value amax = max(parts[0]);
  Axes shape(typeOf(decoded).getRank(), 1);
  shape.front() = op.getNumObserved();
  Value unit = b.reshape(amax, shape);
  if (owners) {
    ++shape.front();
    unit = b.take(b.pad(unit, b.getSizes(shape)), owners);
  }
  unit = b.broadcast(unit, b.getSizes(decoded));
  Values powers =
      map({parts[0], parts[1], unit}, [](Scalars s, ValueRange in) -> Values {
        return {s.square(s.divide(in[0], in[2])),
                s.square(s.divide(in[1], in[2]))};
      });

  Values totals{amax, findScaleInv(decoded, rounded)};
  for (Value part :
       llvm::concat<Value>(MutableArrayRef(parts).drop_front(2), powers))
    totals.push_back(sum(part));
  auto divide = [](Scalars s, ValueRange in) -> Values {
    // Zeros would dilute the shares.
    Value nonZero = in[3];
    return {in[2],
            in[0],
            in[1],
            s.divide(in[4], nonZero),
            s.divide(in[5], nonZero),
            s.divide(in[6], nonZero),
            s.divide(in[8], in[7])};
  };
  return b.concatenate(map(totals, divide), 1);
}

static void describeRows(ObserveOp op, SmallVectorImpl<Attribute> &rows) {
  for (StringRef site : op.getSites().getAsValueRange<StringAttr>()) {
    Record row(op.getContext());
    row.set("site", site)
        .set("tensor", stringifyTensorRole(op.getRole()))
        .set("format", stringifyFormat(getFormat(op.getCodes().getType())))
        .set("delayed", op.getDelayed());
    rows.push_back(site.empty() ? UnitAttr::get(op.getContext())
                                : Attribute(row));
  }
}

static void record(func::FuncOp entry, const Host &host,
                   ArrayRef<ObserveOp> ops) {
  std::unique_ptr<HostBuilder> b = host.makeBuilder(&entry.front().back());
  // With no mesh of its own, each figure is the maximum over all devices.
  Ranks ranks = *Ranks::find({}, host);
  Collector collector(*b, host, ranks);
  llvm::SetVector<Collector::Channel> channels;
  SmallVector<Attribute> rows;
  // Products and sites share casts.
  DenseMap<std::tuple<Value, Value, Block *, int64_t>, Value> measured;
  for (ObserveOp op : ops) {
    Collector::Channel channel(
        b->getArrayAttr({op.getSites(), op.getRoleAttr()}),
        op.getSites().size() * kNumFigures);
    if (channels.insert(channel))
      describeRows(op, rows);
    Value &figures = measured[{op.getInput(), op.getCodes(), op->getBlock(),
                               op.getNumObserved()}];
    b->setLoc(op.getLoc());
    b->setInsertionPoint(op);
    if (!figures)
      figures = Meter(*b, op).measure();
    collector.add(op, channel, figures, op.getIndex());
  }
  collector.gather(entry);

  Operation *terminator = &entry.front().back();
  b->setInsertionPoint(terminator);
  Value all =
      b->reshape(b->bitcast(collector.concatenate(channels.getArrayRef()),
                            b->getF32Type()),
                 {int64_t(rows.size()), kNumFigures});
  (void)entry.insertResult(
      entry.getNumResults(), all.getType(),
      b->getDictionaryAttr(b->getNamedAttr(kStatsAttr, b->getUnitAttr())));
  terminator->insertOperands(terminator->getNumOperands(), all);
  entry->getParentOp()->setAttr(
      kStatsLayoutAttr,
      Record(b->getContext()).set("version", 1).set("rows", rows));
}

namespace {
struct RecordStats final
    : fp8::impl::WithHost<fp8::impl::RecordStatsBase<RecordStats>> {
  LogicalResult run(ModuleOp module, func::FuncOp entry, const Host &host) {
    SmallVector<ObserveOp> ops;
    module.walk([&](ObserveOp op) { ops.push_back(op); });
    if (ops.empty()) {
      if (!module->hasAttr(kStatsLayoutAttr))
        emitWarning(entry.getLoc(), "stats has nothing to record, since no "
                                    "tensor is cast to FP8");
      return success();
    }
    if (module->hasAttr(kStatsLayoutAttr) || module->hasAttr(kStateLayoutAttr))
      return emitError(entry.getLoc(), "the module has its statistics or its "
                                       "state already, and cannot take more");
    for (ObserveOp op : ops)
      if (failed(Collector::checkPlace(op, entry, host)))
        return failure();
    record(entry, host, ops);
    return success();
  }

  void runOnOperation() override {
    func::FuncOp entry = getEntry();
    if (entry && failed(run(getOperation(), entry, *getHost())))
      signalPassFailure();
  }
};
} // namespace
