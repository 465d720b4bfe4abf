#include "Libraries.h"
#include "Portable.h"
#include "fp8/Host/Groups.h"
#include "fp8/Host/Library.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// cuBLASLt's matrices have sides that are multiples of this.
constexpr int64_t kSide = 16;

bool fp8::hasLibraryFormats(DotOp dot, Gpu gpu) {
  Format lhs = getFormat(dot.getLhs().getType()),
         rhs = getFormat(dot.getRhs().getType());
  return gpu.hasFp8() && getInfo(lhs).isNative() && getInfo(rhs).isNative() &&
         (lhs == Format::E4M3 || rhs == Format::E4M3);
}

static bool isMultiple(int64_t size, int64_t factor) {
  return !ShapedType::isDynamic(size) && size % factor == 0;
}

static bool hasExponents(DotOp dot) {
  return !getElementTypeOrSelf(dot.getLhsScaleInv()).isF32() &&
         !getElementTypeOrSelf(dot.getRhsScaleInv()).isF32();
}

static Size roundUp(HostBuilder &b, Size size, int64_t multiple) {
  return b.multiply({b.divideCeil(size, multiple), b.getIndexAttr(multiple)});
}

/// Adds rows of zeros, up to a multiple.
static Value padRows(HostBuilder &b, Value x, int64_t multiple) {
  if (isMultiple(typeOf(x).getShape().end()[-2], multiple))
    return x;
  Sizes sizes = b.getSizes(x);
  sizes.end()[-2] = roundUp(b, sizes.end()[-2], multiple);
  Type element = getElementTypeOrSelf(x);
  return b.bitcast(
      b.pad(element.isF32() ? x : b.bitcast(x, b.getI8Type()), sizes), element);
}

/// Drops what padded rows have added to the result.
static Value trim(HostBuilder &b, Value product, DotOp dot) {
  Sizes sizes = b.getSizes(dot.getLhs());
  sizes.back() = b.getSizes(dot.getRhs()).end()[-2];
  return b.slice(product, Axes(sizes.size(), 0), sizes);
}

/// The exponents of `codes` as bytes, with a row for each of their rows.
static Value getRowExponents(HostBuilder &b, Value exponents, Value codes,
                             DenseI64ArrayAttr block) {
  Value bytes = b.bitcast(exponents, b.getI8Type());
  int64_t height = BlockShape::get(block).rows;
  if (height == 1)
    return bytes;
  Sizes sizes = b.getSizes(exponents);
  Size one = b.getIndexAttr(1), tall = b.getIndexAttr(height);
  bytes = b.broadcast(b.reshape(bytes, {sizes[0], one, sizes[1]}),
                      {sizes[0], tall, sizes[1]});
  return b.slice(b.reshape(bytes, {b.multiply({sizes[0], tall}), sizes[1]}),
                 {0, 0}, {b.getSizes(codes)[0], sizes[1]});
}

namespace {
class Xla final : public Library {
public:
  Xla(Gpu gpu, const Host &host, ModuleOp module)
      : gpu(gpu), host(host), devices(host.getDevices(module)),
        symbols(module) {}

  bool has(DotOp dot) const override {
    if (dot.getGroups())
      return false;
    Granularity granularity = getGranularity(dot);
    if (granularity != Granularity::Mx)
      return granularity != Granularity::Block;
    // XLA fails on this product in any module that it partitions.
    return gpu.capability / 10 == 10 && hasExponents(dot) &&
           devices.partitions * devices.replicas == 1 &&
           dot.getType().getRank() == 2 && dot.getType().hasStaticShape() &&
           llvm::all_of(dot.getType().getShape(),
                        [](int64_t size) { return size > 1; }) &&
           isMultiple(dot.getLhs().getType().getShape().back(), 32);
  }

  StringRef getName(DotOp dot) const override {
    return getGranularity(dot) == Granularity::Mx ? "XLA" : "cuBLASLt";
  }

