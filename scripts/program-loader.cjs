#!/usr/bin/env node
// Runs the bundle in the folder that has this file's name. V8 ignores compiled code from another version of itself.
const { readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const folder = __filename.slice(0, -".cjs".length);
const chunks = new Map();

function load(id) {
  if (!id.startsWith("./")) return require(id);
  if (!chunks.has(id)) {
    const filename = folder + id.slice(1);
    const chunk = { exports: {} };
    chunks.set(id, chunk);
    const code = readFileSync(filename, "latin1");
    const script = new Script(code, { filename, cachedData: readFileSync(`${filename}.v8`) });
    script.runInThisContext()(chunk, chunk.exports, load, filename, folder);
  }
  return chunks.get(id).exports;
}

load.resolve = require.resolve;

module.exports = load("./main.js");
