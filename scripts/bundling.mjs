const OPTIONAL_PEERS = ["pg", "rivetkit", "rivetkit/client", "rivetkit/db"];

/** How Heddle's Node code is bundled. Packages with native code or worker files of their own stay outside. */
export const bundling = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  mainFields: ["module", "main"],
  chunkNames: "chunks/[name]-[hash]",
  external: ["better-sqlite3", "piscina", "@lydell/node-pty", "@opentelemetry/api", ...OPTIONAL_PEERS],
  // Bundled CommonJS packages call require() for Node's own modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  logLevel: "warning",
};
