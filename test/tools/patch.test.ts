import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { applyPatch, structuredPatch } from "diff";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { HeddleError } from "../../src/protocol/errors.ts";
import { applyHunks } from "../../src/tools/patch/apply-hunks.ts";
import { changedLines } from "../../src/tools/patch/changed-lines.ts";
import { patchInCommand } from "../../src/tools/patch/heredoc.ts";
import { parsePatch } from "../../src/tools/patch/parse-patch.ts";
import { planPatch } from "../../src/tools/patch/plan-patch.ts";
import { call, patch, patchText, shell } from "./rig.ts";
import { openWorkspace, read, scratchFolder, writeFiles } from "./support.ts";

const SEEDED = { seed: 4, numRuns: 500 };

const edit = (text: string, lines: string[]) => edited(text, lines).text;
const edited = (text: string, lines: string[]) =>
  applyHunks(
    text,
    (parsePatch(`*** Begin Patch\n*** Update File: f\n${lines.join("\n")}\n*** End Patch`)[0] as any).hunks,
  );

const planOf = async (rig, text: string, cwd = rig.cwd) =>
  planPatch(parsePatch(text), cwd, await rig.environment(), { signal: rig.context.signal, mayAsk: false });
const writePlan = async (rig, { files }) =>
  (await rig.environment()).write(Array.from(files, ([path, transition]) => ({ path, ...transition })));

const snapshot = (folder: string) =>
  Object.fromEntries(
    (fs.readdirSync(folder, { recursive: true }) as string[]).map((name) => [
      name,
      fs.statSync(join(folder, name)).isFile() ? read(folder, name) : null,
    ]),
  );

test.each([
  ["CRLF", "a\r\nb\r\n", [" a", "-b", "+c", "+d"], "a\r\nc\r\nd\r\n"],
  ["mixed line endings", "a\nb\r\nc\n", ["-a", "+x", " b"], "x\nb\r\nc\n"],
  ["a BOM", "\uFEFFa\nb\n", ["-a", "+x"], "\uFEFFx\nb\n"],
  ["no final newline", "a\nb", [" b", "+c"], "a\nb\nc"],
  ["an empty file", "", ["+a"], "a\n"],
  ["trailing blanks", "a  \nb\t\n", [" a", "-b", "+c"], "a  \nc\n"],
  ["an exact match after a loose one", "  a\na\n", ["-a", "+b"], "  a\nb\n"],
  ["typographic quotes", "say “hi”\n", ['-say "hi"', "+x"], "x\n"],
  ["anchors", "f\n x\nclass B\n g\n x\n", ["@@ class B", "@@ g", "- x", "+ y"], "f\n x\nclass B\n g\n y\n"],
  ["an insertion at an anchor", "f\ng\n", ["@@ f", "+x"], "f\nx\ng\n"],
  ["the end of the file", "x\nx\n", ["-x", "+y", "*** End of File"], "x\ny\n"],
  ["blank lines between hunks", "a\nb\n", ["@@", "-a", "+1", "", "@@", "-b", "+2", ""], "1\n2\n"],
  ["an append before another hunk", "a\nb\n", ["@@", "+z", "@@", "-a", "+1"], "1\nb\nz\n"],
  ["unified line numbers", "a\n", ["@@ -1,1 +1,1 @@", "-a", "+b"], "b\n"],
])("an update handles %s", (_, before, lines, after) => {
  expect(edit(before, lines)).toBe(after);
});

