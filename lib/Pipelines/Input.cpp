// Reads the forms of StableHLO that only StableHLO's own library can parse.

#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Support/System.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;
using namespace mlir::fp8;
using llvm::MemoryBuffer;

/// Whether a line starts an op of a host dialect with no quotes around its
/// name.
static bool hasCustomSyntax(StringRef text) {
  return llvm::any_of(llvm::split(text, '\n'), [](StringRef line) {
    if (line = line.ltrim(); line.starts_with("%"))
      line = line.split('=').second.ltrim();
    return line.starts_with("stablehlo.") || line.starts_with("chlo.") ||
           line.starts_with("sdy.");
  });
}

/// Editors and shells on Windows add a byte order mark, or write UTF-16.
static std::unique_ptr<MemoryBuffer>
decode(std::unique_ptr<MemoryBuffer> input) {
  StringRef text = input->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes) && bytes.size() % 2 == 0 &&
      llvm::convertUTF16ToUTF8String(bytes, converted))
    text = converted;
  else if (!text.consume_front("\xEF\xBB\xBF"))
    return input;
  return MemoryBuffer::getMemBufferCopy(text, input->getBufferIdentifier());
}

llvm::Expected<std::unique_ptr<MemoryBuffer>>
fp8::prepareInput(std::unique_ptr<MemoryBuffer> input) {
  input = decode(std::move(input));
  StringRef content = input->getBuffer(), name = input->getBufferIdentifier();
  if (isBytecode(*input) ? !content.take_front(64).contains("StableHLO")
                         : !hasCustomSyntax(content))
    return input;

  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  std::string from = *folder / "input", to = *folder / "output";
  if (llvm::Error error = writeFile(from, content))
    return error;
  if (llvm::Error error = runPython("fp8opt._convert", {from, to, name}))
    return makeError("cannot read '{0}' with jaxlib: {1}", name,
                     toString(std::move(error)));
  llvm::Expected<std::string> generic = readFile(to);
  if (!generic)
    return generic.takeError();
  return MemoryBuffer::getMemBufferCopy(*generic, name);
}