  Value call(HostBuilder &b, DotOp dot) override {
    if (getGranularity(dot) == Granularity::Mx)
      return callScaled(b, dot);
    auto pad = [&](Value codes) {
      // XLA fails on a product of one row, also if that is one device's share.
      int64_t rows = typeOf(codes).getShape().end()[-2],
              least = 2 * devices.partitions;
      if (!host.isPartitioned(dot))
        return padRows(b, codes, kSide);
      return rows < least ? padRows(b, codes, least) : codes;
    };
    Value lhs = pad(dot.getLhs()), rhs = pad(dot.getRhs());
    Value product = callXlaProduct(b, lhs, rhs, dot.getSplitAccumulator(),
                                   getUnscaledType(dot));
    return applyScales(b, trim(b, product, dot), dot);
  }

private:
  Value callScaled(HostBuilder &b, DotOp dot) {
    auto getExponents = [&](Value exponents, Value codes,
                            DenseI64ArrayAttr block) {
      if (BlockShape::get(block).rows == 1)
        return exponents;
      return b.bitcast(getRowExponents(b, exponents, codes, block),
                       b.getF8E8M0Type());
    };
    SmallVector<Value> operands{
        dot.getLhs(), dot.getRhs(),
        getExponents(dot.getLhsScaleInv(), dot.getLhs(), dot.getLhsBlockAttr()),
        getExponents(dot.getRhsScaleInv(), dot.getRhs(),
                     dot.getRhsBlockAttr())};
    Type element = dot.getType().getElementType();
    FunctionType type = b.getFunctionType(
        ValueRange(operands).getTypes(),
        dot.getType().clone(element.isF16() ? b.getF32Type() : element));
    return b.convert(callXlaScaledProduct(b, operands, getMeaning(b, type)),
                     element);
  }

  /// What a compiler that does not know the product runs in its place.
  func::FuncOp getMeaning(HostBuilder &b, FunctionType type) {
    func::FuncOp &function = meanings[type];
    if (function)
      return function;
    function = func::FuncOp::create(b.getUnknownLoc(), "fp8_scaled_dot", type);
    function.setPrivate();
    symbols.insert(function);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(function.addEntryBlock());
    ValueRange in = function.getArguments();
    DenseI64ArrayAttr block = b.getDenseI64ArrayAttr({1, 32});
    auto dot = DotOp::create(b, type.getResult(0), in[0], in[2], in[1], in[3],
                             block, block);
    func::ReturnOp::create(b, buildPortable(b, dot, Products::Narrow));
    dot.erase();
    return function;
  }

  Gpu gpu;
  const Host &host;
  Devices devices;
  SymbolTable symbols;
  DenseMap<Type, func::FuncOp> meanings;
};

/// `aten._scaled_mm`, which takes the scales itself.
class Torch final : public Library {
public:
  explicit Torch(Gpu gpu) : gpu(gpu) {}

  bool has(DotOp dot) const override {
    if (dot.getGroups())
      return hasGrouped(dot);
    if (dot.getType().getRank() != 2)
      return false;
    int64_t m = dot.getType().getDimSize(0), n = dot.getType().getDimSize(1),
            k = dot.getLhs().getType().getDimSize(1);
    BlockShape lhs = BlockShape::get(dot.getLhsBlockAttr()),
               rhs = BlockShape::get(dot.getRhsBlockAttr());
    switch (getGranularity(dot)) {
    case Granularity::Tensor:
    case Granularity::Row:
      return true;
    case Granularity::Block:
      // cuBLASLt reads scales in groups of four, and PyTorch pads none.
      return gpu.capability == 90 && lhs == BlockShape{1, 128} &&
             getElementTypeOrSelf(dot.getLhsScaleInv()).isF32() &&
             isMultiple(m, 4) &&
             (rhs.rows == 1 ? isMultiple(n, kSide) && isMultiple(k, 128)
                            : rhs.rows == 128 && isMultiple(n, 128) &&
                                  isMultiple(k, 4 * 128));
    case Granularity::Mx:
      return gpu.hasMx() && hasExponents(dot) && isMultiple(n, kSide) &&
             isMultiple(k, 32) && isE4M3(dot.getLhs()) && isE4M3(dot.getRhs());
    }
    llvm_unreachable("unknown granularity");
  }

  StringRef getName(DotOp dot) const override {
    return dot.getGroups() ? "CUTLASS" : Library::getName(dot);
  }

