// The checksums of stored files (docs/formats.md).

#ifndef FP8_FILES_CHECKSUM_H
#define FP8_FILES_CHECKSUM_H

#include <cstdint>
#include <string>
#include <string_view>

namespace mlir::fp8::files {

/// zlib's CRC-32.
uint32_t updateCrc(uint32_t crc, std::string_view bytes);

/// Ends a module or a step library with a line that holds its checksum, in
/// place of any such line that it has.
void addChecksum(std::string &contents);

/// Whether `contents` end in such a line, and do not fit it.
bool isDamaged(std::string_view contents);

/// What to say of a module that is damaged.
constexpr char kDamagedModule[] =
    "it is damaged: its checksum does not match its contents. If you edited "
    "it, remove its last line, which holds the checksum";

} // namespace mlir::fp8::files

#endif // FP8_FILES_CHECKSUM_H
