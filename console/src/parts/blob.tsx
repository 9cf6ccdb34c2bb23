/** A blob's handle, with the ways to get at its bytes. */

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { download, open, url } from "../api.ts";
import type { BlobHandle } from "../types.ts";
import { count } from "../words.ts";
import { Problem } from "./basics.tsx";
import { Button, useCall } from "./button.tsx";

const PREVIEW_BYTES = 4096;
/** A file of any other type gets no ending, so that no handler can have a program or a page opened by a click. */
const ENDINGS = new Map([
  ["application/json", ".json"],
  ["application/pdf", ".pdf"],
  ["image/jpeg", ".jpg"],
  ["image/png", ".png"],
  ["text/csv", ".csv"],
  ["text/plain", ".txt"],
]);

export function BlobView({ blob: { $blob: id, bytes, type } }: { blob: BlobHandle }): VNode {
  const call = useCall();
  const [start, setStart] = useState<string>();
  const path = url`v1/blobs/${id}`;
  const preview = async (): Promise<void> => {
    const reply = await open(path, { headers: { range: `bytes=0-${PREVIEW_BYTES - 1}` } });
    setStart(await reply.text());
  };
  const name = `${id}${ENDINGS.get(type.split(";")[0] ?? "") ?? ""}`;
  return (
    <div class="blob">
      <div class="buttons">
        <Button tone="small" isOff={call.isBusy} onPress={() => call.run(() => download(path, name))}>
          Download
        </Button>
        {bytes > 0 && /^text\/|json|xml/.test(type) && (
          <Button tone="small" isOff={call.isBusy} onPress={() => call.run(preview)}>
            Preview
          </Button>
        )}
      </div>
      <Problem text={call.problem?.message} />
      {start !== undefined && <pre>{start}</pre>}
      {start !== undefined && bytes > PREVIEW_BYTES && (
        <p class="quiet">These are the first {count(PREVIEW_BYTES, "byte")}.</p>
      )}
    </div>
  );
}
