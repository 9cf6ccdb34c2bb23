/** Returns what the code gives, or the name of what it throws. */
export async function outcome(code) {
  try {
    return (await code()) ?? null;
  } catch (error) {
    return `threw ${error.name}`;
  }
}

export async function outcomes(...codes) {
  const all = [];
  for (const code of codes) all.push(await outcome(code));
  return all;
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
