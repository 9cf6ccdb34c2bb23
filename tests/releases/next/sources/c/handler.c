// Uses what stepwell.h gained in release 2.

#include <stddef.h>

#include "stepwell.h"

static stepwell_result price(stepwell_attempt attempt, void *unused) { return stepwell_ok("%d", 420); }

stepwell_result stepwell_handler(const char *input) {
  stepwell_result cents = stepwell_step("price", price, NULL, "{\"throttle\": \"shop\"}");
  if (!cents.json) return cents;
  stepwell_result printed = stepwell_call("print", input, "{\"queue\": \"backend\", \"attempts\": 2}");
  if (!printed.json) return printed;
  return stepwell_ok("[%s, %s]", cents.json, printed.json);
}
