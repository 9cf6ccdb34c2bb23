/** What is known while top-level code runs, which is during the build. */

let building = true;
let refusal: string | undefined;
const hints = new Set<string>();

/** The edition in the project's manifest. Handler code follows this one, since only bodies learn the version's. */
export let builtEdition = 1;

export function setBuiltEdition(edition: number): void {
  builtEdition = edition;
}

export function isBuilding(): boolean {
  return building;
}

/** Fails the build, even if top-level code catches what this throws. */
export function refuseBuild(message: string): never {
  const error = new Error(message);
  refusal ??= error.stack;
  throw error;
}

/** Keeps a likely cause, which is shown only if top-level code throws. */
export function hintAtBuild(hint: string): void {
  hints.add(hint);
}

/** `refusal` is the stack of the first one. */
export function endBuild(): { refusal: string | undefined; hints: string[] } {
  building = false;
  return { refusal, hints: [...hints] };
}
