import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export const NO_BROWSER =
  "The dashboard's tests need Chromium: `sudo apt-get install chromium`, or set CHROMIUM to its path or Chrome's.";

export const findBrowser = () =>
  process.env.CHROMIUM ||
  ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
