// Errors, files and child processes.

#ifndef FP8_SUPPORT_SYSTEM_H
#define FP8_SUPPORT_SYSTEM_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp8 {

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// The candidate closest to a misspelt `name`; empty if none is close.
StringRef findNearest(StringRef name, ArrayRef<StringRef> candidates);

llvm::Expected<std::string> readFile(const Twine &path);
/// Drops a byte order mark, and converts UTF-16 that has one to UTF-8. Editors
/// and shells on Windows write these.
void decodeText(std::string &text);
/// Replaces `path` atomically.
llvm::Error writeFile(const Twine &path, StringRef content);

/// While one exists, the outputs of a run wait in it, so that a run which fails
/// replaces none. A process has at most one.
class HeldOutputs {
public:
  HeldOutputs();
  HeldOutputs(const HeldOutputs &) = delete;
  ~HeldOutputs();

  /// Writes at once if nothing holds the outputs, as in another tool's plugin.
  static llvm::Error add(StringRef path, StringRef content);
  llvm::Error write() const;

private:
  SmallVector<std::pair<std::string, std::string>> outputs;
};

/// A private folder that is removed with its contents.
class ScratchFolder {
public:
  static llvm::Expected<ScratchFolder> create();
  ScratchFolder(ScratchFolder &&other) : path(std::move(other.path)) {
    other.path.clear();
  }
  ~ScratchFolder();

  StringRef getPath() const { return path; }
  std::string operator/(const Twine &name) const {
    return (path + "/" + name).str();
  }

private:
  ScratchFolder() = default;
  SmallString<128> path;
};

/// Runs a program without a shell. The error holds what it wrote to stderr.
llvm::Error runProgram(StringRef program, ArrayRef<StringRef> arguments);
/// Runs `python -m module` with the Python named by $FP8_PYTHON, or else the
/// one that the build was configured with.
llvm::Error runPython(StringRef module, ArrayRef<StringRef> arguments);

} // namespace mlir::fp8

#endif // FP8_SUPPORT_SYSTEM_H