test("a generated edit round-trips", () => {
  const line = fc.oneof(
    fc.string({ unit: "grapheme" }),
    fc.constantFrom("@@", "*** End Patch", "+", " ", "*** Add File: x"),
  );
  const rows = fc.array(fc.tuple(line, fc.constantFrom("both", "both", "both", "old", "new")), {
    maxLength: 60,
    size: "max",
  });
  const property = fc.property(
    rows,
    fc.constantFrom("\n", "\r\n"),
    fc.constantFrom("", "\uFEFF"),
    (all, newline, bom) => {
      // The numbers make each line, and so each hunk's place, unique.
      const side = (other: string) =>
        `top\n${all.flatMap(([text, kind], index) => (kind === other ? [] : `${text}#${index}\n`)).join("")}`;
      const { hunks } = structuredPatch("", "", side("new"), side("old"), "", "", { context: 2 });
      fc.pre(hunks.length > 0);
      const saved = (text: string) => bom + text.replaceAll("\n", newline);
      expect(
        edit(
          saved(side("new")),
          hunks.flatMap(({ lines }) => ["@@", ...lines]),
        ),
      ).toBe(saved(side("old")));
    },
  );
  fc.assert(property, SEEDED);
});

test("the diff around a patch's edits gives the patched file, with full context, even among repeated lines", () => {
  const kind = fc.oneof({ arbitrary: fc.constant(" "), weight: 12 }, fc.constantFrom("-", "+"));
  const rows = fc.array(fc.tuple(kind, fc.constantFrom("a", "a", "a", "", "b", "c", "d")), {
    maxLength: 80,
    size: "max",
  });
  const endings = fc.constantFrom(["\n", "\n"], ["\n", ""], ["\r\n", "\r\n"], ["\r\n", ""]);
  const property = fc.property(rows, endings, fc.constantFrom("", "\uFEFF"), (all, [newline, last], bom) => {
    const side = (other: string) => all.flatMap(([mark, text]) => (mark === other ? [] : `${text}.`));
    const { hunks: given } = structuredPatch("", "", `${side("+").join("\n")}\n`, `${side("-").join("\n")}\n`, "", "", {
      context: 1,
    });
    fc.pre(given.length > 0);
    const before = bom + side("+").join(newline) + last;
    const { text, edits } = edited(
      before,
      given.flatMap(({ lines }) => ["@@", ...lines]),
    );
    const hunks = changedLines(before, text, Infinity, edits);
    const [old, next] = [before.split("\n"), text.split("\n")];
    for (const { oldStart, oldLines, newStart, newLines, lines } of hunks) {
      const shown = (other: string) => lines.flatMap((line) => ([other, "\\"].includes(line[0]!) ? [] : line.slice(1)));
      expect(shown("+")).toEqual(old.slice(oldStart - 1, oldStart - 1 + oldLines));
      expect(shown("-")).toEqual(next.slice(newStart - 1, newStart - 1 + newLines));
      if (oldStart + oldLines < old.length) expect(lines.slice(-3).map((line) => line[0])).toEqual([" ", " ", " "]);
    }
    expect(applyPatch(before, { hunks } as never, { autoConvertLineEndings: false })).toBe(text);
  });
  fc.assert(property, { ...SEEDED, numRuns: 2000 });
});

