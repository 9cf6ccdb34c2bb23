#define _GNU_SOURCE
#include "stepwell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings.h"

#define OP(name) stepwell_task_operations_##name

#define OPTIONS(text) &(OP(options_t)){text != NULL, lend(text ? text : "")}

typedef stepwell_task_types_failure_t failure;

static bindings_string_t lend(const char *text) { return (bindings_string_t){(uint8_t *)text, strlen(text)}; }

static char *copy(bindings_string_t text) { return strndup(text.len ? (const char *)text.ptr : "", text.len); }

static stepwell_result from_failure(failure *failed) {
  stepwell_result result = {NULL, copy(failed->code), copy(failed->message), failed->retryable};
  stepwell_task_types_failure_free(failed);
  return result;
}

static failure to_failure(stepwell_result result) {
  return (failure){.code = lend(result.code), .message = lend(result.message), .retryable = result.retryable};
}

stepwell_result stepwell_ok(const char *format, ...) {
  stepwell_result result = {0};
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&result.json, format, arguments) < 0) abort();
  va_end(arguments);
  return result;
}

stepwell_result stepwell_fail(const char *code, const char *message, bool retryable) {
  return (stepwell_result){NULL, strdup(code), strdup(message), retryable};
}

void stepwell_free(stepwell_result result) {
  free(result.json);
  free(result.code);
  free(result.message);
}

static void run_body(OP(attempt_t) *attempt, stepwell_body *body, void *argument) {
  char *key = copy(attempt->idempotency_key);
  stepwell_result result = body((stepwell_attempt){attempt->number, key}, argument);
  OP(result_json_failure_t) outcome = {.is_err = !result.json};
  if (result.json) {
    outcome.val.ok = lend(result.json);
  } else {
    outcome.val.err = to_failure(result);
  }
  OP(complete)(attempt->operation, &outcome);
  stepwell_free(result);
  free(key);
}

static stepwell_result from_events(OP(list_event_t) events, bool as_array) {
  if (!as_array && !events.len) return stepwell_fail("wait-elapsed", "no event came in time", false);
  if (!as_array) return (stepwell_result){.json = copy(events.ptr[0].payload)};
  stepwell_result result = {0};
  size_t length;
  FILE *array = open_memstream(&result.json, &length);
  fputc('[', array);
  for (size_t index = 0; index < events.len; index++) {
    bindings_string_t payload = events.ptr[index].payload;
    fprintf(array, "%s%.*s", index ? "," : "", (int)payload.len, payload.ptr);
  }
  fputc(']', array);
  fclose(array);
  return result;
}

// One operation is pending, so whatever `next` gives belongs to it.
static stepwell_result finish(stepwell_body *body, void *argument, bool as_array) {
  OP(progress_t) progress;
  failure failed;
  for (;;) {
    fflush(NULL);
    if (!OP(next)(&progress, &failed)) return from_failure(&failed);
    if (progress.tag == STEPWELL_TASK_OPERATIONS_PROGRESS_FINISHED) break;
    run_body(progress.val.execute.ptr, body, argument);
    OP(progress_free)(&progress);
  }
  OP(outcome_t) *outcome = &progress.val.finished.f1;
  if (outcome->tag == STEPWELL_TASK_OPERATIONS_OUTCOME_FAILED) return from_failure(&outcome->val.failed);
  stepwell_result result = outcome->tag == STEPWELL_TASK_OPERATIONS_OUTCOME_VALUE
                               ? (stepwell_result){.json = copy(outcome->val.value)}
                               : from_events(outcome->val.events, as_array);
  OP(progress_free)(&progress);
  return result;
}

stepwell_result stepwell_step(const char *name, stepwell_body *body, void *argument, const char *options) {
  bindings_string_t named = lend(name);
  uint64_t operation;
  failure failed;
  bool begun = OP(step)(&named, OPTIONS(options), &operation, &failed);
  return begun ? finish(body, argument, false) : from_failure(&failed);
}

stepwell_result stepwell_call(const char *task, const char *input, const char *options) {
  bindings_string_t named = lend(task), given = lend(input);
  uint64_t operation;
  failure failed;
  bool begun = OP(call)(&named, &given, OPTIONS(options), &operation, &failed);
  return begun ? finish(NULL, NULL, false) : from_failure(&failed);
}

stepwell_result stepwell_wait_for_event(const char *name, const char *type, uint64_t timeout_ms, const char *options) {
  bindings_string_t named = lend(name), awaited = lend(type);
  uint64_t operation, *timeout = timeout_ms == STEPWELL_FOREVER ? NULL : &timeout_ms;
  failure failed;
  bool begun = OP(wait_for_event)(&named, &awaited, timeout, OPTIONS(options), &operation, &failed);
  return begun ? finish(NULL, NULL, false) : from_failure(&failed);
}

stepwell_result stepwell_take_events(const char *name, const char *type, uint32_t limit, const char *options) {
  bindings_string_t named = lend(name), taken = lend(type);
  uint64_t operation;
  failure failed;
  bool begun = OP(take_events)(&named, &taken, limit ? &limit : NULL, OPTIONS(options), &operation, &failed);
  return begun ? finish(NULL, NULL, true) : from_failure(&failed);
}

stepwell_result stepwell_sleep(const char *name, uint64_t duration_ms, const char *options) {
  bindings_string_t named = lend(name);
  uint64_t operation;
  failure failed;
  bool begun = OP(sleep)(&named, duration_ms, OPTIONS(options), &operation, &failed);
  return begun ? finish(NULL, NULL, false) : from_failure(&failed);
}

stepwell_result stepwell_publish(const char *topic, const char *payload, const char *options) {
  bindings_string_t named = lend(topic), message = lend(payload);
  uint64_t operation;
  failure failed;
  bool begun = OP(publish)(&named, &message, OPTIONS(options), &operation, &failed);
  return begun ? finish(NULL, NULL, false) : from_failure(&failed);
}

stepwell_result stepwell_patched(const char *name) {
  bindings_string_t named = lend(name);
  bool is_new;
  failure failed;
  return OP(patched)(&named, &is_new, &failed) ? stepwell_ok(is_new ? "true" : "false") : from_failure(&failed);
}

// The bindings free what is returned here, and an instance serves one call.
bool exports_bindings_run(bindings_json_t *input, bindings_json_t *output, bindings_failure_t *failed) {
  stepwell_result result = stepwell_handler(copy(*input));
  fflush(NULL);
  if (result.json) {
    *output = lend(result.json);
  } else {
    *failed = to_failure(result);
  }
  return result.json != NULL;
}
