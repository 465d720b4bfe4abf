// The public headers are C, and their functions link without mangling.

#include "fp8rt/file.h"
#include "fp8rt/kernel.h"
#include "fp8rt/module.h"
#include "fp8rt/report.h"
#include "fp8rt/state.h"
#include "fp8rt/status.h"
#include "fp8rt/step.h"
#include "fp8rt/xla.h"

int main(void) {
  Fp8State *state;
  Fp8Status *status = fp8StateCreate("{", 1, &state);
  Fp8StatusCode code = fp8StatusGetCode(status);
  fp8StatusDestroy(status);
  fp8KernelDestroy(NULL);
  return code == FP8_INVALID_ARGUMENT && !state ? 0 : 1;
}
