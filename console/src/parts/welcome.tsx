import type { VNode } from "preact";
import { may, namespace, token } from "../session.ts";
import { shellWord } from "../words.ts";

/** What a namespace shows until it has a run. */
export function Welcome(): VNode {
  const words = ["stepwell run hello --url", shellWord(new URL(".", location.href).href.slice(0, -1))];
  if (namespace !== "default") words.push(`--namespace=${shellWord(namespace)}`);
  if (token.value) words.push("--token YOUR_TOKEN");
  return (
    <div class="empty">
      <h2>No runs yet</h2>
      {may("admin") ? (
        <>
          <p>Make a handler and run it. It shows up here as it starts.</p>
          <pre>{`stepwell new hello --lang typescript\n${words.join(" ")}`}</pre>
        </>
      ) : (
        <p>They show up here as they start.</p>
      )}
    </div>
  );
}
