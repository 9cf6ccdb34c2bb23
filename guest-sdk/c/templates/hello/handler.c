#include <stddef.h>

#include "stepwell.h"

// A step's result is recorded, so its body never runs again.
static stepwell_result greet(stepwell_attempt attempt, void *name) {
  return stepwell_ok("\"Hello, %s!\"", (const char *)name);
}

stepwell_result stepwell_handler(const char *input) {
  stepwell_result greeting = stepwell_step("greet", greet, "world", NULL);

  // This could be a week, with restarts in between.
  stepwell_free(stepwell_sleep("pause", 100, NULL));

  return greeting;
}
