// The bundles hold other people's code, so their licences ship beside them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The installed package that a file belongs to, or null for one of Heddle's own. */
export function packageOf(file) {
  const [folder, name] = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file) ?? [];
  return folder ? { folder, name } : null;
}

function noticeOf(folder) {
  const { name, version, license, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice|copying)/i.test(file))
    .map((file) => readFileSync(join(folder, file), "utf8").trim());
  const body = texts.join("\n\n") || `By ${author?.name ?? author}. The package holds no licence file.`;
  return `${name} ${version} (${license})\n\n${body}\n`;
}

export function writeLicences(bundledFiles) {
  const folders = new Set(bundledFiles.flatMap((file) => packageOf(file)?.folder ?? []));
  const notices = [...new Set(Array.from(folders, noticeOf))].sort();
  writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n\n`));
}
