// Installs Chromium, which only the dashboard's tests need, where that takes no password.
import { aptInstall } from "./apt.mjs";
import { findBrowser, NO_BROWSER } from "./find-browser.mjs";

if (!findBrowser() && !aptInstall("chromium")) console.error(NO_BROWSER);
