// Trains the layer of ../sgd.mlir, with neither LLVM nor Python.
// Usage: train <step.so> <scales.safetensors>

#include <fp8rt/step.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRows = 64, kInputs = 32, kOutputs = 16, kSteps = 20 };

static void check(Fp8Status *status) {
  if (!status)
    return;
  fprintf(stderr, "train: %s\n", fp8StatusGetMessage(status));
  fp8StatusDestroy(status);
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: train <step.so> <scales.safetensors>\n");
    return 2;
  }
  Fp8Step *step;
  check(fp8StepLoad(argv[1], &step));

  // The task: copy the first half of each row.
  static float w[kInputs][kOutputs], x[kRows][kInputs], y[kRows][kOutputs];
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kInputs; ++j)
      x[i][j] = (float)((i + 1) * (j + 1) % 67) / 33 - 1;
    for (int j = 0; j < kOutputs; ++j)
      y[i][j] = x[i][j];
  }
  float rate = 0.01f;
  Fp8Buffer arguments[] = {{w, (int64_t[]){kInputs, kOutputs}, 2},
                           {x, (int64_t[]){kRows, kInputs}, 2},
                           {y, (int64_t[]){kRows, kOutputs}, 2},
                           {&rate, NULL, 0}};

  for (int i = 1; i <= kSteps; ++i) {
    Fp8Buffer results[2];
    check(fp8StepRun(step, arguments, 4, results, 2));
    printf("step %d: loss %.9g\n", i, *(const float *)results[0].data);
    arguments[0] = results[1];
  }

  if (fp8StepGetState(step))
    check(fp8StateSave(fp8StepGetState(step), argv[2]));
  fp8StepDestroy(step);
}
