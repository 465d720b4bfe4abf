#ifndef FP8RT_LIB_ERROR_H
#define FP8RT_LIB_ERROR_H

#include "fp8rt/status.h"
#include <stdexcept>
#include <string>

namespace fp8rt {

/// Thrown inside the library, and turned into a status at its boundary.
struct Error : std::runtime_error {
  Error(Fp8StatusCode code, const std::string &message)
      : std::runtime_error(message), code(code) {}
  Fp8StatusCode code;
};

/// Checks the C API argument called `name`.
template <typename T>
T *notNull(T *pointer, const char *name) {
  if (!pointer)
    throw Error(FP8_INVALID_ARGUMENT, std::string(name) + " must not be NULL");
  return pointer;
}

/// The status for the exception that is being handled.
Fp8Status *statusOfCurrentException() noexcept;

/// Runs the body of a C API function.
template <typename Body>
Fp8Status *guarded(Body &&body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return statusOfCurrentException();
  }
}

} // namespace fp8rt

#endif // FP8RT_LIB_ERROR_H
