/* Prints y for a fixed x, for compilers.sh. */
#include <stdio.h>

#include "net.h"

int main(void) {
  static float x[NET_IN_X_ELEMENTS], y[NET_OUT_Y_ELEMENTS];
  for (int i = 0; i < NET_IN_X_ELEMENTS; ++i) x[i] = (float)(i * 37 % 101) / 50 - 1;
  if (net_run(x, y) != 0) return 1;
  for (int i = 0; i < NET_OUT_Y_ELEMENTS; ++i) printf("%.8f\n", (double)y[i]);
  return 0;
}
