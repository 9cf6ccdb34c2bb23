import http from "node:http";
import http2 from "node:http2";
import { text } from "node:stream/consumers";
import { createEndpointHandler, service } from "@restatedev/restate-sdk";
import { agent, order } from "./work.ts";

const post = (url, value) =>
  new Promise((resolve, reject) =>
    http
      .request(url, { method: "POST" }, (reply) => resolve(text(reply)))
      .on("error", reject)
      .end(String(value)),
  );
const awakeables = new Map();

const bench = service({
  name: "bench",
  handlers: {
    async steps(ctx, n) {
      let total = 0;
      for (let step = 0; step < n; step++) total = await ctx.run("add", () => total + 1);
      return total;
    },
    async effects(ctx, url) {
      const replies = [];
      for (const value of [1, 2, 3]) replies.push(await ctx.run("post", () => post(url, value)));
      return replies;
    },
    work(ctx, { kind, url, input }) {
      const approval = () => {
        const { id, promise } = ctx.awakeable();
        return { address: id, wait: () => promise };
      };
      return { order, agent }[kind]({ step: (name, body) => ctx.run(name, body), approval }, url, input);
    },
    async wait(ctx, id) {
      const awakeable = ctx.awakeable();
      awakeables.set(id, awakeable.id);
      return await awakeable.promise;
    },
  },
});

// Tells the driver that a run is parked, and how to wake it.
http
  .createServer((request, response) => response.end(JSON.stringify(awakeables.get(request.url.slice(1)))))
  .listen(9081, "127.0.0.1");
http2.createServer(createEndpointHandler({ services: [bench] })).listen(9080, "127.0.0.1");
