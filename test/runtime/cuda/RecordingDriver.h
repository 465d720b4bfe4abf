// A libcuda.so.1 for tests, which hands every call to one function. Its names
// and prototypes come from NVIDIA's cuda.h, so a caller that declares them
// wrongly shows. test/python/support/recording_driver.py gives the calls their
// meaning.

#ifndef FP8RT_TEST_RECORDINGDRIVER_H
#define FP8RT_TEST_RECORDINGDRIVER_H

#include <cstddef>
#include <cstdint>

extern "C" {

/// Gets a call's symbol and its arguments, each widened, and gives a CUresult.
using RecordingHandler = int (*)(const char *name, const uint64_t *arguments,
                                 size_t count);

/// With no handler, every call answers that there is no device.
void recordingSetHandler(RecordingHandler handler);
int recordingForward(const char *name, const uint64_t *arguments, size_t count);
}

template <typename... Arguments>
int forwardCall(const char *name, Arguments... arguments) {
  // The last entry only keeps the array from being empty.
  const uint64_t widened[] = {(uint64_t)arguments..., 0};
  return recordingForward(name, widened, sizeof...(arguments));
}

#endif // FP8RT_TEST_RECORDINGDRIVER_H
