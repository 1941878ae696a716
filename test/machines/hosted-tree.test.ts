import { expect, test } from "vitest";
import { hostedTreeMachine } from "../../machines/hosted-tree.ts";
import { drive } from "./support.ts";

function taking() {
  const is = { unused: false };
  const tree = drive(hostedTreeMachine, {
    steps: ["take", "finishWork", "unload", "leave"],
    actions: ["hangUp", "report"],
    facts: { isUnused: () => is.unused },
  });
  return { ...tree, is };
}

async function hosting() {
  const tree = taking();
  await tree.finish("take");
  tree.calls.length = 0;
  return tree;
}

test("a tree that is put to sleep finishes its work while clients still hear of it, and is left last", async () => {
  const tree = await hosting();
  tree.send("sleep");
  for (const step of ["finishWork", "unload", "leave"]) await tree.finish(step);
  expect([tree.state(), tree.calls]).toEqual(["Gone", ["finishWork", "hangUp", "unload", "leave"]]);
});

test("work that does not finish holds the tree for ten seconds at most", async () => {
  const tree = await hosting();
  tree.send("sleep");
  tree.wait(10_000);
  expect(tree.state()).toBe("Unloading");
});

test("a tree that another node has taken hangs up at once, even in the middle of finishing", async () => {
  const tree = await hosting();
  tree.send("sleep");
  tree.send("superseded");
  await tree.finish("finishWork");
  expect([tree.state(), tree.calls]).toEqual(["Superseded", ["finishWork", "hangUp", "unload"]]);
});

test("a tree is kept while it is used, and given up at the first check after that", async () => {
  const tree = await hosting();
  tree.wait(10_000);
  tree.is.unused = true;
  expect(tree.state()).toBe("Hosting");
  tree.wait(10_000);
  expect(tree.state()).toBe("Unloading");
});

test("a tree that cannot be taken is never hosted, and each failure on the way out is reported", async () => {
  const tree = taking();
  for (const step of ["take", "unload", "leave"]) await tree.fail(step);
  expect([tree.state(), tree.calls.filter((call) => call === "report").length]).toEqual(["Gone", 3]);
});
