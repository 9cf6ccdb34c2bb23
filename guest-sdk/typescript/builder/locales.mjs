/** @type {(extra: string[]) => Record<string, Uint8Array>} */
export function localeFiles(_extra) {
  return {};
}
