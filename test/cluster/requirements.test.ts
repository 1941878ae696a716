import { expect, test } from "vitest";
import { makeSite } from "../support/site.ts";

test("--cluster on a single machine's install says all that is missing", async () => {
  const site = await makeSite();
  const server = site.spawnServer({ args: ["--cluster"], env: { HEDDLE_DATABASE_URL: "mysql://me:secret@host" } });
  expect(await server.exited).toEqual([1, null]);
  expect(server.stderr).toMatch(/npm install rivetkit@3\.0\.0 pg@8.*\n.*HEDDLE_DATABASE_URL.*\n.*RIVET_ENDPOINT/);
  expect(server.stderr).not.toContain("secret");
});
