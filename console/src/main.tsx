/** The frame around the pages: navigation, the token, and the state of the connection. */

import { render, type VNode } from "preact";
import { get, keepToken, namespace, needsToken, outage, token } from "./api.ts";
import { useLive } from "./live.ts";
import { Handlers } from "./pages/handlers.tsx";
import { Inbox } from "./pages/inbox.tsx";
import { RunPage } from "./pages/run.tsx";
import { Runs } from "./pages/runs.tsx";
import { fieldsOf } from "./parts/action.tsx";
import { Problem } from "./parts/basics.tsx";
import { link, queryOf, route } from "./route.ts";
import { useSignal } from "./signal.ts";
import type { List, Question } from "./types.ts";

const PAGES = new Map<string, (props: { query: URLSearchParams }) => VNode>([
  ["run", RunPage],
  ["inbox", Inbox],
  ["handlers", Handlers],
]);
const QUESTIONS_COUNTED = 20;

function Navigation({ page }: { page: string }): VNode {
  const inbox = useLive<List<Question>>(`v1/inbox?limit=${QUESTIONS_COUNTED}`, get, 5000).value;
  const to = (target: string, label: string, extra?: VNode | false): VNode => (
    <a href={link(target)} aria-current={(page === "run" ? "runs" : page) === target ? "page" : undefined}>
      {label}
      {extra}
    </a>
  );
  return (
    <nav aria-label="Pages">
      {to("runs", "Runs")}
      {to(
        "inbox",
        "Inbox",
        !!inbox?.items.length && (
          <span class="count">
            {inbox.items.length}
            {inbox.next && "+"}
          </span>
        ),
      )}
      {to("handlers", "Handlers")}
    </nav>
  );
}

function SignIn({ wasWrong }: { wasWrong: boolean }): VNode {
  return (
    <form class="card sign-in" onSubmit={(event) => keepToken(fieldsOf(event).token?.trim() ?? "")}>
      <h1>This host needs a token</h1>
      <p>
        Whoever runs it can make you one with <code>stepwell token create</code>. This browser keeps it until you sign
        out.
      </p>
      <label>
        Token
        <input name="token" type="password" autocomplete="current-password" required />
      </label>
      <Problem text={wasWrong ? "That token is wrong, or has been revoked." : ""} />
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}

function Console(): VNode {
  const [{ page, query }, trouble, isLocked, held] = [
    useSignal(route),
    useSignal(outage),
    useSignal(needsToken),
    useSignal(token),
  ];
  const Page = PAGES.get(page) ?? Runs;
  const changeNamespace = (event: SubmitEvent): void => {
    const target = link(page === "run" ? "runs" : page);
    location.href = `${location.pathname}${queryOf({ namespace: fieldsOf(event).namespace })}${target}`;
  };
  return (
    <>
      <header class="top">
        <a class="brand" href={link("runs")}>
          <img src="icon.svg" alt="" width={24} height={24} />
          <span>Stepwell</span>
        </a>
        {!isLocked && <Navigation key={held} page={page} />}
        <form onSubmit={changeNamespace}>
          <input name="namespace" aria-label="Namespace" placeholder="Namespace" defaultValue={namespace} />
          {held && (
            <button type="button" onClick={() => keepToken("")}>
              Sign out
            </button>
          )}
        </form>
      </header>
      <div role="alert">
        {trouble && <p class="outage">{trouble} This page catches up by itself when it is back.</p>}
      </div>
      <main>{isLocked ? <SignIn wasWrong={held !== ""} /> : <Page key={held} query={query} />}</main>
    </>
  );
}

render(<Console />, document.body);
