// Machine code that is loaded from memory.

#ifndef FP8RT_LIB_SHAREDOBJECT_H
#define FP8RT_LIB_SHAREDOBJECT_H

#include <memory>
#include <string>
#include <string_view>

namespace fp8rt {

class SharedObject {
public:
  /// dlopen maps a truncated file without complaint, and dies on reading it.
  static bool isWhole(std::string_view binary);

  /// `name` is for messages. Throws Error.
  SharedObject(std::string_view binary, const std::string &name);
  /// Null if it has no such symbol.
  void *find(const std::string &symbol) const;

private:
  std::unique_ptr<void, int (*)(void *)> handle;
};

} // namespace fp8rt

#endif // FP8RT_LIB_SHAREDOBJECT_H
