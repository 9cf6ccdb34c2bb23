/** The small pieces that every page uses. */

import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Live } from "../live.ts";
import { link, type Values } from "../route.ts";
import { may } from "../session.ts";
import { dateAndTime, figure, relative } from "../words.ts";

interface HeadingProps {
  title: string;
  badge?: VNode;
  children?: ComponentChildren;
}

export function Heading({ title, badge, children }: HeadingProps): VNode {
  useEffect(() => {
    document.title = `${title} · Stepwell`;
  }, [title]);
  return (
    <div class="heading">
      <h1>{title}</h1>
      {badge && <span class="beside">{badge}</span>}
      <div class="buttons">{children}</div>
    </div>
  );
}

interface CardProps {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** A tone is a run's status, whose colour the badge takes. */
export function Badge({ tone, children }: { tone: string; children?: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children ?? tone}</span>;
}

export function Time({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={dateAndTime(at)}>
      {relative(at)}
    </time>
  );
}

/** For text that changes while it is shown. It is cut to one line, so that nothing below it moves. */
export function Line({ title, children }: { title?: string; children: ComponentChildren }): VNode {
  return (
    <span class="line" title={title ?? (typeof children === "string" ? children : undefined)}>
      {children}
    </span>
  );
}

export function RunLink({ id, inNewTab }: { id: string; inNewTab?: boolean }): VNode {
  return (
    <a class="id" href={link("run", { id })} target={inNewTab ? "_blank" : undefined}>
      {id}
    </a>
  );
}

/** A figure that leads to the runs behind it. */
export function RunsLink({
  to,
  amount,
  children,
}: {
  to: Values;
  amount?: number;
  children?: ComponentChildren;
}): VNode {
  const text = children ?? figure(amount ?? 0);
  return amount === 0 || !may("read") ? <span>{text}</span> : <a href={link("runs", to)}>{text}</a>;
}

export function Problem({ text }: { text?: string | false | null }): VNode | null {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null;
}

export function Warning({ text }: { text?: string | false | null }): VNode | null {
  return text ? (
    <p class="warning" role="status">
      {text}
    </p>
  ) : null;
}

/** Once there is a value it stays, and the banner says if it is out of date. */
export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children(value: T): ComponentChildren;
}): ComponentChildren {
  if (live.value !== undefined) return children(live.value);
  return live.problem ? <Problem text={live.problem.message} /> : <p class="quiet">Loading…</p>;
}

/** It leaves out each fact that is empty. */
export function Facts({ facts }: { facts: [name: string, fact: ComponentChildren][] }): VNode {
  return (
    <dl>
      {facts.map(
        ([name, fact]) =>
          fact && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{fact}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
