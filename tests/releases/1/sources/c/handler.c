// Uses all of stepwell.h.

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stepwell.h"

#define HOUR_MS (60 * 60 * 1000)

static stepwell_result charge(stepwell_attempt attempt, void *order) {
  if (attempt.number == 1) return stepwell_fail("busy", "try again", true);
  return stepwell_ok("[%s, %u, %d]", (const char *)order, attempt.number, strlen(attempt.key) > 0);
}

static stepwell_result refuse(stepwell_attempt attempt, void *unused) { return stepwell_fail("refused", "no", false); }

stepwell_result stepwell_handler(const char *input) {
  stepwell_result paid = stepwell_step("charge", charge, (void *)input, "{\"attempts\": 2}");
  if (!paid.json) return paid;
  stepwell_result failure = stepwell_step("refuse", refuse, NULL, NULL);
  stepwell_result approval = stepwell_wait_for_event("ask", "approval", STEPWELL_FOREVER, "{\"prompt\": \"Ship it?\"}");
  stepwell_result notes = stepwell_take_events("notes", "note", 5, NULL);
  stepwell_result missing = stepwell_wait_for_event("never", "never", HOUR_MS, NULL);
  stepwell_free(stepwell_sleep("pause", HOUR_MS, NULL));
  stepwell_free(stepwell_publish("shipped", "\"lamp\"", NULL));
  stepwell_result patched = stepwell_patched("new");
  uint32_t drawn;
  if (getentropy(&drawn, sizeof drawn) != 0) return stepwell_fail("random", "there are no random bytes", false);
  return stepwell_ok(
      "{\"paid\": %s, \"failure\": [\"%s\", \"%s\", %d], \"events\": [%s, %s, \"%s\"], \"patched\": %s, "
      "\"now\": %lld, \"random\": %u}",
      paid.json, failure.code, failure.message, failure.retryable, approval.json, notes.json, missing.code,
      patched.json, (long long)time(NULL), drawn);
}
