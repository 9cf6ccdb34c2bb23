// js-runtime/intl implements and documents these.
declare module "stepwell:engine/intl" {
  export function loadTable(): void;
  export function findRow(locale: string, key: string): string | undefined;
  export function canonicalize(tag: string): string | undefined;
  export function maximize(tag: string): string | undefined;
  export function minimize(tag: string): string | undefined;
  export function bestPattern(
    skeleton: string,
    candidates: string,
    append: string[],
    joins: string[],
    decimal: string,
  ): string;
  export function newCollator(tag: string, sensitivity: string, ignorePunctuation: boolean): number;
  export function collate(collator: number, left: string, right: string): number;
  export function changeCase(text: string, language: string, upper: boolean): string;
  export function boundaries(text: string, granularity: string): number[];
  export function zoneName(zone: string): string | undefined;
  export function zoneOffset(zone: string, epochSeconds: number): [seconds: number, daylight: 0 | 1];
}
