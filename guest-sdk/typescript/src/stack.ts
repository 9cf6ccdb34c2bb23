/** Picks out of an error's stack what the journal keeps. */

/** Returns the frames, without the message. The stack of a failure that came from the host has no more than that. */
export function originalStack(stack: unknown): string | undefined {
  if (typeof stack !== "string") return undefined;
  if (stack.startsWith("at ")) return stack;
  const frames = stack.split("\n").filter((line) => line.startsWith("    at "));
  return frames.map((frame) => frame.trimStart()).join("\n") || undefined;
}
