#include "Error.h"

struct Fp8Status {
  Fp8StatusCode code;
  std::string message;
};

/// Made ahead, since it is needed when nothing more can be allocated.
static Fp8Status outOfMemory{FP8_UNAVAILABLE, "out of memory"};

Fp8Status *fp8rt::statusOfCurrentException() noexcept {
  try {
    try {
      throw;
    } catch (const Error &error) {
      return new Fp8Status{error.code, error.what()};
    } catch (const std::bad_alloc &) {
      return &outOfMemory;
    } catch (const std::exception &error) {
      return new Fp8Status{FP8_INVALID_ARGUMENT, error.what()};
    }
  } catch (...) {
    return &outOfMemory;
  }
}

Fp8StatusCode fp8StatusGetCode(const Fp8Status *status) {
  return status ? status->code : FP8_OK;
}

const char *fp8StatusGetMessage(const Fp8Status *status) {
  return status ? status->message.c_str() : "";
}

void fp8StatusDestroy(Fp8Status *status) {
  if (status != &outOfMemory)
    delete status;
}
