// Files. Everything here throws Error.

#ifndef FP8RT_LIB_FILE_H
#define FP8RT_LIB_FILE_H

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace fp8rt {

/// Reads a file in pieces, so that a huge one of the wrong kind costs nothing.
class InputFile {
public:
  explicit InputFile(const std::string &path);
  size_t getRemaining() const { return remaining; }
  /// The next `size` bytes, or as many as there are.
  std::string take(size_t size);

private:
  std::string path;
  std::unique_ptr<FILE, int (*)(FILE *)> file;
  size_t remaining;
};

std::string readFile(const std::string &path);

/// After a crash at any point, `path` holds the old contents or the new.
void replaceFile(const std::string &path, std::string_view contents);

} // namespace fp8rt

#endif // FP8RT_LIB_FILE_H
