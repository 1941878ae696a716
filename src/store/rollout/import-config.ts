// Copies a Codex home's settings. Its credentials file is never read.
import { existsSync } from "node:fs";
import { cp, link, mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../protocol/errors.ts";

export interface Skipped {
  path: string;
  reason: string;
}

const FILE = /^((.+\.)?config\.toml|AGENTS(\.override)?\.md|hooks\.json)$/;
/** Skills, and the config files of agent roles. */
const FOLDERS = ["skills", "agents"];

const LEFT_BEHIND: [RegExp, string][] = [
  [/^(auth|\.credentials)\.json$/, "credentials are never copied; give Heddle a key in its environment"],
  [/^state_\d+\.sqlite$/, "Codex's projects, pins and sections are not imported"],
  [/^rules$/, "Heddle does not read Codex's command rules"],
  [/^plugins$/, "Heddle has no plugins"],
];

/** Returns why it did not copy, or null if it did. A crash leaves no half copy under the real name. */
async function copy(from: string, to: string): Promise<string | null> {
  const content = (await stat(from)).isFile() ? await readFile(from) : null;
  if (existsSync(to)) {
    const same = content?.equals(await readFile(to));
    return same ? "already imported" : `${to} exists, and is kept${content ? "; merge the two by hand" : ""}`;
  }
  const draft = join(dirname(to), `.import-${process.pid}`);
  await mkdir(dirname(to), { recursive: true });
  try {
    if (content) await writeFile(draft, content, { mode: 0o600 }).then(() => link(draft, to));
    else await cp(from, draft, { recursive: true }).then(() => rename(draft, to));
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return null;
}

export async function importConfig(source: string, home: string): Promise<{ copied: string[]; skipped: Skipped[] }> {
  const names = (await readdir(source)).sort();
  const wanted = names.filter((name) => FILE.test(name));
  for (const folder of FOLDERS.filter((name) => names.includes(name))) {
    // Hidden ones are Codex's own.
    const inside = (await readdir(join(source, folder))).filter((name) => !name.startsWith("."));
    wanted.push(...inside.sort().map((name) => join(folder, name)));
  }
  const copied: string[] = [];
  const skipped = names.flatMap((name) =>
    LEFT_BEHIND.flatMap(([pattern, reason]) => (pattern.test(name) ? [{ path: join(source, name), reason }] : [])),
  );
  for (const name of wanted) {
    const reason = await copy(join(source, name), join(home, name)).catch(messageOf);
    if (reason === null) copied.push(name);
    else skipped.push({ path: join(source, name), reason });
  }
  return { copied, skipped };
}
