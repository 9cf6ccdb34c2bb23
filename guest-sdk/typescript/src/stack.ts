/** Turns places in the bundle into files and lines of the project. */

/** For each line of the bundle, `COLUMN,FILE,LINE` wherever the original line changes, joined by `;`. */
declare const STEPWELL_PLACES: { files: (string | null)[]; lines: string[] };

/** Leaves out the frames of the SDK, whose file is `null`. A stack that is mapped already stays as it is. */
export function originalStack(stack: string | undefined): string | undefined {
  const frames = stack?.split("\n").flatMap((frame) => {
    if (frame.startsWith("at ")) return [frame];
    const [, name, line, column] = /^(?:async\*)?(.*)@.*bundle\.js:(\d+):(\d+)$/.exec(frame) ?? [];
    const pieces = STEPWELL_PLACES.lines[Number(line) - 1]?.split(";").map((piece) => piece.split(",").map(Number));
    const [, file = -1, original] = pieces?.findLast(([start = 0]) => start < Number(column)) ?? pieces?.[0] ?? [];
    const place = STEPWELL_PLACES.files[file] && `${STEPWELL_PLACES.files[file]}:${original}`;
    // The engine names a nameless function after what holds it, with marks such as `<`.
    return place ? [name && /^[\w$.]+$/.test(name) ? `at ${name} (${place})` : `at ${place}`] : [];
  });
  return frames?.join("\n") || undefined;
}
