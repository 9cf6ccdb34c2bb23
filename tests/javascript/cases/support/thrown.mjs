/** Returns what `call` gives, or a field of the error that it throws. */
export function thrown(call, field = "name") {
  try {
    return call();
  } catch (error) {
    return error[field];
  }
}
