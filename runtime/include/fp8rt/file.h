// Writing files, and the checksum of a compiled module (docs/formats.md).

#ifndef FP8RT_FILE_H
#define FP8RT_FILE_H

#include "fp8rt/status.h"
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Replaces the file atomically, as every writer of this library does. It keeps
/// its mode, and a link stays a link. With `isPrivate`, whatever is at `path`
/// gives way to a file that only its user may read. Fails with FP8_IO_ERROR.
FP8_API Fp8Status *fp8FileReplace(const char *path, const void *contents,
                                  size_t size, bool isPrivate);

/// Replaces the file by a module's text and its checksum.
FP8_API Fp8Status *fp8FileSaveModule(const char *path, const char *text,
                                     size_t size);

/// Fails with FP8_INVALID_ARGUMENT if a module's text has a checksum that it
/// does not fit.
FP8_API Fp8Status *fp8FileCheckModule(const char *text, size_t size);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_FILE_H
