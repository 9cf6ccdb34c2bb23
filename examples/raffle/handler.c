// A raffle. It collects `ticket` events, whose payloads are anything that names a player, until a
// `draw` event or a day has passed. Then it gives one of the tickets.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stepwell.h"

#define DAY_MS (24 * 60 * 60 * 1000)

// Real randomness belongs in a body. The result is recorded, so a replay keeps the winner.
static stepwell_result draw(stepwell_attempt attempt, void *tickets) {
  return stepwell_ok("%u", arc4random_uniform(*(unsigned *)tickets));
}

static bool timed_out(stepwell_result result) { return !result.json && strcmp(result.code, "wait-elapsed") == 0; }

stepwell_result stepwell_handler(const char *input) {
  stepwell_result closing = stepwell_wait_for_event("entries", "draw", DAY_MS, "{\"prompt\": \"Draw now?\"}");
  if (!closing.json && !timed_out(closing)) return closing;

  // The tickets have waited in the mailbox.
  char **tickets = NULL;
  unsigned count = 0;
  for (;;) {
    stepwell_result batch = stepwell_take_events("next", "ticket", 1, NULL);
    if (!batch.json) return batch;
    if (strcmp(batch.json, "[]") == 0) break;
    tickets = reallocarray(tickets, count + 1, sizeof *tickets);
    tickets[count++] = strndup(batch.json + 1, strlen(batch.json) - 2);
    stepwell_free(batch);
  }
  if (count == 0) return stepwell_fail("no-tickets", "nobody sent a ticket before the draw", false);
  printf("drawing from %u tickets\n", count);

  stepwell_result drawn = stepwell_step("draw", draw, &count, "{\"attempts\": 1}");
  return drawn.json ? stepwell_ok("{\"winner\": %s}", tickets[atoi(drawn.json)]) : drawn;
}
