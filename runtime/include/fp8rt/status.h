// How libfp8rt reports failure. It never prints, aborts or throws.

#ifndef FP8RT_STATUS_H
#define FP8RT_STATUS_H

#define FP8_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum Fp8StatusCode {
  FP8_OK = 0,
  /// The call's arguments, or the data that they hold, are malformed.
  FP8_INVALID_ARGUMENT = 1,
  /// Well-formed state that belongs to another graph or recipe.
  FP8_MISMATCH = 2,
  /// A newer format, or code for a device that is not this one.
  FP8_UNSUPPORTED = 3,
  /// A file could not be read or written.
  FP8_IO_ERROR = 4,
  /// The driver or the system is missing something, or refused.
  FP8_UNAVAILABLE = 5,
} Fp8StatusCode;

/// A failure. Functions that can fail return NULL on success, and otherwise a
/// status for the caller to free with fp8StatusDestroy.
typedef struct Fp8Status Fp8Status;

/// FP8_OK for NULL.
FP8_API Fp8StatusCode fp8StatusGetCode(const Fp8Status *status);
/// Names the cause. The text lives as long as `status`; it is empty for NULL.
FP8_API const char *fp8StatusGetMessage(const Fp8Status *status);
/// Accepts NULL.
FP8_API void fp8StatusDestroy(Fp8Status *status);

#ifdef __cplusplus
}
#endif

#endif // FP8RT_STATUS_H
