// Returns the payload of one `go` event.

import { handler } from "@stepwell/sdk";

export default handler(async (ctx) => (await ctx.waitForEvent("go")).payload);
