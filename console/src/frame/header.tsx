/** The top of every page: who is signed in, the namespace, and the navigation. */

import type { ComponentChildren, VNode } from "preact";
import { get } from "../api.ts";
import { useLive } from "../live.ts";
import { Button } from "../parts/button.tsx";
import { Dialog, openDialog } from "../parts/dialog.tsx";
import { Field, type Fields } from "../parts/fields.tsx";
import { link, route } from "../route.ts";
import { inNamespace, keepToken, may, namespace, token } from "../session.ts";
import type { Identity, List, Question } from "../types.ts";
import { PAGES } from "./pages.ts";

const QUESTIONS_COUNTED = 20;

export function Header({ children }: { children?: ComponentChildren }): VNode {
  return (
    <header class="top">
      <a class="brand" href={link("")}>
        <img src="icon.svg" alt="" width={24} height={24} />
        <span>Stepwell</span>
      </a>
      {children}
    </header>
  );
}

export function Account({ identity: { name, role, namespace: own } }: { identity: Identity }): VNode {
  const who = role ? `${name} (${role})` : name ? "The host’s token (all rights)" : "No token needed";
  return (
    <section class="account" aria-label="Signed in">
      <span class="quiet">{who}</span>
      {own === null ? (
        <Button tone="small" onPress={() => openDialog(<ChangeNamespace />)}>
          Namespace: {namespace}
        </Button>
      ) : (
        <span>Namespace: {own}</span>
      )}
      {token.value && (
        <Button tone="small" onPress={() => keepToken("")}>
          Sign out
        </Button>
      )}
    </section>
  );
}

function ChangeNamespace(): VNode {
  const change = async ({ name }: Fields): Promise<void> => {
    const { page } = route.value;
    location.href = inNamespace(name || "default", link(page === "run" ? "runs" : page));
  };
  return (
    <Dialog title="Go to another namespace" verb="Go" act={change}>
      <Field label="Namespace" name="name" placeholder="default" />
    </Dialog>
  );
}

export function Navigation({ page }: { page: string }): VNode {
  const path = may("read") ? `v1/inbox?limit=${QUESTIONS_COUNTED}` : null;
  const inbox = useLive<List<Question>>(path, get, { everyMs: 5000 }).value;
  const waiting = inbox?.items.length || inbox?.next ? `${inbox.items.length}${inbox.next ? "+" : ""}` : "";
  return (
    <nav aria-label="Pages">
      {PAGES.filter(({ label, needs }) => label && may(needs)).map(({ name, label }) => (
        <a key={name} href={link(name)} aria-current={(page === "run" ? "runs" : page) === name ? "page" : undefined}>
          {label}
          {name === "inbox" && <span class="count">{waiting}</span>}
        </a>
      ))}
    </nav>
  );
}
