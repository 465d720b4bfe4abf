// The one writer of files, for the compiler, the runtime and Python alike.

#ifndef FP8_FILES_REPLACE_H
#define FP8_FILES_REPLACE_H

#include <optional>
#include <string>
#include <string_view>

namespace mlir::fp8::files {

enum class Purpose {
  /// Can be made again, so it waits for the disk only if it replaces a file.
  Output,
  /// Is on the disk on return.
  Checkpoint,
  /// Is for its user alone, whatever was at its path. No link is followed.
  Private,
};

/// New contents beside a file. With one for each, several files are written in
/// full before any is replaced. Its functions return a message if they fail.
class Draft {
public:
  Draft(std::string path, Purpose purpose)
      : path(std::move(path)), purpose(purpose) {}
  Draft(const Draft &) = delete;
  ~Draft();

  [[nodiscard]] std::optional<std::string> write(std::string_view contents);
  [[nodiscard]] std::optional<std::string> commit();

private:
  std::string fail(const std::string &reason) const;

  std::string path, target, draft;
  Purpose purpose;
  bool syncs = false;
};

/// After a failure or a crash at any point, `path` holds the old contents or
/// the new. A file keeps its mode, and a link stays a link. Empty contents
/// replace no others. Returns a message if it fails.
[[nodiscard]] std::optional<std::string>
replace(const std::string &path, std::string_view contents, Purpose purpose);

} // namespace mlir::fp8::files

#endif // FP8_FILES_REPLACE_H
