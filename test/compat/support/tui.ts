import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { CODEX } from "./programs.ts";
import type { Traffic } from "./schema.ts";

/** A relay to `url` that records each connection. It passes the client's own Authorization on. */
export async function tapSocket(url: string) {
  const traffic: Traffic[] = [];
  const relay = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  relay.on("connection", (near, { headers: { authorization } }) => {
    const record: Traffic = { sent: [], heard: [] };
    const far = new WebSocket(url, { headers: { authorization } });
    traffic.push(record);
    near.pause();
    far.on("open", () => near.resume());
    for (const [from, to, log] of [
      [near, far, record.sent],
      [far, near, record.heard],
    ] as const) {
      from.on("error", () => {}).on("close", () => to.terminate());
      from.on("message", (data) => {
        log.push(JSON.parse(String(data)));
        to.send(String(data));
      });
    }
  });
  await once(relay, "listening");
  onTestFinished(() => relay.close());
  return { url: `ws://127.0.0.1:${(relay.address() as any).port}`, traffic };
}

function codexEnv(site, env: object) {
  const home = join(site.root, "codex");
  mkdirSync(home);
  writeFileSync(join(home, "config.toml"), "check_for_update_on_startup = false\n[analytics]\nenabled = false\n");
  return { ...site.env, CODEX_HOME: home, LANG: "C.UTF-8", ...env };
}

export async function runCodex(site, args: string[], env = {}): Promise<string> {
  const running = promisify(execFile)(process.execPath, [CODEX, ...args], { cwd: site.cwd, env: codexEnv(site, env) });
  running.child.stdin!.end();
  return (await running).stdout;
}

/** Codex's own terminal interface, in a tmux server of its own. */
export async function openTui(site, args: string[], more = {}) {
  const env = codexEnv(site, more);
  const tmux = (...words: string[]) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(site.root, "tmux"), ...words], {
      cwd: site.cwd,
      env,
      encoding: "utf8",
    });
  tmux(
    "start-server",
    ";",
    "set",
    "-g",
    "remain-on-exit",
    "on",
    ";",
    "new-session",
    "-d",
    "-x140",
    "-y60",
    process.execPath,
    CODEX,
    ...args,
  );
  onTestFinished(() => void tmux("kill-server"));

  const screen = () => tmux("capture-pane", "-p");
  const shows = (text: string | RegExp) => expect.poll(screen).toMatch(text);
  const press = (...keys: string[]) => void tmux("send-keys", ...keys);
  /** Pastes, since an Enter that follows fast typing would be taken for part of the text. */
  const enter = async (text: string) => {
    tmux("set-buffer", "--", text, ";", "paste-buffer", "-p");
    await shows(`─\n› ${text}\n─`);
    // While it changes threads, the TUI takes text but drops an Enter.
    const isUnsent = () => screen().includes(`─\n› ${text}\n─`);
    await vi.waitFor(
      async () => {
        if (isUnsent()) press("Enter");
        await expect.poll(isUnsent, { timeout: 2000 }).toBe(false);
      },
      { timeout: 30_000 },
    );
  };
  await shows("scripted default ·");
  return { screen, shows, press, enter, hides: (text: string | RegExp) => expect.poll(screen).not.toMatch(text) };
}
