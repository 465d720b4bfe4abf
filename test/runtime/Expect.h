#ifndef FP8RT_TEST_EXPECT_H
#define FP8RT_TEST_EXPECT_H

#include "fp8rt/status.h"
#include <gtest/gtest.h>

/// Frees `status`.
inline testing::AssertionResult failsWith(Fp8Status *status, Fp8StatusCode code,
                                          const std::string &words) {
  Fp8StatusCode actual = fp8StatusGetCode(status);
  std::string message = fp8StatusGetMessage(status);
  fp8StatusDestroy(status);
  if (actual == code && message.find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "code " << actual << ": " << message;
}

inline testing::AssertionResult succeeds(Fp8Status *status) {
  return failsWith(status, FP8_OK, "");
}

#endif // FP8RT_TEST_EXPECT_H