  Value call(HostBuilder &b, DotOp dot) override {
    if (dot.getGroups())
      return callGrouped(b, dot);
    Value lhs = dot.getLhs(), rhs = padRows(b, dot.getRhs(), kSide),
          left = dot.getLhsScaleInv(), right = dot.getRhsScaleInv();
    Type element = dot.getType().getElementType();
    auto multiply = [&](Value first, Value second,
                        ArrayRef<int64_t> transposed) {
      return trim(b,
                  callTorchProduct(b, {lhs, rhs, first, second}, transposed,
                                   dot.getSplitAccumulator(), element),
                  dot);
    };
    switch (getGranularity(dot)) {
    case Granularity::Tensor:
      return multiply(left, right, {});
    case Granularity::Row: {
      // PyTorch's own product with row scales takes fewer types, and the next
      // cast can apply the scales as it reads.
      Value one = b.constant(DenseElementsAttr::get(
          RankedTensorType::get({}, b.getF32Type()), 1.0f));
      element = getUnscaledType(dot);
      return applyScales(b, multiply(one, one, {}), dot);
    }
    case Granularity::Block:
      // Scales of single rows are read with K first. A cast can write them so.
      if (BlockShape::get(dot.getRhsBlockAttr()).rows == 1)
        return multiply(transpose(b, left), transpose(b, right), {2});
      return multiply(transpose(b, left), right, {2, 3});
    case Granularity::Mx:
      return multiply(
          swizzle(b, getRowExponents(b, left, lhs, dot.getLhsBlockAttr())),
          swizzle(b, getRowExponents(b, right, rhs, dot.getRhsBlockAttr())),
          {});
    }
    llvm_unreachable("unknown granularity");
  }

private:
  /// `aten._scaled_grouped_mm` has a scale for each row and column, and no
  /// other types. Its form for wgrad may leave an empty group unwritten.
  bool hasGrouped(DotOp dot) const {
    auto isFlat = [](DenseI64ArrayAttr block) {
      return BlockShape::get(block).rows <= 1;
    };
    return gpu.capability == 90 && dot.hasGroupedRows() &&
           getGranularity(dot) <= Granularity::Row &&
           isFlat(dot.getLhsBlockAttr()) && isFlat(dot.getRhsBlockAttr()) &&
           isE4M3(dot.getLhs()) && isE4M3(dot.getRhs()) &&
           dot.getType().getElementType().isBF16() &&
           isMultiple(dot.getType().getDimSize(1), kSide) &&
           typeOf(dot.getGroups()).getDimSize(0) < 1024;
  }

  static Value callGrouped(HostBuilder &b, DotOp dot) {
    Size rows = b.getSizes(dot.getLhs()).front(), one = b.getIndexAttr(1);
    RowGroups groups(b, dot.getGroups(), rows);
    Value left = dot.getLhsScaleInv();
    if (!dot.getLhsBlock())
      left = b.take(left, groups.findGroups());
    Sizes columns = b.getSizes(dot.getRhs());
    columns.back() = one;
    Value right = b.reshape(b.broadcast(dot.getRhsScaleInv(), columns),
                            ArrayRef(columns).drop_back());
    // It leaves the rows of the last group unwritten.
    return groups.clearLast(callTorchGroupedProduct(
        b,
        {dot.getLhs(), dot.getRhs(), b.reshape(left, ArrayRef(rows)), right,
         dot.getGroups()},
        dot.getSplitAccumulator(), dot.getType()));
  }

  static bool isE4M3(Value codes) {
    return getFormat(codes.getType()) == Format::E4M3;
  }

  static Value transpose(HostBuilder &b, Value scales) {
    if (auto earlier = scales.getDefiningOp<TransposeOp>())
      return earlier.getInput();
    return TransposeOp::create(b, scales);
  }

  /// Tensor cores read exponents in tiles of 128 rows and 4 columns, in which
  /// rows that are 32 apart lie together.
  static Value swizzle(HostBuilder &b, Value bytes) {
    Sizes sizes = b.getSizes(bytes);
    Size down = b.divideCeil(sizes[0], 128), across = b.divideCeil(sizes[1], 4),
         four = b.getIndexAttr(4);
    Sizes padded{roundUp(b, sizes[0], 128), roundUp(b, sizes[1], 4)};
    Value tiles = b.reshape(b.pad(bytes, padded),
                            {down, four, b.getIndexAttr(32), across, four});
    tiles = b.transpose(tiles, {0, 3, 2, 1, 4});
    return b.bitcast(b.reshape(tiles, Sizes{b.multiply(padded)}),
                     b.getF8E8M0Type());
  }

  Gpu gpu;
};
} // namespace

std::unique_ptr<Library> Library::get(StringRef name, Gpu gpu, const Host &host,
                                      ModuleOp module) {
  if (name == "torch")
    return std::make_unique<Torch>(gpu);
  return std::make_unique<Xla>(gpu, host, module);
}
