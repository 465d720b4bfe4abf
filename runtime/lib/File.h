// Whole files. Both functions throw Error.

#ifndef FP8RT_LIB_FILE_H
#define FP8RT_LIB_FILE_H

#include <string>
#include <string_view>

namespace fp8rt {

std::string readFile(const std::string &path);

/// After a crash at any point, `path` holds the old contents or the new.
void replaceFile(const std::string &path, std::string_view contents);

} // namespace fp8rt

#endif // FP8RT_LIB_FILE_H
