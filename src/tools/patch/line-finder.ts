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

/** An index costs about as much as this many passes over the file, and far more memory. Most patches need none. */
const MAX_SCANS = 12;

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

/** Tries only the positions of the run's rarest line, so that many hunks do not each cost a pass over the file. */
function search({ lines, positions }: Index, run: string[], from: number): number {
  const candidatesOf = run.map((line) => positions.get(line) ?? []);
  const candidates = candidatesOf.reduce((rarest, other) => (other.length < rarest.length ? other : rarest));
  const offset = candidatesOf.indexOf(candidates);
  for (let next = firstAtLeast(candidates, from + offset); next < candidates.length; next++) {
    const start = (candidates[next] ?? 0) - offset;
    if (run.every((line, index) => lines[start + index] === line)) return start;
  }
  return -1;
}

export class LineFinder {
  readonly #lines: string[];
  readonly #indexes = new Map<Reading, Index>();
  #scannedLines = 0;

  constructor(lines: string[]) {
    this.#lines = lines;
  }

  /** The first position at or after `from` where `run`, which is not empty, starts; or -1. */
  find(run: string[], from: number, readings: Reading[] = READINGS): number {
    for (const reading of readings) {
      const wanted = run.map(reading);
      const start = this.#mayScan ? this.#scan(wanted, from, reading) : search(this.#indexFor(reading), wanted, from);
      if (start >= 0) return start;
    }
    return -1;
  }

  /** An anchor is written without its indentation. */
  findAnchor(anchor: string, from: number): number {
    return this.find([anchor], from, READINGS.slice(2));
  }

  #scan(run: string[], from: number, reading: Reading): number {
    const matches = (line: string, position: number): boolean => {
      this.#scannedLines++;
      return reading(this.#lines[position] ?? "") === line;
    };
    for (let start = from; start + run.length <= this.#lines.length; start++) {
      if (run.every((line, index) => matches(line, start + index))) return start;
      // Among repeated lines a run matches far before it fails, again and again.
      if (!this.#mayScan) return search(this.#indexFor(reading), run, start);
    }
    return -1;
  }

  get #mayScan(): boolean {
    return this.#scannedLines < MAX_SCANS * this.#lines.length;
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
