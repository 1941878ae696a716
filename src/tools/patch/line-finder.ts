// Finds runs of lines in a file, exactly if it can and more loosely if it must.

const plainPunctuation = (line: string): string =>
  line
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replace(/[\u2018-\u201b]/g, "'")
    .replace(/[\u201c-\u201f]/g, '"')
    .replace(/[\u00a0\u2002-\u200a\u202f]/g, " ");

type Reading = (line: string) => string;

const READINGS: Reading[] = [
  (line) => line,
  (line) => line.trimEnd(),
  (line) => line.trim(),
  (line) => plainPunctuation(line).trim(),
];

interface Index {
  lines: string[];
  /** The positions of each line, in order. */
  positions: Map<string, number[]>;
}

function firstAtLeast(sorted: number[], least: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? least) < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Tries only the places of the run's rarest line, so that many hunks do not each cost a pass over the file. */
function search({ lines, positions }: Index, run: string[], from: number): number {
  const placesOf = run.map((line) => positions.get(line) ?? []);
  const places = placesOf.reduce((rarest, other) => (other.length < rarest.length ? other : rarest));
  const offset = placesOf.indexOf(places);
  for (let next = firstAtLeast(places, from + offset); next < places.length; next++) {
    const start = (places[next] ?? 0) - offset;
    if (run.every((line, index) => lines[start + index] === line)) return start;
  }
  return -1;
}

export class LineFinder {
  readonly #lines: string[];
  readonly #indexes = new Map<Reading, Index>();

  constructor(lines: string[]) {
    this.#lines = lines;
  }

  /** The first position at or after `from` where `run`, which is not empty, starts; or -1. */
  find(run: string[], from: number, readings: Reading[] = READINGS): number {
    const guess = readings === READINGS && this.#indexes.size === 0 ? this.#guess(run, from) : -1;
    if (guess >= 0) return guess;
    for (const reading of readings) {
      const start = search(this.#indexFor(reading), run.map(reading), from);
      if (start >= 0) return start;
    }
    return -1;
  }

  /** An anchor is written without its indentation. */
  findAnchor(anchor: string, from: number): number {
    return this.find([anchor], from, READINGS.slice(2));
  }

  /** A run mostly lies where its longest line next occurs. While that holds, the file needs no index. */
  #guess(run: string[], from: number): number {
    const longest = run.reduce((best, line) => (line.length > best.length ? line : best));
    const offset = run.indexOf(longest);
    const start = this.#lines.indexOf(longest, from + offset) - offset;
    return run.every((line, index) => this.#lines[start + index] === line) ? start : -1;
  }

  #indexFor(reading: Reading): Index {
    const known = this.#indexes.get(reading);
    if (known) return known;
    const index: Index = { lines: this.#lines.map(reading), positions: new Map() };
    index.lines.forEach((line, position) => {
      const positions = index.positions.get(line);
      if (positions) positions.push(position);
      else index.positions.set(line, [position]);
    });
    this.#indexes.set(reading, index);
    return index;
  }
}