test("no input crashes the patcher or half applies", async () => {
  const rig = openWorkspace();
  const root = rig.cwd;
  const path = fc.constantFrom("a", "b", "d", "d/c", "a/x", "new/y", "new", "x".repeat(300), "");
  const body = fc.array(fc.constantFrom("@@", "@@ one", " one", "-one", "-two", "+three", "+", "", "*** End of File"), {
    maxLength: 3,
  });
  const section = fc.oneof(
    path.map((name) => [`*** Add File: ${name}`, "+text"]),
    path.map((name) => [`*** Delete File: ${name}`]),
    fc.tuple(path, body).map(([name, lines]) => [`*** Update File: ${name}`, ...lines]),
    fc.tuple(path, path).map(([from, to]) => [`*** Update File: ${from}`, `*** Move to: ${to}`]),
  );
  const patches = fc.array(section, { minLength: 1, maxLength: 3 }).map((sections) => patchText(...sections.flat()));
  const damaged = fc
    .tuple(patches, fc.nat(80), fc.string({ unit: "binary" }))
    .map(([text, at, junk]) => text.slice(0, at) + junk.replace(/[./]/g, "") + text.slice(at + 1).replaceAll("/", ""));
  const outcomes = new Set<string>();
  const property = fc.asyncProperty(fc.oneof(patches, patches, damaged), async (text) => {
    fc.pre(!/: *\//.test(text));
    const cwd = fs.mkdtempSync(join(root, "run-"));
    writeFiles(cwd, { a: "one\ntwo\n", b: "one", "d/c": "two\r\n" });
    const before = snapshot(cwd);
    let plan;
    try {
      plan = await planOf(rig, text, cwd);
      expect(await writePlan(rig, plan)).toBe(true);
    } catch (error) {
      outcomes.add(plan ? "rolled back" : "refused");
      expect(error).toBeInstanceOf(HeddleError);
      expect(snapshot(cwd)).toEqual(before);
      return;
    }
    outcomes.add("applied");
    const after = snapshot(cwd);
    for (const [file, state] of plan.files)
      expect(after[file.slice(cwd.length + 1)] ?? null).toBe(state.after?.bytes.toString() ?? null);
    expect(Object.keys(after).join()).not.toContain(".heddle-");
  });
  await fc.assert(property, SEEDED);
  expect([...outcomes].sort()).toEqual(["applied", "refused", "rolled back"]);
});

test("a hundred thousand loosely matching hunks apply", () => {
  const numbers = Array.from({ length: 100_000 }, (_, index) => index);
  const hunks = numbers.flatMap((index) => ["@@", " }", `-old ${index}`, `+new ${index}`]);
  expect(
    edit(numbers.map((index) => `}\nold ${index} \n`).join(""), hunks) ===
      numbers.map((index) => `}\nnew ${index}\n`).join(""),
  ).toBe(true);
});

test("the turn's diff adds up its patches, and git can apply it", async () => {
  const many = (word: string) => Array.from({ length: 1500 }, (_, index) => `${word} ${index}`);
  const files = { "old.sh": "one\ntwo", gone: "bye\n", big: `${many("a").join("\n")}\n` };
  const rig = openWorkspace({}, files);
  fs.chmodSync(join(rig.cwd, "old.sh"), 0o751);
  const first = patch(
    "*** Add File: d/é f",
    "+1",
    "*** Update File: old.sh",
    "*** Move to: new.sh",
    "-two",
    "+2",
    "*** Delete File: gone",
  );
  expect(await rig.run(first)).toMatch(/A d\/é f\nM new.sh\nD gone\n/);
  await rig.run(patch("*** Update File: d/é f", "-1", "+2", "*** Add File: big", ...many("+b")));
  expect(fs.statSync(join(rig.cwd, "new.sh")).mode & 0o777).toBe(0o751);
  expect(rig.completed[0].changes[1]).toMatchObject({
    kind: { move_path: join(rig.cwd, "new.sh") },
    diff: expect.stringMatching(/^@@/),
  });

  rig.tools.endTurn();
  const copy = scratchFolder();
  writeFiles(copy, files);
  execFileSync("git", ["apply"], { cwd: copy, input: rig.seen("turn/diff/updated").at(-1).diff, stdio: "pipe" });
  expect(snapshot(copy)).toEqual(snapshot(rig.cwd));
  await rig.run(patch("*** Add File: later", "+x"), { turnId: "turn-2" });
  expect(rig.seen("turn/diff/updated").at(-1).diff.match(/^diff/gm)).toHaveLength(1);
});

test("a patch that does not fit names the file, and yields no item", async () => {
  const rig = openWorkspace({}, { a: "one\n", latin: Buffer.of(0xe9, 10) });
  expect(await rig.run(patch("*** Add File: b", "+", "*** Update File: a", "-absent"))).toMatch(
    /update a.*not found:\nabsent/,
  );
  expect(await rig.run(patch("*** Update File: latin", "+x"))).toMatch(/not UTF-8/);
  expect([fs.readdirSync(rig.cwd), rig.seen("item/started")]).toEqual([["a", "latin"], []]);
});

test("a patch is taken as JSON arguments and as a heredoc", async () => {
  const rig = openWorkspace({}, { "my dir/x": "" });
  await rig.run(call("apply_patch", { input: patchText("*** Add File: a", "+1") }));
  await rig.run(shell(`cd 'my dir' && apply_patch <<'EOF'\n${patchText("*** Add File: b", "+$2")}EOF\n`));
  expect([read(rig.cwd, "a"), read(rig.cwd, "my dir/b")]).toEqual(["1\n", "$2\n"]);
  expect(patchInCommand(`apply_patch <<EOF\n${patchText()}EOF\nrm x`)).toBeNull();
});

test("patches that wait for approval side by side lose no update", async () => {
  const rig = openWorkspace({ approvalPolicy: "untrusted" }, { a: "one\ntwo\n" });
  let bothAsked!: (consent: boolean) => void;
  const consent = new Promise<boolean>((resolve) => (bothAsked = resolve));
  rig.answer = () => {
    if (rig.approvals.length === 2) bothAsked(true);
    return consent;
  };
  await Promise.all([
    rig.run(patch("*** Update File: a", "-one", "+1")),
    rig.run(patch("*** Update File: a", "-two", "+2")),
  ]);
  expect(read(rig.cwd, "a")).toBe("1\n2\n");
});

test("a folder swapped for a symlink, during an approval or after planning, is not followed", async () => {
  const rig = openWorkspace({ approvalPolicy: "untrusted" }, { "d/x": "" });
  const plan = await planOf(rig, patchText("*** Add File: d/new", "+x"));
  rig.answer = () => {
    fs.rmSync(join(rig.cwd, "d"), { recursive: true });
    fs.symlinkSync("..", join(rig.cwd, "d"));
    return true;
  };
  expect(await rig.run(patch("*** Add File: d/new", "+x"))).toMatch(/not approved/);
  await expect(writePlan(rig, plan)).rejects.toThrow(/could not be written/);
  expect(fs.readdirSync(rig.root)).toEqual(["home", "work"]);
});

test("an update goes through a symlink in the workspace, and a deletion takes only the link", async () => {
  const rig = openWorkspace({}, { target: "one\n" });
  fs.symlinkSync("target", join(rig.cwd, "link"));
  await rig.run(patch("*** Update File: link", "-one", "+1"));
  await rig.run(patch("*** Delete File: link"));
  expect(snapshot(rig.cwd)).toEqual({ target: "1\n" });
});

test("patches of one file that are called at once lose no update", async () => {
  const numbers = Array.from({ length: 30 }, (_, index) => index);
  const rig = openWorkspace({}, { a: numbers.map((index) => `old ${index}\n`).join("") });
  await Promise.all(numbers.map((index) => rig.run(patch("*** Update File: a", `-old ${index}`, `+new ${index}`))));
  expect(read(rig.cwd, "a")).not.toContain("old");
});

test("a plan is not written over a file that has changed since", async () => {
  const rig = openWorkspace({}, { a: "one\n" });
  const plan = await planOf(rig, patchText("*** Add File: b", "+", "*** Update File: a", "-one", "+two"));
  writeFiles(rig.cwd, { a: "six\n" });
  expect([await writePlan(rig, plan), snapshot(rig.cwd)]).toEqual([false, { a: "six\n" }]);
});

test("the turn's diffs stay in proportion to its patches, and the last is whole", async () => {
  const rig = openWorkspace();
  const lines = Array.from({ length: 100 }, (_, index) => `+line ${index} of a new file`);
  for (let index = 0; index < 200; index++) await rig.run(patch(`*** Add File: f${index}`, ...lines));
  rig.tools.endTurn();
  const diffs = rig.seen("turn/diff/updated").map(({ diff }) => diff);
  expect(diffs.at(-1).match(/^diff/gm)).toHaveLength(200);
  expect(diffs.join("").length).toBeLessThan(8 * diffs.at(-1).length);
});
