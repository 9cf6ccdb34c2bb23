/** Finds out who is signed in, and shows the page that the URL names, if they may see it. */

import { type ComponentChildren, render, type VNode } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { get } from "./api.ts";
import { Banner } from "./frame/banner.tsx";
import { keepFocus } from "./frame/focus.ts";
import { Account, Header, Navigation } from "./frame/header.tsx";
import { firstPage, PAGES } from "./frame/pages.ts";
import { SignIn } from "./frame/sign-in.tsx";
import { useLive } from "./live.ts";
import { Heading, Loaded, Problem } from "./parts/basics.tsx";
import { OpenDialog } from "./parts/dialog.tsx";
import { link, type Route, route } from "./route.ts";
import { adopt, inNamespace, isRefused, may, namespace, token } from "./session.ts";
import { useSignal } from "./signal.ts";
import type { Identity } from "./types.ts";

function Closed({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <>
      <Heading title={title} />
      <p>{children}</p>
    </>
  );
}

/** Without this, an exception would leave a page blank or half drawn, and say nothing. */
function Guarded({ place, children }: { place: string; children: ComponentChildren }): ComponentChildren {
  const [error, reset] = useErrorBoundary();
  useEffect(() => error && reset(), [place]);
  return error ? <Problem text={`This page cannot be shown, because of a fault in the console: ${error}`} /> : children;
}

function Page({ page, query, identity: { role, namespace: own } }: Route & { identity: Identity }): VNode {
  const found = PAGES.find(({ name }) => name === page);
  const first = firstPage();
  const elsewhere = first && <a href={link(first.name)}>Go to {first.label}.</a>;
  if (own !== null && own !== namespace) {
    return (
      <Closed title="This link is for another namespace">
        It leads to “{namespace}”, and your token is for “{own}” alone. Sign out to use another token, or{" "}
        <a href={inNamespace(own, "")}>go to “{own}”</a>.
      </Closed>
    );
  }
  if (!found) return <Closed title="There is no such page">{elsewhere}</Closed>;
  if (may(found.needs))
    return (
      <Guarded place={`${page}?${query}`}>
        <found.View query={query} />
      </Guarded>
    );
  const needed = found.needs === "host" ? "the token that the host was started with" : "at least the role “read”";
  return (
    <Closed title="Your token cannot see this page">
      It has the role “{role}”, and this page needs {needed}. {elsewhere}
    </Closed>
  );
}

function SignedIn(): VNode {
  const place = useSignal(route);
  // Reading this again and again also notices a revoked token, or a host that hangs, on every page.
  const live = useLive<Identity>("v1/whoami", get, { everyMs: 3000 });
  const identity = live.value;
  if (identity) adopt(identity);
  const page = place.page || (firstPage()?.name ?? "overview");
  return (
    <>
      <Header>
        {identity && (identity.namespace ?? namespace) === namespace && <Navigation page={page} />}
        {identity && <Account identity={identity} />}
      </Header>
      <main>
        <Loaded live={live}>{(identity) => <Page page={page} query={place.query} identity={identity} />}</Loaded>
      </main>
      <OpenDialog />
      <Banner />
    </>
  );
}

function Console(): VNode {
  const held = useSignal(token);
  if (!useSignal(isRefused)) return <SignedIn key={held} />;
  return (
    <>
      <Header />
      <main>
        <SignIn wasWrong={held !== ""} />
      </main>
    </>
  );
}

keepFocus();
render(<Console />, document.body);
