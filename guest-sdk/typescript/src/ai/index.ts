/**
 * Makes the agents of the AI SDK, the package `ai` in version 6 or 7, durable.
 *
 * The AI SDK's own loop runs as handler code. Each call of a model is a step, and so is each call of a tool.
 */

export { Conversation, type SavedConversation } from "./conversation.ts";
export { type DurableOptions, durable } from "./durable.ts";
export { attemptOf } from "./tools.ts";
