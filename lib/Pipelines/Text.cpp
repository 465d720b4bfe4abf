#include "fp8/Pipelines/Text.h"
#include "Nesting.h"
#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Files/Checksum.h"
#include "fp8/Host/Foreign.h"
#include "fp8/Support/System.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;
using namespace mlir::fp8;

static bool isBinary(StringRef content) { return isBytecode({content, ""}); }

/// For each line that seems to start an op: the text from its name on, with the
/// quote of the generic syntax.
static auto listOps(StringRef text) {
  auto skipResults = [](StringRef line) {
    line = line.ltrim();
    return line.starts_with("%") ? line.split('=').second.ltrim() : line;
  };
  return llvm::make_filter_range(
      llvm::map_range(llvm::split(text, '\n'), skipResults), [](StringRef op) {
        // A line may also start with an attribute, or with a resource's key.
        op.consume_front("\"");
        StringRef rest = op.drop_while(
            [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
        StringRef next = rest.ltrim("\" \r").take_front();
        return rest.size() < op.size() && !rest.starts_with(":") &&
               !StringRef("=,}").contains(next);
      });
}

/// The dialect of an op in custom syntax; empty for one in generic syntax.
static StringRef getCustomDialect(StringRef op) {
  StringRef name =
      op.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  return op.drop_front(name.size()).starts_with(".") ? name : "";
}

static llvm::Error convertWithJaxlib(std::string &content, StringRef name) {
  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  std::string from = *folder / "input", to = *folder / "output";
  if (llvm::Error error = writeFile(from, content))
    return error;
  if (llvm::Error error = runPython("fp8opt._convert", {from, to, name}))
    return makeError("cannot read '{0}' with jaxlib: {1}", name,
                     toString(std::move(error)));
  return readFile(to).moveInto(content);
}

llvm::Error fp8::prepareInput(std::string &content, StringRef name) {
  decodeText(content);
  if (files::isDamaged(content))
    return makeError("cannot read '{0}': {1}", name, files::kDamagedModule);
  if (!isBinary(content))
    if (llvm::Error error = checkNesting(content))
      return makeError("{0}:{1}", name, toString(std::move(error)));
  // Only jaxlib reads StableHLO's bytecode, and its names with no quotes.
  bool needsJaxlib = isBinary(content) &&
                     StringRef(content).take_front(64).contains("StableHLO");
  std::string foreign;
  for (StringRef op : listOps(isBinary(content) ? "" : StringRef(content))) {
    needsJaxlib |=
        llvm::is_contained({"stablehlo", "chlo", "sdy"}, getCustomDialect(op));
    op.consume_front("\"");
    // MLIR has the passes that lower TOSA, and the user may be running those.
    // Of all torch ops, those that wrap ONNX decide on the command.
    if ((foreign.empty() && !op.starts_with("tosa.")) ||
        op.starts_with("torch.operator \"onnx."))
      foreign = describeForeignOp(op);
  }
  if (!foreign.empty())
    return makeError("'{0}' holds {1}", name, foreign);
  if (needsJaxlib)
    if (llvm::Error error = convertWithJaxlib(content, name))
      return error;
  spellOutBooleans(content);
  return llvm::Error::success();
}

StringRef fp8::findUnknownSyntax(StringRef text,
                                 const DialectRegistry &registry) {
  for (StringRef op : listOps(isBinary(text) ? "" : text))
    if (StringRef dialect = getCustomDialect(op);
        !dialect.empty() && !registry.getDialectAllocator(dialect) &&
        dialect != "builtin")
      return dialect;
  return "";
}

/// The elements as nested lists; empty unless `type` is a tensor of i1 that
/// fits.
static std::string listBooleans(StringRef hex, StringRef type) {
  SmallVector<uint64_t> shape;
  uint64_t count = 1;
  while (!type.consumeInteger(10, shape.emplace_back()) &&
         type.consume_front("x"))
    count = llvm::SaturatingMultiply(count, shape.back());
  shape.pop_back();
  std::string bytes, list;
  // Each element may open and close a list for every axis.
  constexpr size_t kMaxRank = 64;
  if (!type.starts_with("i1>") || count == 0 || shape.size() > kMaxRank ||
      !llvm::tryGetFromHex(hex, bytes) ||
      (bytes.size() != count && bytes.size() != llvm::divideCeil(count, 8)))
    return list;

  // The number of lists that start at element i.
  auto getDepth = [&](uint64_t i) {
    size_t depth = 0;
    for (; depth < shape.size() && i % shape.rbegin()[depth] == 0; ++depth)
      i /= shape.rbegin()[depth];
    return depth;
  };
  for (uint64_t i = 0; i < count; ++i) {
    bool isSet = bytes.size() == count ? bytes[i] : bytes[i / 8] >> i % 8 & 1;
    list.append(i > 0, ',')
        .append(getDepth(i), '[')
        .append(1, isSet ? '1' : '0');
    list.append(getDepth(i + 1), ']');
  }
  return list;
}

void fp8::spellOutBooleans(std::string &text) {
  if (isBinary(text))
    return;
  constexpr StringLiteral open = "dense<\"0x", close = "\"> : tensor<";
  std::string changed;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find(open, at)) != std::string::npos;) {
    at += open.size();
    StringRef hex = StringRef(text).slice(at, text.find('"', at));
    StringRef type = StringRef(text).drop_front(at + hex.size());
    std::string list = type.consume_front(close) ? listBooleans(hex, type) : "";
    if (list.empty())
      continue;
    changed.append(text, copied, at - strlen("\"0x") - copied).append(list);
    copied = at + hex.size() + 1;
  }
  if (copied > 0)
    text = changed.append(text, copied);
}

void fp8::finishOutput(std::string &text) {
  spellOutBooleans(text);
  // Earlier stages are there to be edited.
  if (!isBinary(text) && StringRef(text).contains((kVersionAttr + " = ").str()))
    files::addChecksum(text);
}

bool fp8::isTruncated(StringRef text) {
  return !isBinary(text) && (text.trim().empty() || isLeftOpen(text));
}
