// Write a Stepwell handler in C. Each call here blocks until its result is there.
// For operations side by side, and for the rest of the WIT, call `bindings.h` directly.

#ifndef STEPWELL_H
#define STEPWELL_H

#include <stdbool.h>
#include <stdint.h>

// Either JSON text or a failure. Whoever holds a result owns its strings.
typedef struct {
  char *json;  // NULL if it failed
  char *code;
  char *message;
  bool retryable;
} stepwell_result;

typedef struct {
  uint32_t number;  // counts from 1
  const char *key;  // the same on every attempt of this step, and on no other
} stepwell_attempt;

typedef stepwell_result stepwell_body(stepwell_attempt attempt, void *argument);

// Define this. `input` is JSON.
// A failure with the code "bug" or "invalid-option" blocks the run, and any other ends it.
stepwell_result stepwell_handler(const char *input);

// A result whose JSON is formatted as by printf, which does not escape strings.
__attribute__((format(printf, 1, 2))) stepwell_result stepwell_ok(const char *format, ...);
stepwell_result stepwell_fail(const char *code, const char *message, bool retryable);
void stepwell_free(stepwell_result result);

// `name` is the operation's name in the journal. `options` is NULL, or a JSON object with the keys that
// the WIT lists for that call.

// Runs `body` until it succeeds or is out of attempts. Handler code must not read what a body wrote to memory.
stepwell_result stepwell_step(const char *name, stepwell_body *body, void *argument, const char *options);
// Has a worker perform the task of that name, and gives its result. `input` is JSON.
stepwell_result stepwell_call(const char *task, const char *input, const char *options);

#define STEPWELL_FOREVER UINT64_MAX

// Gives the payload of the oldest event of that type, or fails with the code "wait-elapsed".
stepwell_result stepwell_wait_for_event(const char *name, const char *type, uint64_t timeout_ms, const char *options);
// Gives an array of the payloads that have arrived, at most `limit` of them, or with 0 the default.
stepwell_result stepwell_take_events(const char *name, const char *type, uint32_t limit, const char *options);
stepwell_result stepwell_sleep(const char *name, uint64_t duration_ms, const char *options);
// Hands `payload`, which is JSON, to the relays.
stepwell_result stepwell_publish(const char *topic, const char *payload, const char *options);

// Gives `false` if the run passed this point before the call was added, and otherwise `true`.
stepwell_result stepwell_patched(const char *name);

#endif
