// Real model servers, each with the tiny model loaded.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { vi } from "vitest";
import { MODELFILE, tinyModel } from "./tiny-model.mjs";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as any;
  await once(server.close(), "close");
  return port;
}

async function start(launch: (folder: string, port: number) => { command: string[]; env?: object; readyPath: string }) {
  const [folder, port] = [mkdtempSync(join(tmpdir(), "heddle-model-")), await freePort()];
  writeFileSync(join(folder, "tiny.gguf"), tinyModel());
  writeFileSync(join(folder, "Modelfile"), MODELFILE);
  const {
    command: [program, ...args],
    env,
    readyPath,
  } = launch(folder, port);
  const options = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder, ...env } };
  const child = spawn(program!, args, { ...options, stdio: "ignore" });
  const origin = `http://127.0.0.1:${port}`;
  await vi.waitUntil(
    () =>
      fetch(origin + readyPath).then(
        ({ ok }) => ok,
        () => false,
      ),
    { timeout: 60_000 },
  );
  const stop = async () => {
    child.kill();
    await once(child, "close");
    rmSync(folder, { recursive: true, force: true });
  };
  return { url: `${origin}/v1`, options, stop };
}

export const SERVERS = {
  "llama.cpp": (window: number) =>
    start((_, port) => ({
      command: [
        process.env.LLAMA_SERVER!,
        ...`-m tiny.gguf --port ${port} -c ${window} -np 1 -t 1 --temp 0 --jinja`.split(" "),
      ],
      readyPath: "/health",
    })),
  async Ollama(window: number) {
    const server = await start((_, port) => ({
      command: [process.env.OLLAMA!, "serve"],
      env: { OLLAMA_HOST: `127.0.0.1:${port}`, OLLAMA_CONTEXT_LENGTH: String(window), OLLAMA_NO_CLOUD: "1" },
      readyPath: "/api/version",
    }));
    await promisify(execFile)(process.env.OLLAMA!, ["create", "tiny", "-f", "Modelfile"], server.options);
    return server;
  },
};
