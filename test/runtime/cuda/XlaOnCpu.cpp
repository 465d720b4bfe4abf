// Lets XLA on the CPU call libfp8rt's handler for GPUs, by adding what XLA does
// only on a GPU: a current context, a stream and the initialize stage.

#include "RecordingDriver.h"
#include <cfenv>
#include <cstring>
#include <vector>
#include <xla/ffi/api/c_api.h>

static XLA_FFI_Handler *realHandler;

static XLA_FFI_Error *getStream(XLA_FFI_Stream_Get_Args *args) {
  forwardCall("xlaGetStream", &args->stream);
  return nullptr;
}

static void announceImage(const XLA_FFI_Attrs &attrs) {
  for (int64_t i = 0; i < attrs.size; ++i) {
    if (attrs.types[i] != XLA_FFI_AttrType_STRING)
      continue;
    const auto *text = static_cast<XLA_FFI_ByteSpan *>(attrs.attrs[i]);
    forwardCall("xlaInstantiate", text->ptr, text->len);
  }
}

static XLA_FFI_Error *execute(XLA_FFI_CallFrame frame) {
  // A newer XLA has a longer table than our header declares.
  std::vector<XLA_FFI_Api> api(frame.api->struct_size / sizeof(XLA_FFI_Api) +
                               1);
  std::memcpy(api.data(), frame.api, frame.api->struct_size);
  api[0].XLA_FFI_Stream_Get = getStream;
  frame.api = api.data();

  forwardCall("xlaActivate");
  frame.stage = XLA_FFI_ExecutionStage_INITIALIZE;
  if (XLA_FFI_Error *error = realHandler(&frame))
    return error;
  forwardCall("xlaExecute");
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;

  // XLA's threads flush subnormals, which an interpreted kernel must not.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  XLA_FFI_Error *error = realHandler(&frame);
  std::fesetenv(&environment);
  return error;
}

extern "C" void recordingSetXlaHandler(XLA_FFI_Handler *handler) {
  realHandler = handler;
}

extern "C" XLA_FFI_Error *recordingXlaLaunch(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start &&
      frame->extension_start->type == XLA_FFI_Extension_Metadata)
    return realHandler(frame);
  if (frame->stage == XLA_FFI_ExecutionStage_EXECUTE)
    return execute(*frame);
  announceImage(frame->attrs);
  return realHandler(frame);
}
