/** The longest tool or namespace name that every API takes. */
export const MAX_NAME_LENGTH = 64;

/** Returns a function that shortens each name and numbers those that would repeat an earlier or `taken` one. */
export function uniqueNames(maxLength: number, taken: Iterable<string> = []): (wanted: string) => string {
  const used = new Set(taken);
  let serial = 1;
  return (wanted) => {
    let name = wanted.slice(0, maxLength) || "_";
    while (used.has(name)) {
      const suffix = `_${++serial}`;
      name = wanted.slice(0, maxLength - suffix.length) + suffix;
    }
    used.add(name);
    return name;
  };
}

export const legalName = (name: string): string => name.replace(/[^\w-]/g, "_");
