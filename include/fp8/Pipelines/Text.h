// Between the files that the fronts write and read, and MLIR 22's parser and
// printer.

#ifndef FP8_PIPELINES_TEXT_H
#define FP8_PIPELINES_TEXT_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/Error.h"

namespace mlir::fp8 {

/// Makes the content of the file `name` a module that MLIR can parse. StableHLO
/// in its custom syntax or as portable bytecode goes through jaxlib.
llvm::Error prepareInput(std::string &content, StringRef name);

/// A dialect that `registry` lacks, and whose custom syntax `text` uses; or
/// empty.
StringRef findUnknownSyntax(StringRef text, const DialectRegistry &registry);

/// Writes boolean constants as lists. In hexadecimal, MLIR 22 has a bit for
/// each element and later versions have a byte, so neither reads the other's.
void spellOutBooleans(std::string &text);

/// Readies printed text for other readers. A compiled module gets a checksum.
void finishOutput(std::string &text);

/// A pass that prints its op to `os` as JSON, for a front that has no MLIR.
std::unique_ptr<Pass> createListOps(raw_ostream &os);
/// A last pass that has locations printed if later passes need their names.
std::unique_ptr<Pass> createKeepNames();

/// Whether the text stops before its module does.
bool isTruncated(StringRef text);

} // namespace mlir::fp8

#endif // FP8_PIPELINES_TEXT_H
