/** The fields of forms, and how their values are read. */

import type { ComponentChildren, InputHTMLAttributes, VNode } from "preact";

export type Fields = Record<string, string | undefined>;

/** Values are trimmed, because a pasted name often brings a space along, and would then name something else. */
export function fieldsOf(event: SubmitEvent): Fields {
  event.preventDefault();
  const data = new FormData(event.currentTarget as HTMLFormElement);
  return Object.fromEntries(Array.from(data, ([name, value]) => [name, String(value).trim()]));
}

export function Field({ label, ...input }: { label: string } & InputHTMLAttributes<HTMLInputElement>): VNode {
  return (
    <label>
      {label}
      <input autocomplete="off" autocapitalize="off" spellcheck={false} {...input} />
    </label>
  );
}

export type Option = readonly [value: string | number, text: string];

/** An option for each distinct name, with the name as its text. */
export function optionsOf(names: readonly string[]): Option[] {
  return Array.from(new Set(names), (name) => [name, name]);
}

interface ChoiceProps {
  label: string;
  name?: string;
  options: readonly Option[];
  /** Without it, the choice is the user's alone, and starts at the first option. */
  value?: string | number;
  onChoose?(value: string): void;
}

export function Choice({ label, name, options, value, onChoose }: ChoiceProps): VNode {
  return (
    <label>
      {label}
      <select name={name} aria-label={label} value={value} onChange={(event) => onChoose?.(event.currentTarget.value)}>
        {options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Check({ name, isOn, children }: { name: string; isOn?: boolean; children: ComponentChildren }): VNode {
  return (
    <label class="check">
      <input name={name} type="checkbox" defaultChecked={isOn} />
      {children}
    </label>
  );
}

export function JsonField({ label, name }: { label: string; name: string }): VNode {
  return (
    <label>
      {label}
      <textarea name={name} rows={5} placeholder="JSON. Empty is null." spellcheck={false} autocapitalize="off" />
    </label>
  );
}
