import { type Browser, chromium, type Locator } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findBrowser, NO_BROWSER } from "../../scripts/find-browser.mjs";

const PATIENCE_MS = 30_000;

export const eventually = (read: () => unknown) => expect.poll(read, { timeout: PATIENCE_MS, interval: 25 });

/** Starts one browser for the file, and returns the function that opens a page in it. */
export function shareBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = findBrowser();
    if (!executablePath) throw new Error(NO_BROWSER);
    browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
  });
  afterAll(() => browser?.close());

  return async (url: string) => {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    page.setDefaultTimeout(PATIENCE_MS);
    const [faults, requested, received]: [string[], string[], string[]] = [[], [], []];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => requested.push(request.url()));
    page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => received.push(String(payload))));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    const response = await page.goto(url);
    const region = (name: string): Locator => page.getByRole("region", { name, exact: true });
    return Object.assign(page, {
      status: response!.status(),
      requested,
      received,
      region,
      button: (name: string) => page.getByRole("button", { name, exact: true }),
      agent: (name: string) => page.getByRole("treeitem").filter({ hasText: name }),
      /** Waits until the chart shows this state as the active one. */
      lit: (state: string) => page.locator(`.state[data-state$="${state}"][data-active=true]`).waitFor(),
      steps: () => region("Timeline").locator(".state-name").allTextContents(),
      async say(text: string) {
        await page.getByLabel("Message").fill(text);
        await page.keyboard.press("Enter");
      },
    });
  };
}

/** The URL that a process announces on one of its streams. */
export const announced = (stream: NodeJS.ReadableStream): Promise<string> =>
  new Promise((resolve) => {
    let text = "";
    stream.on("data", (chunk) => {
      text += chunk;
      const url = /Dashboard: (\S+)\n/.exec(text)?.[1];
      if (url) resolve(url);
    });
  });
