// comlink ships this module's types under a name that Node's resolution does not look for.
declare module "comlink/dist/esm/node-adapter.mjs" {
  export default function nodeEndpoint(port: import("node:worker_threads").MessagePort): import("comlink").Endpoint;
}
